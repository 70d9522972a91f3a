import json
import signal

import pytest
from click.testing import CliRunner

from cbir_plugin.cli.main import main
from cbir_plugin.local.process import free_port
from tests.support.commands import started
from tests.support.live import STATES, name


@pytest.fixture
def cbir(live):
    def run(command, *flags, code=0):
        result = CliRunner().invoke(main, [command, live.index, "--url", live.settings.url, *flags])
        assert result.exit_code == code, result.output or result.exception
        return json.loads(result.stdout) if "--json" in flags else result

    return run


def test_a_field_from_enable_to_disable(live, cbir):
    live.create(4).put({"bad": {"image": "gone"}, "bare": {}})
    enable = ("enable", "--field", "image", "--base", live.host.url)
    assert "would read 5 pictures" in cbir(*enable, "--dry-run").stdout
    result = cbir(*enable)
    assert "failed 'bad': not_found" in result.stdout
    assert "6 documents = 4 described + 0 pending + 0 stale + 1 failed + 1 without a picture" in result.stdout
    assert "describing: 6 of 6" in result.stderr

    live.put({"new": {"image": name(9)}})
    found = cbir("status", "--check", "--json", code=1)
    assert (found["documents"], [found[state] for state in STATES]) == (7, [4, 1, 0, 1, 1])
    assert (found["causes"], found["ready"]) == ({"not_found": 1}, False)
    assert "base" in cbir("sync", code=1).stderr
    assert cbir("sync", "--allow", live.host.url, "--json")["described"] == 5
    assert cbir("status", "--check", "--max-failed", "1", "--json")["ready"]
    assert cbir("reindex", "--retrain", "--descriptors", "default", "--json")["pictures_read"] == 0
    assert cbir("disable", "--json")["written"] == 6
    assert "cbir enable" in cbir("status", code=1).stderr


def test_exit_codes_tell_wrong_usage_from_a_job_not_done(live, cbir):
    assert "no index" in cbir("enable", "--field", "image", code=1).stderr
    live.create(2)
    assert cbir("enable", "--field", "image", "--json", code=1)["failed"] == 2
    for flags in (["--slice", "half"], ["--slice", "3/2"], ["--watch", "--dry-run"], ["--write-mode", "x"]):
        cbir("sync", *flags, code=2)
    cbir("reindex", "--descriptors", "sift", code=2)


def test_an_engine_that_is_down_gets_one_line():
    result = CliRunner().invoke(main, ["status", "products", "--url", f"http://127.0.0.1:{free_port()}"])
    assert result.exit_code == 1
    assert len(result.stderr.splitlines()) == 1


def test_a_watch_reports_its_rounds_and_ends_cleanly(live):
    live.create().enable()
    live.put({"a": {"image": name(0)}})
    flags = ("--url", live.settings.url, "--allow", live.host.url, "--watch", "--json")
    with started("sync", live.index, *flags) as process:
        assert json.loads(process.stdout.readline())["written"] == 1
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0

import json
import os
import socket
import subprocess

import psutil
import pytest
import urllib3

from cbir_plugin.errors import EngineUnavailableError, UsageError
from cbir_plugin.local import account, install
from cbir_plugin.local.engine import TrialEngine
from tests.support.commands import alive, descendants, eventually, run, started


@pytest.fixture
def data(tmp_path):
    """A data folder which, when the tests run as root, the engine's user cannot enter."""
    yield tmp_path / "my data"
    if (link := tmp_path / "my data" / "node").is_symlink():
        subprocess.run(["rm", "-rf", link.resolve()], check=True)


def call(method, url, body=None):
    with urllib3.PoolManager() as pool:
        return json.loads(pool.request(method, url, json=body).data)


@pytest.mark.parametrize(
    ("asked", "given"),
    [("3", "3.5.0"), ("3.x", "3.5.0"), ("3.5", "3.5.0"), ("2", "2.19.1"), ("2.19", "2.19.1"), ("3.1", "3.1")],
)
def test_a_line_means_its_tested_release(asked, given):
    assert install.release(asked) == given


@pytest.mark.parametrize("asked", ["", "1.3", "2.1", "2.11.0", "latest", "../3", "3.5.0 python"])
def test_other_versions_are_refused(asked):
    with pytest.raises(UsageError, match=r"ask for 3, 2\.19"):
        install.release(asked)


def test_a_cache_that_cannot_be_made_is_named(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(install, "cache_folder", lambda: tmp_path / "file" / "cache")
    with pytest.raises(EngineUnavailableError, match=r"cannot install OpenSearch 3\.5\.0 .*file/cache"):
        install.install("3")


def test_a_busy_port_is_named_in_one_line():
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        result = run("engine", "--port", port)
    assert result.returncode == 1
    assert result.stderr.startswith(f"cbir: port {port} is in use")
    assert result.stderr.count("\n") == 1


def test_an_engine_that_dies_gives_its_cause(engine_version):
    engine = TrialEngine(engine_version, heap=256, quick=True, settings={"path.data": "/dev/null/data"})
    with pytest.raises(EngineUnavailableError, match=r"ended with status 1: .*/dev/null"), engine:
        pass


@pytest.mark.cluster
def test_the_command_keeps_its_data_and_takes_the_engine_with_it(engine_version, data):
    command = ["engine", "--port", 0, "--data", data, "--version", engine_version, "--heap", 384]
    with started(*command) as first:
        url = first.stdout.readline().split()[-1]
        assert call("GET", url)["version"]["number"].startswith(install.release(engine_version))
        call("PUT", f"{url}/kept/_doc/1", {"title": "still here"})
        (node,) = call("GET", f"{url}/_nodes/http,transport,process")["nodes"].values()
        addresses = node["http"]["bound_address"] + node["transport"]["bound_address"]
        assert {address.rpartition(":")[0] for address in addresses} == {"127.0.0.1"}
        assert psutil.Process(node["process"]["id"]).uids().effective != 0

        rival = run(*command)
        assert rival.returncode == 1
        assert "another engine is using" in rival.stderr

        family = descendants(first)
        first.terminate()
        assert first.wait(60) == 0
        assert not alive(family)
    assert data.stat().st_uid == os.geteuid()
    assert (data / "node").is_symlink() == account.is_root()

    with started(*command) as second:
        url = second.stdout.readline().split()[-1]
        assert call("GET", f"{url}/kept/_doc/1")["_source"] == {"title": "still here"}
        family = descendants(second)
    eventually(lambda: not alive(family))

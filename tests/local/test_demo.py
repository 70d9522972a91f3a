import itertools
import json
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest
import urllib3

from cbir_plugin.errors import NotFoundError
from cbir_plugin.importing.folder import list_pictures
from cbir_plugin.importing.table import read_table
from cbir_plugin.local import samples
from tests.support import pictures
from tests.support.commands import alive, descendants, eventually, run, started


def get(url, body=None):
    with urllib3.PoolManager() as pool:
        return pool.request("POST" if body else "GET", url, json=body)


def scratch_folders(family):
    return [Path(process.cmdline()[-1]) for process in family if "rm -rf" in " ".join(process.cmdline())]


def snapshot(folder):
    return {
        path: (path.stat().st_mtime_ns, path.stat().st_uid, path.stat().st_mode) for path in folder.rglob("*")
    }


def test_every_sample_is_distinct_and_has_a_title(tmp_path):
    table = read_table(samples.write_samples(tmp_path))
    names = list_pictures(tmp_path).pictures
    assert sorted(row.image for row in table.rows if row.cells["title"]) == names
    assert len({(tmp_path / name).read_bytes() for name in names}) == len(names) > 100


def test_without_scikit_image_the_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(samples.importlib.util, "find_spec", lambda name: None)
    with pytest.raises(NotFoundError, match='"demo" extra'):
        samples.write_samples(tmp_path)


def test_a_folder_without_pictures_is_refused_before_anything_starts(tmp_path):
    result = run("demo", tmp_path, "--port", 0)
    assert (result.returncode, result.stderr) == (
        1,
        f"cbir: there is no picture to import under {tmp_path}\n",
    )


@pytest.mark.cluster
def test_the_printed_query_works_and_ctrl_c_leaves_nothing(engine_version, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        astray = os.environ | {"OPENSEARCH_URL": f"http://127.0.0.1:{port}", "CBIR_MAX_K": "1"}
        command = ["demo", "--port", port, "--version", engine_version]
        with started(*command, cwd=tmp_path, env=astray, process_group=0) as demo:
            printed = "".join(itertools.takewhile(lambda line: "Ctrl-C" not in line, demo.stdout))
            page = re.search(r"http://\S+/_cbir/", printed)[0]
            assert f":{port}/" not in page
            assert b"<title>Search by appearance" in get(page).data

            curl = re.search("curl .*", printed)[0]
            hits = json.loads(subprocess.run(curl, shell=True, capture_output=True).stdout)["hits"]["hits"]
            assert [hit["_id"].split("/")[0] for hit in hits] == ["astronaut-portrait"] * 3
            both = [{"match": {"title": "mug"}}, {"visual": {"like": {"_id": "tabby-cat/01.jpg"}}}]
            reply = get(page.replace("_cbir/", "demo/_search"), {"query": {"hybrid": {"queries": both}}})
            assert reply.json()["hits"]["hits"][0]["_source"]["title"] == "Tabby cat mug"

            family = descendants(demo)
            scratch = scratch_folders(family)
            os.killpg(demo.pid, signal.SIGINT)
            assert demo.wait(60) == 0
    assert not alive(family)
    assert scratch
    assert not any(folder.exists() for folder in scratch)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.cluster
def test_a_folder_is_served_while_it_is_described_and_never_written_to(engine_version, tmp_path):
    for number in range(5000):
        (tmp_path / f"{number:04}.jpg").write_bytes(pictures.jpeg(number % 5, number % 7))
    (tmp_path / "0000.jpg").write_bytes(b"")
    before = snapshot(tmp_path)
    with started("demo", tmp_path, "--port", 0, "--version", engine_version, "--json") as demo:
        ready = json.loads(demo.stdout.readline())
        demo.send_signal(signal.SIGSTOP)  # The proxy and the engine go on without it.
        assert get(f"{ready['page']}progress?index=demo").json()["pending"] > 0
        reply = get(
            f"{ready['url']}/demo/_search", {"query": {"visual": {"like": {"_id": "4999.jpg"}}}}
        ).json()
        assert {int(hit["_id"][:4]) % 5 for hit in reply["hits"]["hits"]} == {4}
        assert get(f"{ready['page']}thumbnail?index=demo&id=4999.jpg").headers["Content-Type"] == "image/jpeg"

        family = descendants(demo)
        demo.send_signal(signal.SIGCONT)
        demo.terminate()
        assert demo.wait(60) == 0
    eventually(lambda: not alive(family))
    assert snapshot(tmp_path) == before

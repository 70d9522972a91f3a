"""0.1.0 itself, taken from the repository's history, meets indices that this release has written."""

import io
import json
import subprocess
import sys
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest

from cbir_plugin import sync
from cbir_plugin.backfill.index_field import index_fields
from cbir_plugin.engine.retry import PatientEngine

COMMIT = "1cfaa14"
# Tries every way in which 0.1.0 reaches an index, and prints what came of each.
PROGRAM = """
import json, sys
import cbir_plugin as old
from opensearchpy import OpenSearch

url, index, host = sys.argv[1:]
# The budget is long because this fresh copy compiles its kernels during the write.
client, settings = OpenSearch(url), old.Settings(allow=(host,), write_budget=120)
visual = old.VisualSearch(client)
search = lambda **more: visual.search(index, {"query": {"visual": {"like": {"_id": "0"}, **more}}})
jobs = {
    "search": lambda: len(search()["hits"]["hits"]),
    "weighted": lambda: len(search(weights={"color": 1})["hits"]["hits"]),
    "write": lambda: old.VisualWriter(client, settings).index(index, {"image": "1-9.jpg"}, id="old")["cbir"],
    "sync": lambda: old.sync(client, index, settings=settings).changes,
    "enable": lambda: old.enable(client, index, "image", base=host).changes,
    "reindex": lambda: old.reindex(client, index, settings=settings).written,
    "disable": lambda: old.disable(client, index).written,
}
outcomes = {"file": old.__file__}
for name, job in jobs.items():
    try:
        outcomes[name] = job()
    except Exception:
        outcomes[name] = "error"
print(json.dumps(outcomes))
"""


@pytest.fixture(scope="module")
def run_0_1_0(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.run(
        ["git", "archive", COMMIT, "cbir_plugin"], cwd=Path(__file__).parents[2], capture_output=True
    )
    if archive.returncode:
        pytest.skip(f"the repository's history, with commit {COMMIT}, is absent")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder)

    def run(live):
        command = [sys.executable, "-c", PROGRAM, live.settings.url, live.index, live.host.url]
        outcomes = json.loads(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout)
        assert outcomes.pop("file").startswith(str(folder))
        return outcomes

    return run


def test_0_1_0_goes_on_working_with_an_index_that_uses_nothing_new(live, run_0_1_0):
    live.create(20).enable()
    written = {"described": 1, "failed": 0, "pending": 0}
    wanted = {
        "search": 10,
        "weighted": 10,
        "write": written,
        "sync": [],
        "enable": [],
        "reindex": 0,
        "disable": 21,
    }
    assert run_0_1_0(live) == wanted


def test_0_1_0_changes_nothing_of_an_index_that_it_cannot_read(live, run_0_1_0):
    def state():
        documents = [live.get(str(number)) for number in range(20)]
        return live.client.indices.get_mapping(index=live.index), documents

    live.create(20).enable()
    (field,) = index_fields(PatientEngine(live.engine, live.settings), live.index, None)
    field.publish(replace(field.configuration, additions={"later": True}))
    before, outcomes = state(), run_0_1_0(live)
    assert outcomes.pop("write") == {"described": 0, "failed": 0, "pending": 1}
    assert (set(outcomes.values()), state()) == ({"error"}, before)
    assert live.run(sync).status.counts.described == 21
    assert live.similar(73)[0] == "old"

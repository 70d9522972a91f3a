"""Run with ``-s`` to see the counts. CBIR_TEST_RACE sets how many writes each racing application makes."""

import contextlib
import itertools
import json
import os
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest
from opensearchpy import OpenSearch

from cbir_plugin.admin.disable import disable
from cbir_plugin.admin.reindex import reindex
from cbir_plugin.admin.sync import sync
from cbir_plugin.errors import CbirError, EngineError
from cbir_plugin.local.engine import TrialEngine
from cbir_plugin.local.process import free_port
from cbir_plugin.search.client import VisualSearch
from tests.backfill.racing import COUNT_RUNS, applications
from tests.support.commands import eventually, started
from tests.support.live import Live
from tests.support.relay import DROP_AFTER, DROP_BEFORE, Relay, Reply, fault
from tests.support.shop import ids, like

HARM = ("lost or changed", "back from deletion", "refused")
SEARCHERS = 8  # Enough that some search is between its query and its fetch when the node dies.


def test_racing_writers_lose_nothing(live, pipeline):
    live.create(number_of_shards=2, default_pipeline=pipeline(COUNT_RUNS)).enable()
    ours = Counter()
    with applications(live, int(os.environ.get("CBIR_TEST_RACE", 100))) as (have_written, counts):
        steps = [lambda: live.run(sync)] * 4 + [lambda: live.run(reindex, retrain=True, refetch=True)]
        steps += [lambda: live.run(disable), live.enable]
        while not have_written():
            for step in steps:
                report = step()
                ours.update(written=report.written, beaten=report.conflicts)
    print(f"\napplications: {dict(counts)}; backfill: {dict(ours)}")
    assert [counts[harm] for harm in HARM] == [0, 0, 0]
    assert ours["beaten"] > 0
    assert live.run(sync).status.obstacles == []


def test_overload_and_dropped_connections_change_nothing_and_the_counts_stay_true(live, engine_url):
    before = live.create(60, number_of_shards=2).everything()
    rng, injected = random.Random(3), Counter()

    def unreliable(request):
        kind = rng.choice(["429", "503", DROP_BEFORE, DROP_AFTER] + [None] * 16)
        if request.path.endswith("/_bulk") and request.body.count(b'{"index":') > 2 and rng.random() < 0.5:
            kind = "rejected items"
        injected[kind] += 1
        if kind != "rejected items":
            return fault(int(kind)) if kind in ("429", "503") else kind
        *lines, _ = request.body.split(b"\n")
        request.body = b"\n".join([*lines[:4], b""])
        reply = json.loads(relay.forward(request).body)
        reply["items"] += [{"index": json.loads(fault(429).body)}] * (len(lines) // 2 - 2)
        return Reply(200, json.dumps(reply).encode())

    with Relay(engine_url, unreliable) as relay:
        report = live.enable(via=relay, settings={"batch_size": 6})
        assert (report.pictures_read, report.written, report.conflicts) == (60, 120, 0)
        assert (report.status.counts.described, live.everything()) == (60, before)
        assert set(live.host.fetched().values()) == {1}
        assert live.run(disable, via=relay, settings={"batch_size": 6}).written == 60
    print(f"\nrequests by fault: {dict(injected)}")
    assert len(injected) == 6
    assert live.everything() == before


def test_an_engine_that_stays_overloaded_ends_the_run(live, engine_url):
    with Relay(engine_url, lambda _: fault(429)) as relay, pytest.raises(EngineError, match="429"):
        live.create(1).enable(via=relay, settings={"engine_timeout": 1})
    assert len(relay.requests) < 10


def changes_something(request):
    return (
        request.method in ("PUT", "DELETE")
        or request.path.endswith("/_bulk")
        or "/_update/ledger" in request.path
    )


def test_a_run_that_is_cut_off_after_any_change_is_completed_by_the_next(live, engine_url):
    before, cuts = live.create(24).everything(), 0
    small = {"settings": {"batch_size": 8}}
    commands = [
        lambda relay: live.enable(via=relay, **small),
        lambda relay: live.run(disable, via=relay, **small),
    ]
    for command, expected in zip(commands, (24, 0), strict=True):
        for allowed in itertools.count(1):
            left = allowed

            def cut(request):
                nonlocal left
                if not left:
                    return fault(418)
                left -= changes_something(request)
                return None

            with Relay(engine_url, cut) as relay, contextlib.suppress(CbirError):
                command(relay)
                break
            cuts += 1
            assert live.everything() == before
        assert sum("_cbir" in live.text(doc_id) for doc_id in before) == expected
        if expected:
            assert (live.status().advice, len(live.similar(0))) == ([], 24)
    print(f"\ncuts: {cuts}")
    assert cuts > 10


def test_sigkill_at_random_moments_loses_nothing(live, engine_url):
    before = live.create(80, number_of_shards=2).everything()
    rng, kills = random.Random(5), 0
    flags = ("--batch-size", 5, "--url")

    def kill_during(command, *options):
        nonlocal kills
        left = rng.randint(2, 5)

        def count_down(request):
            nonlocal left
            left -= request.path == f"/{live.index}/_bulk"
            if not left:
                threading.Timer(rng.uniform(0, 0.05), process.kill).start()

        with (
            Relay(engine_url, count_down) as relay,
            started(command, live.index, *options, *flags, relay.url) as process,
        ):
            assert process.wait(300) == -9
        kills += 1
        assert live.everything() == before

    for _ in range(2):
        kill_during("enable", "--field", "image", "--base", live.host.url)
    described = live.states()["described"]
    assert live.enable().pictures_read <= 80 - described
    live.client.delete(index=live.index, id=before.popitem()[0])
    kill_during("reindex", "--retrain")
    assert len(live.similar(0)) == 79
    assert live.run(reindex, retrain=True).status.advice == []
    kill_during("disable")
    live.run(disable)
    assert not any("_cbir" in live.text(doc_id) for doc_id in before)
    assert (kills, live.everything()) == (4, before)


def wait_for(client, **state):
    client.transport.perform_request("GET", f"/_cluster/health?{urlencode(state | {'timeout': '100s'})}")


@pytest.fixture
def cluster(engine_version):
    ports = [free_port() for _ in range(3)]
    shared = {
        "discovery.seed_hosts": [f"127.0.0.1:{port}" for port in ports],
        "cluster.initial_cluster_manager_nodes": ["n0", "n1", "n2"],
    }
    nodes = [
        TrialEngine(
            engine_version,
            heap=384,
            quick=True,
            settings=shared | {"node.name": f"n{n}", "transport.port": port},
        )
        for n, port in enumerate(ports)
    ]
    with contextlib.ExitStack() as running:
        for node in nodes:
            running.callback(node.stop)
            node.launch()
        for node in nodes:
            node.wait_until_ready()
        with contextlib.closing(OpenSearch(nodes[0].url, timeout=120)) as client:
            wait_for(client, wait_for_nodes="3")
            yield nodes, client


@pytest.mark.cluster
def test_a_node_that_dies_during_a_backfill_and_searches_costs_nothing(cluster, host):
    nodes, client = cluster
    live = Live(client, nodes[0].url, "products", host).create(number_of_shards=3, number_of_replicas=1)
    live.enable()
    live.put({f"old{n}": {"image": f"{n % 8}-0.jpg"} for n in range(30)}).run(sync)
    wait_for(client, wait_for_status="green")
    for number in range(150):
        live.put_text(str(number), f'{{"image": "{number % 8}-1.jpg"}}', version="9", version_type="external")
    before = live.everything()
    primaries = [
        shard for shard in client.cat.shards(index=live.index, format="json") if shard["prirep"] == "p"
    ]
    victim = max(primaries, key=lambda shard: (shard["node"] != "n0", shard["shard"]))["node"]
    outcomes, finished, killed = [], threading.Event(), threading.Event()
    visual = VisualSearch(live.engine)
    search = {"size": 200, "query": like("old0", include=True)}

    def keep_searching():
        while not finished.is_set():
            try:
                found = ids(visual.search(live.index, search))
            except CbirError:
                outcomes.append("failed")
            else:
                outcomes.append("complete" if sum("old" in each for each in found) == 30 else "incomplete")

    def kill_once(step):
        if step.done >= 20 and not killed.is_set():
            killed.set()
            eventually(lambda: outcomes.count("complete") >= SEARCHERS)
            threading.Timer(0.02, nodes[int(victim[1])].kill).start()

    with ThreadPoolExecutor(SEARCHERS) as pool:
        searching = [pool.submit(keep_searching) for _ in range(SEARCHERS)]
        try:
            report = live.run(sync, settings={"batch_size": 5}, progress=kill_once)
            wait_for(client, wait_for_nodes="2")
        finally:
            finished.set()
        for searcher in searching:
            searcher.result()
    searches = Counter(outcomes)
    print(f"\nsearches: {dict(searches)}; written: {report.written}")
    assert (report.written, report.status.counts.described, live.everything()) == (150, 180, before)
    assert searches["incomplete"] == 0
    assert len(live.similar(0)) == 180
    assert live.run(sync).written == 0
    live.put_text("0", '{"image": "0-1.jpg"}', version="10", version_type="external")

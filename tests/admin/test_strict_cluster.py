"""An engine of its own, set up as small managed domains are, which is also restarted."""

import threading

import pytest
from opensearchpy import OpenSearch

from cbir_plugin import VisualSearch, VisualWriter, disable, import_folder, sync
from cbir_plugin.errors import EngineError, EngineUnavailableError, IndexStateError
from cbir_plugin.local.engine import TrialEngine
from tests.support.commands import eventually
from tests.support.live import Live, name
from tests.support.pictures import write_folder
from tests.support.shop import like

pytestmark = pytest.mark.cluster

STRICT = {
    "rest.action.multi.allow_explicit_index": False,
    "http.max_content_length": "3mb",
    "indexing_pressure.memory.limit": "2500kb",
    # After a start, the engine knows of no index for this long.
    "gateway.expected_data_nodes": 2,
    "gateway.recover_after_time": "3s",
}


@pytest.fixture(scope="module")
def node(engine_version):
    with TrialEngine(engine_version, quick=True, settings=STRICT) as engine:
        yield engine


@pytest.fixture
def live(node, host, request):
    with OpenSearch(node.url, timeout=120) as client:
        yield Live(client, node.url, request.node.originalname[5:30], host).create()
        client.indices.delete(index="*")


def fill(live, count):
    lines = [line for n in range(count) for line in ({"index": {"_id": n}}, {"image": name(n % 64)})]
    assert not live.client.bulk(index=live.index, body=lines)["errors"]
    return lines


def test_commands_and_writes_name_no_index_in_a_body(live, tmp_path):
    fill(live, 5)
    assert live.enable().status.counts.described == 5
    writer = VisualWriter(live.client, live.settings)
    assert writer.update(live.index, "1", {"doc": {"image": name(9)}})["cbir"]["described"] == 1
    assert live.similar(9)[0] == "1"
    assert live.run(disable).written == 5
    write_folder(tmp_path)
    assert import_folder(live.client, tmp_path, "imported").created == 12


@pytest.mark.parametrize("count", [1200, 2000], ids=["429", "413"])
def test_a_bulk_that_the_engine_takes_is_not_refused_for_our_values(live, count):
    live.enable()
    lines = fill(live, count)
    reply = VisualWriter(live.client, live.settings).bulk(lines, live.index)
    assert (reply["errors"], len(reply["items"])) == (False, count)
    assert reply["cbir"]["pending"] and reply["cbir"]["described"] + reply["cbir"]["pending"] == count
    assert live.run(sync).status.counts.described == count


def test_a_restart_during_enable_is_waited_out_and_a_search_meanwhile_gets_a_503(live, node):
    def search():
        try:
            return VisualSearch(live.engine).search(live.index, {"query": like("0")}) and 200
        except EngineError as error:
            return error.status, "not recovered" in str(error)
        except EngineUnavailableError:
            return None

    def restart(_):
        if not searcher.ident:
            node.kill()
            node.launch()
            searcher.start()

    outcomes = []
    searcher = threading.Thread(target=lambda: outcomes.append(eventually(search, 200)))
    fill(live, 100)
    assert live.enable(progress=restart).status.counts.described == 100
    searcher.join()
    assert outcomes == [(503, True)]


def test_a_cluster_that_runs_only_stored_scripts_is_named(engine_version, host):
    with (
        TrialEngine(engine_version, quick=True, settings={"script.allowed_types": "stored"}) as engine,
        OpenSearch(engine.url) as client,
    ):
        live = Live(client, engine.url, "products", host).create(1)
        with pytest.raises(IndexStateError, match=r"script\.allowed_types"):
            live.enable(dry_run=True)

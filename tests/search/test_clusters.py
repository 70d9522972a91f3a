"""Search pipelines, small result windows, other clusters and the security plugin's refusals."""

import pytest

from cbir_plugin import VisualSearch
from cbir_plugin.engine.connection import HttpEngine
from cbir_plugin.errors import EngineError, NotFoundError, UsageError
from cbir_plugin.settings import Settings
from tests.support.relay import Relay, Reply, fault
from tests.support.shop import PRODUCTS, create, ids, like, total, upload
from tests.support.wire import call, encode

IN_STOCK = {"term": {"in_stock": True}}
PIPELINES = {
    "truncate": {"response_processors": [{"truncate_hits": {"target_size": 3}}]},
    "oversample": {
        "request_processors": [{"oversample": {"sample_factor": 6}}],
        "response_processors": [{"collapse": {"field": "family"}}, {"truncate_hits": {}}],
    },
    "rename": {"response_processors": [{"rename_field": {"field": "image", "target_field": "photo"}}]},
    "cap": {"request_processors": [{"script": {"source": "ctx._source['size'] = 4"}}]},
    "filter": {
        "request_processors": [
            {"filter_query": {"query": IN_STOCK}},
            {"filter_query": {"query": {"range": {"family": {"lt": 6}}}}},
        ]
    },
}


@pytest.fixture(scope="module")
def index(client, module_index_name):
    for key, pipeline in PIPELINES.items():
        client.transport.perform_request("PUT", f"/_search/pipeline/{module_index_name}-{key}", body=pipeline)
    yield create(client, module_index_name, PRODUCTS, shards=2)
    client.transport.perform_request("DELETE", f"/_search/pipeline/{module_index_name}-*")


@pytest.fixture
def configure(client, index):
    yield lambda settings: client.indices.put_settings(index=index, body=settings)
    reset = {"index.search.default_pipeline": None, "index.max_result_window": None}
    client.indices.put_settings(index=index, body=reset)


@pytest.mark.parametrize("given", ["default", "url", "body"])
@pytest.mark.parametrize("key", PIPELINES)
def test_a_search_pipeline_runs_once_and_its_filter_restricts_candidates(
    visual, index, configure, key, given
):
    filters = [step["filter_query"]["query"] for step in PIPELINES["filter"]["request_processors"]]
    plain = visual.search(index, {"query": like("0-0", k=30, filter=filters * (key == "filter")), "size": 30})
    leaders = list({doc_id[0]: doc_id for doc_id in reversed(ids(plain))}.values())
    wanted = {
        "truncate": ids(plain)[:3],
        "cap": ids(plain)[:4],
        "oversample": sorted(leaders, key=ids(plain).index),
    }
    body, params, name = {"query": like("0-0", k=30), "size": 5}, {}, f"{index}-{key}"
    if given == "default":
        configure({"index.search.default_pipeline": name})
    else:
        (params if given == "url" else body)["search_pipeline"] = name
    reply = visual.search(index, body, **params)
    assert (ids(reply), total(reply)) == (wanted.get(key, ids(plain))[:5], total(plain))
    if key == "filter":
        with pytest.raises(NotFoundError):
            visual.search(index, body | {"query": like("0-1")}, **params)


@pytest.mark.parametrize(
    "body",
    [
        {"query": like("0-0", k=12)},
        {"query": like("0-0", exact=True)},
        {"query": {"visual": {"like": {"color": "red"}}}},
        {"query": like("0-0", k=8), "collapse": {"field": "family"}},
        {"query": {"hybrid": {"queries": [{"match": {"title": "striped"}}, like("0-0")]}}},
        {"rescore": {"window_size": 12, "query": {"rescore_query": like("0-0")}}},
    ],
)
def test_a_small_result_window_changes_no_result(visual, index, configure, body):
    wanted = visual.search(index, body)["hits"]
    configure({"index.max_result_window": 12})
    assert visual.search(index, body)["hits"] == wanted


def test_the_reply_names_the_indices_and_clusters_that_were_not_searched(visual, client, index, proxy):
    client.index(index=f"{index}-plain", body={"title": "hat"}, refresh=True)
    (node,) = client.nodes.info(metric="transport")["nodes"].values()
    remote = "cluster.remote.elsewhere.seeds"
    client.cluster.put_settings(body={"persistent": {remote: [node["transport"]["publish_address"]]}})
    try:
        for more in (f"{index}-plain", f"elsewhere:{index}", f"elsewhere:{index}-p*"):
            reply = visual.search([index, more], {"query": upload(0, 0)})
            assert (total(reply), reply["cbir"]) == (80, {"not_searched": [more]})
        assert call("POST", f"{proxy.url}/{index}*/_count", {"query": like("0-0")}).json()["cbir"]
        assert "cbir" not in visual.search(index, {"query": like("0-0")})
    finally:
        client.cluster.put_settings(body={"persistent": {remote: None}})
        client.indices.delete(index=f"{index}-plain")


def test_a_point_in_time_over_many_indices_works_under_document_level_security(client, engine_url, index):
    others = [f"{index}-{number}-{'x' * 200}" for number in range(24)]
    client.bulk(body=[line for other in others for line in ({"index": {"_index": other}}, {})], refresh=True)
    pit = client.create_pit(index=f"{index}*", keep_alive="1m")["pit_id"]
    with Relay(engine_url, lambda request: fault(500) if b"min_doc_count" in request.body else None) as relay:
        reply = VisualSearch(HttpEngine(Settings(url=relay.url))).search(
            body={"query": like("0-0"), "pit": {"id": pit}}
        )
    client.indices.delete(index=f"{index}-*")
    assert (total(reply), reply["cbir"]["not_searched"]) == (79, sorted(others))


@pytest.mark.parametrize(
    ("answer", "error", "cause"),
    [
        (
            Reply(
                500,
                encode(
                    {
                        "error": {
                            "type": "security_exception",
                            "reason": "Unsupported request type for filter level DLS",
                        }
                    }
                ),
            ),
            EngineError,
            "terms lookup",
        ),
        (Reply(200, b'{"products": {"mappings": {}}}'), UsageError, "field-level security hides _cbir"),
    ],
)
def test_a_mapping_that_security_withholds_is_named_as_the_cause(engine_url, index, answer, error, cause):
    with (
        Relay(engine_url, lambda request: answer if "/_mapping/" in request.path else None) as relay,
        pytest.raises(error, match=cause),
    ):
        VisualSearch(HttpEngine(Settings(url=relay.url))).search(index, {"query": like("0-0")})


def test_no_preference_of_ours_keeps_a_search_off_search_replicas(engine_url, index):
    with Relay(engine_url) as relay:
        VisualSearch(HttpEngine(Settings(url=relay.url))).search(index, {"query": like("0-0")})
    assert not any(b"preference" in each.target.encode() + each.body for each in relay.requests)

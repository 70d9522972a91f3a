"""A search whose shards did not all answer never passes for a whole one, by the library or the proxy."""

import json

import pytest
from opensearchpy import OpenSearch, TransportError

from cbir_plugin.engine.connection import HttpEngine
from cbir_plugin.errors import EngineError
from cbir_plugin.search.client import VisualSearch
from cbir_plugin.settings import Settings
from tests.support.proxy import serve
from tests.support.relay import Relay, Reply, fault
from tests.support.shop import ids, like

SEARCH = {"query": like("0-0", k=30), "size": 30}
BREAKS_ONE_SHARD = {"script": {"script": "1 / (doc.sku.value == '0-1' ? 0 : 1) > 0"}}
LOST = "node_disconnected_exception"
PAGE, CANDIDATES = b'"score_mode":"first"', b"bitCount"


@pytest.fixture(scope="module")
def relayed(engine_url):
    with Relay(engine_url) as relay, serve(relay.url) as proxy:
        yield relay, proxy


@pytest.fixture(params=["library", "proxy"])
def searcher(request, relayed):
    relay, proxy = relayed
    relay.hook = None
    if request.param == "library":
        return VisualSearch(HttpEngine(Settings(url=relay.url)))
    return OpenSearch(proxy.url, max_retries=0)


@pytest.fixture
def lose_a_node(relayed):
    """Spoils the next replies to one kind of request, as a node that dies between query and fetch does."""
    relay, _ = relayed

    def arm(kind, times, *, only_shard=False):
        left = list(range(times))

        def hook(request):
            if kind not in request.body or not left:
                return None
            left.pop()
            if only_shard:
                return fault(500, LOST)
            reply = json.loads(relay.forward(request).body)
            each = reply.get("responses", [reply])
            if b'"allow_partial_search_results":false' in request.body:
                each[0] = json.loads(fault(500, LOST).body)
            else:
                failure = {"shard": 1, "reason": {"type": LOST, "reason": "disconnected"}}
                each[0]["_shards"] |= {"successful": 1, "failed": 1, "failures": [failure]}
                each[0] |= {"count": 1} if "count" in reply else {"hits": {"hits": []}}
            return Reply(200, json.dumps(reply).encode())

        relay.hook = hook
        return left

    return arm


def refusal(call, **arguments):
    with pytest.raises((EngineError, TransportError)) as caught:
        call(**arguments)
    error = caught.value
    return (
        (error.status, str(error)) if isinstance(error, EngineError) else (error.status_code, str(error.info))
    )


@pytest.mark.parametrize(("kind", "only_shard"), [(PAGE, False), (PAGE, True), (CANDIDATES, False)])
def test_a_request_that_meets_a_dying_node_is_sent_again(searcher, lose_a_node, shop, kind, only_shard):
    def ask():
        return [
            lambda: ids(searcher.search(index=shop, body=SEARCH)),
            lambda: searcher.count(index=shop, body={"query": SEARCH["query"]})["count"],
            lambda: ids(searcher.msearch(index=shop, body=[{}, SEARCH])["responses"][0]),
        ]

    for call, expected in zip(ask(), [call() for call in ask()], strict=True):
        unused = lose_a_node(kind, 1, only_shard=only_shard)
        assert (call(), unused) == (expected, [])


def test_a_page_that_stays_short_is_an_error_that_clients_retry(searcher, lose_a_node, shop):
    lose_a_node(PAGE, 2)
    status, message = refusal(searcher.search, index=shop, body=SEARCH, filter_path="hits")
    assert (status, LOST in message) == (503, True)


def test_a_shard_that_fails_on_the_page_alone_is_an_error(searcher, shop):
    query = {"bool": {"should": [SEARCH["query"], BREAKS_ONE_SHARD]}}
    for call in (searcher.search, searcher.count):
        status, message = refusal(call, index=shop, body={"query": query})
        assert (status, "script_exception" in message) == (500, True)
    bodies = [{}, {"query": query}, {}, SEARCH, {}, {"query": BREAKS_ONE_SHARD}]
    failed, whole, plain = searcher.msearch(index=shop, body=bodies)["responses"]
    assert (failed["status"], len(ids(whole)), plain["_shards"]["failed"]) == (500, 30, 1)


@pytest.mark.parametrize(
    "query",
    [{"bool": {"should": [SEARCH["query"], BREAKS_ONE_SHARD]}}, like("0-0", filter=BREAKS_ONE_SHARD)],
    ids=["on the page", "among the candidates"],
)
def test_allowed_partial_results_name_the_failed_shard(searcher, shop, query):
    reply = searcher.search(index=shop, body={"query": query}, allow_partial_search_results=True)
    assert ids(reply)
    assert (reply["_shards"]["successful"], reply["_shards"]["failed"]) == (1, 1)
    assert reply["_shards"]["failures"][0]["reason"]["type"] == "script_exception"

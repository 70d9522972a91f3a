"""Real clients get the same replies from the proxy as from the engine."""

import gzip
import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import urllib3
from opensearchpy import OpenSearch, TransportError, helpers

from cbir_plugin.admin.enable import enable
from cbir_plugin.search.client import VisualSearch
from tests.support.pictures import encoded
from tests.support.proxy import serve
from tests.support.shop import MAPPING, PRODUCTS, ids, like, upload

VOLATILE = {"took", "_scroll_id", "_cbir", "_cbir.image.cell", "_cbir.image.model", "_cbir.image.digest"}
WORDS = {"match": {"title": "shirt"}}
JSON = {"content-type": "application/json"}


def settled(value, dropping):
    if isinstance(value, dict):
        return {key: settled(item, dropping) for key, item in value.items() if key not in dropping}
    return [settled(item, dropping) for item in value] if isinstance(value, list) else value


def outcome(call, client, index):
    try:
        return call(client, index)
    except TransportError as error:
        return [type(error).__name__, error.status_code, error.info]


def scrolled(client, index):
    page = client.search(index=index, scroll="1m", size=30, sort="sku")
    second = client.scroll(scroll_id=page["_scroll_id"], scroll="1m")
    return [page, second, client.clear_scroll(scroll_id=second["_scroll_id"])]


READS = {
    "info": lambda c, i: c.info(),
    "ping": lambda c, i: c.ping(),
    "get": lambda c, i: c.get(index=i, id="1-1"),
    "get missing": lambda c, i: c.get(index=i, id="a/b?c#d é%2F"),
    "get some": lambda c, i: c.get(index=i, id="1-1", _source_includes="sku,_c*"),
    "source": lambda c, i: c.get_source(index=i, id="1-1"),
    "exists": lambda c, i: [
        c.exists(index=i, id="1-1"),
        c.exists(index=i, id="no"),
        c.indices.exists(index=i),
    ],
    "mget": lambda c, i: c.mget(index=i, body={"ids": ["1-1", "no", "2-2"]}),
    "search": lambda c, i: c.search(index=i, body={"query": WORDS, "highlight": {"fields": {"title": {}}}}),
    "search q": lambda c, i: c.search(index=i, q="hat OR visual", filter_path="hits.hits._source"),
    "search fields": lambda c, i: c.search(index=i, body={"fields": ["sku", "_cbir*cell"], "_source": False}),
    "top hits": lambda c, i: c.search(index=i, body={"size": 0, "aggs": {"top": {"top_hits": {}}}}),
    "inner hits": lambda c, i: c.search(
        index=i, body={"collapse": {"field": "family", "inner_hits": {"name": "a"}}}
    ),
    "template": lambda c, i: c.search_template(
        index=i, body={"source": {"size": "{{n}}"}, "params": {"n": 2}}
    ),
    "engine's hybrid": lambda c, i: c.search(index=i, body={"query": {"hybrid": {"queries": [WORDS]}}}),
    "count": lambda c, i: c.count(index=i, body={"query": WORDS}),
    "msearch": lambda c, i: c.msearch(body=[{"index": i}, {"query": WORDS}, {"index": "no-such"}, {}]),
    "explain": lambda c, i: c.explain(index=i, id="0-0", body={"query": WORDS}, _source=True),
    "scroll": scrolled,
    "scan": lambda c, i: sorted(helpers.scan(c, index=i, size=25), key=lambda hit: hit["_id"]),
    "cat": lambda c, i: c.cat.indices(index=i, h="index,docs.count", v=True),
    "analyze": lambda c, i: c.indices.analyze(index=i, body={"text": "Blaue Hüte"}),
    "settings": lambda c, i: c.indices.get_settings(index=i),
    "no index": lambda c, i: c.search(index="no-such-index"),
    "bad query": lambda c, i: c.search(index=i, body={"query": {"mach": {"visual": 1}}}),
    "bad json": lambda c, i: c.search(index=i, body='{"query": '),
    "bad parameter": lambda c, i: c.transport.perform_request("GET", f"/{i}/_search", params={"odd": "1"}),
    "bad method": lambda c, i: c.transport.perform_request("DELETE", f"/{i}/_count"),
}


@pytest.fixture(scope="module", params=[False, True], ids=["plain", "gzip"])
def through(proxy, request):
    with OpenSearch(proxy.url, http_compress=request.param, timeout=120) as client:
        yield client


@pytest.mark.parametrize("name", READS)
def test_reads_equal_the_engines_less_our_field(client, through, shop, name):
    assert settled(outcome(READS[name], through, shop), {"took", "_scroll_id"}) == settled(
        outcome(READS[name], client, shop), VOLATILE
    )


def writes(client, index):
    odd = "a/b c+é?#%41"
    calls = [
        lambda c, i: c.index(index=i, id=odd, body=PRODUCTS["0-0"]),
        lambda c, i: c.create(index=i, id=odd, body={}),
        lambda c, i: c.update(index=i, id=odd, body={"doc": {"title": "new"}}, _source=True),
        lambda c, i: c.get(index=i, id=odd),
        lambda c, i: helpers.bulk(
            c, [{"_index": i, "_id": n, **PRODUCTS[n]} for n in ("1-0", "1-1")], refresh=True
        ),
        lambda c, i: c.bulk(
            index=i, body=[{"index": {"_id": "x"}}, {"family": "no"}, {"delete": {"_id": "y"}}]
        ),
        lambda c, i: c.update_by_query(index=i, body={"query": WORDS}, refresh=True)["updated"],
        lambda c, i: c.delete(index=i, id=odd, refresh=True),
        lambda c, i: c.search(index=i, sort="sku"),
    ]
    return [outcome(call, client, index) for call in calls]


def test_writes_equal_the_engines(client, through, index_name):
    outcomes = []
    for route in (client, through):
        route.indices.create(index=index_name, body={"mappings": {"properties": MAPPING}})
        enable(client, index_name, "image")
        outcomes.append(settled(writes(route, index_name), {"took", "index_uuid"}))
        route.indices.delete(index=index_name)
    assert outcomes[0] == outcomes[1]


@pytest.mark.parametrize("method", ["HEAD", "OPTIONS", "GET"])
@pytest.mark.parametrize(
    "target", ["/", "/no-such/_doc/1", "/_cat/", "/_search/?size=0&filter_path=timed_out", "//"]
)
def test_statuses_and_headers_are_the_engines(engine_url, proxy, method, target):
    direct, relayed = (
        urllib3.request(method, url + target, headers={"x-opaque-id": "7"}) for url in (engine_url, proxy.url)
    )
    assert (relayed.status, relayed.data) == (direct.status, direct.data)
    assert {name: relayed.headers.get(name) for name in direct.headers} == dict(direct.headers)


def test_a_documents_own_bytes_come_back(client, proxy, index_name):
    client.indices.create(index=index_name, body={"mappings": {"dynamic": False, "properties": MAPPING}})
    enable(client, index_name, "image")
    numbers = '"z":19.90,"a":0.12345678901234567890123,"big":123456789012345678901234567890'
    for name, more in (("plain", ""), ("odd", ',"s":"\\ud800"')):
        source = f'{{{numbers}{more},"sku":"{name}","image":"{encoded()}"}}'
        urllib3.request("PUT", f"{proxy.url}/{index_name}/_doc/{name}?refresh", body=source, headers=JSON)
        assert urllib3.request("GET", f"{proxy.url}/{index_name}/_source/{name}").data.decode() == source
    search = f"{proxy.url}/{index_name}/_search"
    found = urllib3.request("POST", search, json={"query": upload(0, 0, filter={"term": {"sku": "plain"}})})
    assert numbers in found.data.decode()
    assert sorted(ids(urllib3.request("POST", search, json={"query": upload(0, 0)}).json())) == [
        "odd",
        "plain",
    ]


@pytest.mark.parametrize("target", ["_doc/0-0?format=yaml", "_search?format=cbor", "_search?pretty"])
def test_other_formats_hide_our_field_too(proxy, shop, target):
    reply = urllib3.request("GET", f"{proxy.url}/{shop}/{target}")
    assert (reply.status, b"in_stock" in reply.data, b"_cbir" in reply.data) == (200, True, False)


def test_visual_searches_equal_the_librarys(client, through, shop):
    library, body = VisualSearch(client), {"query": {"hybrid": {"queries": [WORDS, like("2-2", k=20)]}}}
    assert through.search(index=shop, body=body)["hits"] == library.search(shop, body)["hits"]
    assert through.count(index=shop, body=body) == library.count(shop, body)
    lines = [{}, body, {}, {"query": like("no")}, {}, {"query": WORDS}]
    assert settled(through.msearch(index=shop, body=lines), {"took"}) == settled(
        library.msearch(lines, shop), {"took"}
    )
    assert through.search(index=shop, body=body, filter_path="hits.total") == {
        "hits": {"total": library.search(shop, body)["hits"]["total"]}
    }


def test_a_visual_search_can_be_scrolled(through, shop):
    found = helpers.scan(through, {"query": like("2-2", k=25)}, index=shop, size=10, preserve_order=True)
    assert [hit["_id"] for hit in found] == ids(
        through.search(index=shop, body={"query": like("2-2", k=25)}, size=25)
    )


@pytest.mark.parametrize("api", ["_delete_by_query", "_update_by_query", "_explain/0-1", "_validate/query"])
def test_other_apis_refuse_the_clause(proxy, shop, api):
    reply = urllib3.request("POST", f"{proxy.url}/{shop}/{api}", json={"query": like("0-0")})
    assert reply.status == 400
    assert f"cannot be used in [{api.split('/')[0]}]" in reply.json()["error"]["reason"]


@pytest.mark.parametrize("encoding", ["identity", "gzip"])
def test_a_large_reply_streams(engine_url, shop, encoding):
    """The first half of a real reply reaches the client while the relay still holds the second."""
    lines = (b"{}\n" + b'{"size":80}\n') * 4
    data = urllib3.request("POST", f"{engine_url}/{shop}/_msearch", body=lines, headers=JSON).data
    seen = threading.Event()

    class Halves(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n")
            self.wfile.write(b"content-length: %d\r\n\r\n%s" % (len(data), data[: len(data) // 2]))
            if seen.wait(60):
                self.wfile.write(data[len(data) // 2 :])

    with (
        HTTPServer(("127.0.0.1", 0), Halves) as relay,
        serve(f"http://127.0.0.1:{relay.server_port}") as proxy,
    ):
        threading.Thread(target=relay.handle_request, daemon=True).start()
        headers = {"accept-encoding": encoding}
        reply = urllib3.request(
            "GET", f"{proxy.url}/_msearch", headers=headers, preload_content=False, timeout=30
        )
        start = reply.read(100_000, decode_content=False)
        seen.set()
        received = start + reply.read(decode_content=False)
    whole = json.loads(gzip.decompress(received) if encoding == "gzip" else received)
    assert whole == settled(json.loads(data), {"_cbir"})


def test_the_official_javascript_client(proxy, client, index_name):
    modules = os.environ.get("CBIR_TEST_NODE_PATH")
    if not modules:
        pytest.skip(
            "CBIR_TEST_NODE_PATH names a node_modules folder that holds @opensearch-project/opensearch"
        )
    client.indices.create(index=index_name, body={"mappings": {"properties": MAPPING}})
    enable(client, index_name, "image")
    given = {"node": proxy.url, "index": index_name, "products": [PRODUCTS[n] for n in ("0-0", "0-1", "1-0")]}
    script, variables = Path(__file__).with_name("client.cjs"), os.environ | {"NODE_PATH": modules}
    done = subprocess.run(
        ["node", script], input=json.dumps(given), env=variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {
        "written": 3,
        "exists": True,
        "source": PRODUCTS["0-0"],
        "similar": ["a/0-1", "a/1-0"],
        "scrolled": 3,
        "mistake": [400, "illegal_argument_exception"],
    }

"""Callers who stall, are cut off or give up, and what they must not do to the data or to other callers."""

import json
import resource
import socket
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.support.commands import eventually
from tests.support.live import name, theirs
from tests.support.proxy import serve
from tests.support.relay import Relay
from tests.support.wire import begin, call, encode, finish

DELETES = [{"delete": {"_id": str(number)}} for number in range(4)]
ONE = {"query": {"ids": {"values": ["0"]}}, "script": "ctx._source.title = 'changed'"}


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(
    ("api", "body", "sent"),
    [
        ("_bulk", DELETES, len(encode(DELETES)) // 2),
        ("_update_by_query", ONE, 0),
        ("_rollover", {"conditions": {"max_docs": 99}}, 0),
        ("_doc/0", {"title": "changed"}, 5),
        ("_search", {"size": 1}, 3),
    ],
)
def test_nothing_of_a_cut_request_reaches_the_engine(stage, api, body, sent, chunked):
    connection = begin("POST", f"{stage.url}/{api}", body, sent=sent, chunked=chunked)
    connection.shutdown(socket.SHUT_WR)
    status, reply = finish(connection)
    assert (status, json.loads(reply)["error"]["type"]) == (400, "incomplete_request_exception")
    assert stage.relay.requests == []


def test_compressed_data_that_is_cut_short_is_refused(stage):
    cut = zlib.compress(encode(DELETES), 0)[:-30]
    assert call("POST", f"{stage.url}/_bulk", cut, **{"content-encoding": "deflate"}).status == 400
    assert stage.relay.requests == []


@pytest.mark.parametrize("later", ["PUT", "DELETE", None])
def test_a_write_whose_caller_has_gone_is_dropped(stage, later):
    stage.create({"a": {"title": "first"}}).enable()
    asked, released = stage.host.hang("slow.jpg")
    with begin("PUT", f"{stage.url}/_doc/a", {"title": "abandoned", "image": "slow.jpg"}):
        assert asked.wait(30)
    if later:
        assert (
            call(later, f"{stage.url}/_doc/a", {"title": "newer"} if later == "PUT" else None).status == 200
        )
    released.set()
    time.sleep(0.5)
    wanted = {"PUT": ["newer"], "DELETE": [], None: ["first"]}[later]
    assert [source["title"] for _, source in stage.everything().values()] == wanted


@pytest.mark.parametrize(
    ("method", "api", "body", "wanted"),
    [
        ("PUT", "-alias/_doc/a", {"title": "newer"}, {"title": "newer"}),
        ("POST", "/_update/a", {"doc": {"title": "newer"}}, {"title": "newer", "image": "slow.jpg"}),
        ("DELETE", "/_doc/a", None, None),
        ("POST", "/_bulk", [{"delete": {"_id": "a"}}], None),
        ("POST", "/_delete_by_query", {"query": {"match_all": {}}}, None),
    ],
)
def test_a_write_that_waits_is_not_overtaken(stage, method, api, body, wanted):
    stage.create({"a": {"title": "first"}}).enable()
    stage.client.indices.put_alias(index=stage.index, name=f"{stage.index}-alias")
    asked, _ = stage.host.hang("slow.jpg")
    earlier = begin("PUT", f"{stage.url}/_doc/a?refresh", {"title": "earlier", "image": "slow.jpg"})
    assert asked.wait(30)
    assert call(method, stage.url + api, body).status == 200
    status, reply = finish(earlier)
    assert (status, json.loads(reply)["_version"]) == (200, 2)
    assert stage.everything() == ({"a": (3, wanted)} if wanted else {})


def test_the_same_id_in_another_index_passes_a_write_that_waits(stage):
    stage.create().enable()
    asked, released = stage.host.hang("slow.jpg")
    waiting = begin("PUT", f"{stage.url}/_doc/a", {"image": "slow.jpg"})
    assert asked.wait(30)
    assert call("PUT", f"{stage.url}-other/_doc/a", {}).status == 201
    time.sleep(1.2)
    released.set()
    assert finish(waiting)[0] == 201
    assert stage.states() == {"described": 1}


def test_searches_and_writes_go_on_beside_stalled_uploads_and_a_hanging_host(stage):
    stage.create(3).enable()
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 8192), hard))
    _, released = stage.host.hang("slow.jpg")
    with ExitStack() as stack:
        for _ in range(1000):
            stack.enter_context(begin("POST", f"{stage.url}/_bulk", DELETES, sent=1))
        writes = [begin("PUT", f"{stage.url}/_doc/w{n}", {"image": "slow.jpg"}) for n in range(100)]
        eventually(lambda: sum(each.path.endswith("/_mget") for each in stage.relay.requests) >= 100)
        assert call("GET", f"{stage.proxy.url}/_cbir/health").status == 200
        assert call("GET", f"{stage.url}/_count").json()["count"] == 3
        visual = {"query": {"visual": {"like": {"_id": "0"}}}}
        assert len(call("POST", f"{stage.url}/_search", visual).json()["hits"]["hits"]) == 2
        released.set()
        assert {finish(write)[0] for write in writes} == {201}


def test_stalled_headers_and_bodies_time_out_and_large_bodies_are_bounded(engine_url, index_name):
    with serve(engine_url, "--client-timeout", "2", "--max-held-bytes", "300000") as proxy:
        url, large = f"{proxy.url}/{index_name}/_doc/a", {"text": "x" * 400_000}
        body = begin("PUT", url, large, sent=390_000)
        with socket.create_connection(body.getpeername(), timeout=30) as headers:
            headers.sendall(b"GET / HTTP/1.1\r\n")
            time.sleep(0.5)
            assert finish(begin("PUT", url, {"text": "x" * 140_000}))[0] == 429
            assert call("PUT", url, {"text": "small"}).status == 201
            assert finish(body)[0] == 408
            assert headers.recv(1) == b""
        assert call("PUT", url, large).status == 200


def test_a_long_request_outlasts_sigterm(engine_url):
    with (
        Relay(engine_url, lambda _: time.sleep(12)) as relay,
        serve(relay.url) as proxy,
        ThreadPoolExecutor() as pool,
    ):
        reply = pool.submit(call, "GET", proxy.url)
        eventually(lambda: relay.requests)
        proxy.child.process.terminate()
        assert reply.result().status == 200


def test_a_bearer_token_may_be_as_long_as_the_engine_allows(proxy, engine_url):
    for size in (7000, 15_000, 20_000):
        ours, engines = (
            call("GET", url, authorization="Bearer " + "x" * size, connection="close")
            for url in (proxy.url, engine_url)
        )
        assert ours.status == engines.status


def test_a_request_that_the_engine_cannot_parse_holds_up_no_later_one(proxy):
    assert call("GET", f"{proxy.url}/{'x' * 6000}").status == 400
    assert call("GET", proxy.url).status == 200


def test_every_log_line_is_json_and_an_error_has_its_type(stage):
    stage.create(1).enable()
    call("POST", f"{stage.url}/_search", {"query": {"mach": {}}})
    call("POST", f"{stage.url}/_search", {"query": {"visual": {"like": {"_id": "absent"}}}})
    call("GET", f"{stage.url}/_doc/absent")
    call("PUT", f"{stage.url}/_doc/b", {"image": name(1)})
    entries = [json.loads(line) for line in stage.proxy.log.read_text().splitlines()]
    errors = [each.get("error") for each in entries if stage.index in each.get("path", "")]
    assert errors == ["parsing_exception", "resource_not_found_exception", "not_found", None]
    assert theirs(stage.get("b")["_source"]) == {"image": name(1)}

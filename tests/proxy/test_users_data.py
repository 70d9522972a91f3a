"""Keys, jobs and requests that are the user's own come through as they would without us."""

import base64
import gzip
import json

import pytest

from cbir_plugin import VisualWriter, disable, sync
from tests.support.live import MAPPING, name
from tests.support.pictures import jpeg
from tests.support.relay import Reply, fault
from tests.support.wire import call, encode

LOOSE = MAPPING | {"dynamic": False}


@pytest.mark.parametrize("enabled", [False, True])
@pytest.mark.parametrize(
    "own", [{"meta": {"_cbir": {"a": 1}}}, {"_cbir": {"note": "mine"}}, {"_cbir.note": 1}]
)
def test_a_users_own_key_survives_a_get_and_a_put(stage, own, enabled):
    stage.create(mapping=LOOSE)
    if enabled:
        stage.enable()
    document = own | {"image": name(0)}
    assert call("PUT", f"{stage.url}/_doc/a", document).status == 201
    call("POST", f"{stage.url}/_update/a", {"doc": {"image": name(1)}})
    read = call("GET", f"{stage.url}/_doc/a").json()["_source"]
    call("PUT", f"{stage.url}/_doc/a?refresh", read)
    assert call("GET", f"{stage.url}/_search").json()["hits"]["hits"][0]["_source"] == own | {
        "image": name(1)
    }
    assert own.items() <= stage.get("a")["_source"].items()


def test_other_formats_keep_a_users_key_in_an_index_that_is_not_enabled(stage):
    stage.create(mapping=LOOSE)
    assert (
        call(
            "PUT", f"{stage.url}/_doc/a", b"---\n_cbir: mine\n", **{"content-type": "application/yaml"}
        ).status
        == 201
    )
    assert b"mine" in call("GET", f"{stage.url}/_doc/a?format=yaml").data


@pytest.mark.parametrize("mapping", [MAPPING, LOOSE])
@pytest.mark.parametrize("own", [{"_cbir": {"note": "mine"}}, {"_cbir": []}, {"_id": []}, {"_routing": []}])
def test_a_document_that_cannot_be_kept_whole_is_left_alone_and_listed(live, own, mapping):
    live.create({"own": own | {"image": name(0)}, "plain": {"image": name(1)}}, mapping=mapping)
    before = live.text("own")
    report = live.enable()
    assert ([each["_id"] for each in report.refusals], report.status.counts.described) == (["own"], 1)
    assert next(iter(own)) in report.problem
    assert not live.run(disable).problem
    assert live.text("own") == before


@pytest.mark.parametrize("chosen", [None, ["image", "_c*"], {"excludes": "title"}])
@pytest.mark.parametrize("dynamic", ["strict", True, "absent"])
def test_a_reindex_job_works_as_before(stage, dynamic, chosen):
    stage.create(3).enable()
    copy = stage.sibling("-copy")
    if dynamic != "absent":
        copy.create(mapping=MAPPING | {"dynamic": dynamic})
    source = {"index": stage.index} | ({"_source": chosen} if chosen else {})
    reply = call("POST", f"{stage.proxy.url}/_reindex", {"source": source, "dest": {"index": copy.index}})
    assert (reply.status, reply.json()["created"]) == (200, 3)
    assert copy.get("1")["_source"] == {"image": name(1)}
    assert "_cbir" not in str(stage.client.indices.get_mapping(index=copy.index))


def test_a_reindex_into_an_enabled_index_brings_the_descriptors(stage):
    stage.create(3).enable()
    copy = stage.sibling("-copy").create()
    copy.enable(from_index=stage.index)
    call(
        "POST",
        f"{stage.proxy.url}/_reindex",
        {"source": {"index": stage.index}, "dest": {"index": copy.index}},
    )
    assert copy.states() == {"described": 3}


def test_enable_warns_of_jobs_that_bypass_the_proxy_and_disable_cleans_up_after_one(live):
    assert "_reindex" in live.create(3).enable().warnings[0]
    copy = live.sibling("-copy")
    live.client.reindex(body={"source": {"index": live.index}, "dest": {"index": copy.index}})
    assert copy.run(disable).written == 3
    assert copy.get("1")["_source"] == {"image": name(1)}


def test_reused_pictures_are_counted_apart_and_a_write_can_ask_for_a_fresh_read(stage):
    def put(**headers):
        reply = call("PUT", f"{stage.url}/_doc/a", {"image": "a.jpg"}, **headers)
        return reply.headers["x-cbir-described"], reply.headers["x-cbir-reused"], stage.stored("a")["blob"]

    stage.create().enable()
    stage.host.special["a.jpg"] = Reply(200, jpeg(1), {})
    *counts, old = put()
    stage.host.special["a.jpg"] = Reply(200, jpeg(2), {})
    assert (counts, put()) == (["1", "0"], ("0", "1", old))
    *counts, new = put(**{"x-cbir-refetch": "true"})
    assert (counts, new != old) == (["1", "0"], True)
    stage.host.special["a.jpg"] = Reply(200, jpeg(1), {})
    writer = VisualWriter(stage.client, stage.settings)
    assert writer.index(stage.index, {"image": "a.jpg"}, id="a")["cbir"]["reused"] == 1
    assert (
        writer.update(stage.index, "a", {"doc": {"image": "a.jpg"}}, refetch=True)["cbir"]["described"] == 1
    )
    assert stage.stored("a")["blob"] == old


def test_a_pipeline_may_pass_documents_on_to_a_strict_index(stage, pipeline):
    stage.create().enable()
    strict = stage.sibling("-strict").create(mapping=MAPPING | {"dynamic": "strict"})
    query = "?pipeline=" + pipeline(
        {"set": {"field": "_index", "value": strict.index, "if": "ctx.title == 'away'"}}
    )
    away, home = ({"image": name(1), "title": title} for title in ("away", "home"))
    assert call("PUT", f"{stage.url}/_doc/a{query}", away).status == 201
    reply = call("POST", f"{stage.url}/_bulk{query}", [{"index": {}}, home, {"index": {"_id": "b"}}, away])
    assert (reply.json()["errors"], reply.headers["x-cbir-described"]) == (False, "1")
    assert (stage.states(), sorted(strict.everything())) == ({"described": 1}, ["a", "b"])


def test_items_that_a_shard_rejects_for_their_size_go_again_without_our_values(stage):
    def reject_large(request):
        if request.path.endswith("_bulk") and b"_cbir" in request.body:
            item = {"index": json.loads(fault(429).body)}
            return Reply(200, encode({"errors": True, "items": [item] * 40}))
        return None

    stage.create().enable()
    stage.relay.hook = reject_large
    reply = call("POST", f"{stage.url}/_bulk", [{"index": {}}, {"image": name(1)}] * 40)
    assert (reply.json()["errors"], reply.headers["x-cbir-pending"]) == (False, "40")
    assert stage.run(sync).status.counts.described == 40


def test_a_bulk_of_very_many_references_gains_a_bounded_number_of_bytes(stage):
    stage.create(mapping=LOOSE).enable()
    reply = call("POST", f"{stage.url}/_bulk", [{"index": {}}, {"image": [name(1)] * 1000}] * 60)
    counts = [int(reply.headers[f"x-cbir-{state}"]) for state in ("described", "pending")]
    assert (reply.json()["errors"], sum(counts)) == (False, 60_000)
    assert 10_000 <= counts[0] <= 15_000
    assert len(stage.relay.requests[-1].body) < 34 << 20


def test_many_updates_of_one_document_end_with_its_last_picture(stage):
    stage.create(1).enable()
    lines = [line for n in range(2000) for line in ({"update": {"_id": "0"}}, {"doc": {"title": f"{n}"}})]
    assert call("POST", f"{stage.url}/_bulk", [*lines, lines[0], {"doc": {"image": name(5)}}]).status == 200
    assert (stage.states(), stage.similar(5, min_similarity=0.99)) == ({"described": 1}, ["0"])


@pytest.mark.parametrize("form", ["plain", "wrapped", "msearch"])
def test_a_search_of_millions_of_nodes_is_refused_unparsed(stage, form):
    query = b'{"visual":{"like":{"_id":"0"},"filter":[' + b"{}," * 3_000_000 + b"{}]}}"
    if form == "wrapped":
        query = b'{"wrapper":{"query":"%s"}}' % base64.b64encode(query)
    body, api = b'{"query":%s}' % query, "_search"
    if form == "msearch":
        body, api = b"{}\n" + body + b"\n", "_msearch"
    stage.create()
    reply = call("POST", f"{stage.url}/{api}", gzip.compress(body), **{"content-encoding": "gzip"})
    error = reply.json()["responses"][0] if form == "msearch" else reply.json()
    assert (error["status"], "max_nodes" in error["error"]["reason"]) == (400, True)

import json

import pytest

from cbir_plugin.admin.sync import sync
from cbir_plugin.engine.catalog import CATALOG_INDEX
from cbir_plugin.engine.connection import HttpEngine, ndjson
from cbir_plugin.errors import EngineError
from cbir_plugin.ingest.client import VisualWriter
from cbir_plugin.settings import Settings
from tests.support.live import name, theirs
from tests.support.relay import Relay, fault


@pytest.fixture
def enabled(live):
    live.create(number_of_shards=2).enable()
    return live


@pytest.fixture
def writer(client, enabled):
    return VisualWriter(client, enabled.settings)


def writer_through(relay, live, **settings):
    return VisualWriter(HttpEngine(Settings(url=relay.url)), Settings(allow=(live.host.url,), **settings))


def test_a_document_keeps_its_bytes_and_is_found(enabled, writer):
    text = '{ "price" : 19.90, /* why */ "z": "\\u00e9",\n "image": "1-0.jpg", "a": 1e3 } '
    reply = writer.index(enabled.index, text, id="a/b", version=7, version_type="external")
    assert (reply["_version"], reply["cbir"]) == (7, {"described": 1, "failed": 0, "pending": 0})
    kept = enabled.text("a/b")
    assert kept[: kept.index(',"_cbir"')] + kept[kept.rindex("}}") + 2 :] == text
    auto = writer.index(enabled.index, {"image": name(2)})["_id"]
    writer.create(enabled.index, 3, {"image": name(3)})
    assert enabled.states() == {"described": 3}
    assert enabled.run(sync).written == 0
    assert enabled.stored(auto)


def test_an_unchanged_reference_is_not_fetched_again(enabled, writer):
    writer.index(enabled.index, {"image": [name(0), name(1)]}, id="a", routing="r")
    writer.index(enabled.index, {"image": [name(1), name(0)], "title": "new"}, id="a", routing="r")
    writer.update(enabled.index, "a", {"doc": {"image": [name(2), name(0)]}}, routing="r")
    writer.bulk([{"index": {"_id": "a", "routing": "r"}}, {"image": name(2)}], enabled.index)
    writer.bulk([{"index": {}}, {"image": name(3)}] * 3, enabled.index)
    assert enabled.host.fetched() == {name(number): 1 for number in range(4)}
    assert enabled.states() == {"described": 4}


def test_descriptors_follow_partial_updates_and_upserts(enabled, writer):
    def update(body):
        writer.update(enabled.index, "a", body)
        return enabled.states()

    assert update({"doc": {"image": "gone"}, "doc_as_upsert": True}) == {"failed": 1}
    assert update({"doc": {"image": name(1)}, "upsert": {"image": name(9)}}) == {"described": 1}
    assert enabled.status().counts.causes == {}
    assert update({"doc": {"title": "only words"}}) == {"described": 1}
    assert enabled.similar(1) == ["a"]
    assert update({"doc": {"image": "gone"}}) == {"failed": 1}
    assert update({"doc": {"image": name(2)}}) == {"described": 1}
    assert update({"doc": {"image": None}}) == {"without_picture": 1}
    assert enabled.similar(2) == []
    writer.update(enabled.index, "b", {"script": "ctx._source.n = 1", "upsert": {"image": name(3)}})
    assert enabled.similar(3) == ["b"]
    assert name(9) not in enabled.host.fetched()
    assert enabled.run(sync).written == 0


def test_a_partial_update_of_an_object_is_merged_as_the_engine_merges_it(live, client):
    live.create(mapping={}).enable("media.url")
    writer = VisualWriter(client, live.settings)
    writer.index(live.index, {"media": {"url": name(0), "alt": "a"}}, id="a")
    writer.update(live.index, "a", {"doc": {"media": {"alt": "b"}}})
    assert live.states() == {"described": 1}
    writer.update(live.index, "a", {"doc": {"media": [{"alt": "c"}, {"url": name(1)}]}})
    assert [picture.position for picture in live.pictures("a", "media.url")] == [1]
    assert live.states() == {"described": 1}


def test_a_scripted_change_is_counted_stale_until_sync(enabled, writer):
    writer.index(enabled.index, {"image": name(0)}, id="a")
    assert not writer.update(enabled.index, "a", {"script": "ctx._source.n = 1"})["cbir"]["pending"]
    script = {"source": "ctx._source.image = params.to", "params": {"to": name(1)}}
    assert writer.update(enabled.index, "a", {"script": script})["cbir"]["pending"] == 1
    assert enabled.states() == {"stale": 1}
    assert enabled.run(sync).status.counts.described == 1


def test_a_clients_own_values_are_never_stored(enabled, writer):
    writer.index(enabled.index, {"image": name(0)}, id="model")
    forged = json.dumps(enabled.get("model")["_source"]["_cbir"])
    writer.index(enabled.index, f'{{"_cbir": {forged}, "title": "a"}}', id="a")
    writer.index(enabled.index, f'{{"\\u005fcbir": {forged}, "_cbir.image.model": 1, "_cbirs": 1}}', id="b")
    writer.update(enabled.index, "a", f'{{"doc": {{"_cbir": {forged}}}}} trailing')
    writer.update(enabled.index, "c", f'{{"doc": {{}}, "upsert": {{"_cbir": {forged}}}}}')
    script = f'{{"source": "ctx._source.putAll(params.new)", "params": {{"new": {{"_cbir": {forged}}}}}}}'
    writer.update(enabled.index, "a", f'{{"script": {script}}}')
    assert [enabled.get(key)["_source"] for key in "abc"] == [{"title": "a"}, {"_cbirs": 1}, {}]
    sloppy = f'// the engine takes this\n{{"index": {{"_id": "d"}}\n{{"_cbir": {forged}}}\n'
    assert not writer.bulk(sloppy, enabled.index)["errors"]
    assert writer.bulk(f'{{"index": {{"_id": 1.50}}}}\n{{"_cbir": {forged}}}\n', enabled.index)["errors"]
    assert enabled.similar(0) == ["model"]


WRITES = [
    *({"index": {"_id": "a"}}, {"image": name(0)}),
    *({"update": {"_id": "a"}}, {"doc": {"image": name(0)}}),
    *({"update": {"_id": "a"}}, {"doc": {"image": name(1)}}),
    *({"create": {"_id": "old"}}, {"image": name(2)}),
    *({"update": {"_id": "old"}}, {"doc": {"image": name(3)}}),
    *({"update": {"_id": "old"}}, {"doc": {"image": name(3)}, "doc_as_upsert": True}),
    *({"update": {"_id": "absent"}}, {"doc": {"image": name(4)}}),
    *({"index": {"_id": 5, "version": 9, "version_type": "external"}}, {"image": "gone"}),
    *({"index": {"_id": 5, "version": 8, "version_type": "external"}}, {"image": name(5)}),
    *({"index": {"_id": "wrong"}}, {"image": {"an": "object"}}),
    *({"index": {"_id": "b", "if_seq_no": 99, "if_primary_term": 1}}, {"image": name(6)}),
    *({"index": {"_id": "c"}}, {}),
    {"delete": {"_id": "c"}},
    *({"update": {"_id": "c"}}, {"doc": {"image": name(7)}, "doc_as_upsert": True}),
]


def test_a_bulk_gives_the_results_and_documents_that_the_engine_alone_gives(enabled, writer):
    plain = enabled.sibling("-plain").create(number_of_shards=2)
    body = ndjson(WRITES) + b'\n{"index": {"_id": "broken"}}\n{"image": \n{"index": {"_id": "empty"}}\n\n'
    for each in (enabled, plain):
        each.put({"old": {"image": name(3)}})
    ours = writer.bulk(body, enabled.index)
    engines = plain.engine.call("POST", f"/{plain.index}/_bulk", body)

    def results(reply):
        keys = ("_id", "status", "result", "_version", "_seq_no")
        found = [pair for item in reply["items"] for pair in item.items()]
        return [(action, *map(item.get, keys), item.get("error", {}).get("type")) for action, item in found]

    assert results(ours) == results(engines)
    assert enabled.everything() == plain.everything()
    assert enabled.states() == {"described": 2, "failed": 1, "pending": 1}
    assert enabled.similar(1)[0] == "a"


def test_other_indices_pass_untouched(enabled, engine_url):
    other = enabled.index + "-other"
    lines = [b'{"index":{"_index":"%s"}}' % other.encode(), b'{ "_cbir": 1, "image": "0-0.jpg"}']
    lines += [b'{"index":{"_index":"%s"}}' % enabled.index.encode(), b'{"image": "1-0.jpg"}', b""]
    with Relay(engine_url) as relay:
        assert not writer_through(relay, enabled).bulk(b"\n".join(lines))["errors"]
    assert relay.requests[-1].body.split(b"\n")[:3] == lines[:3]
    assert enabled.host.fetched() == {name(1): 1}


def test_writes_follow_an_aliases_write_index(enabled, writer, client):
    other, alias = enabled.sibling("-other").create(), enabled.index + "-alias"
    for chosen, rest in ((enabled, other), (other, enabled)):
        add = [{"index": each.index, "is_write_index": each is chosen} for each in (chosen, rest)]
        client.indices.update_aliases(body={"actions": [{"add": {"alias": alias, **each}} for each in add]})
        writer.index(alias, {"image": name(0)}, id="a")
        assert ("_cbir" in chosen.get("a")["_source"]) == (chosen is enabled)


def test_a_rebuilt_index_borrows_on_the_way_in(enabled, writer):
    writer.index(enabled.index, {"image": name(0)}, id="old")
    new = enabled.sibling("-new").create()
    new.enable(base=None, from_index=enabled.index)
    writer.index(new.index, {"image": name(0)}, id="new")
    assert (enabled.host.fetched(), new.states()) == ({name(0): 1}, {"described": 1})


@pytest.mark.parametrize("denied", ["/_mapping/", f"/{CATALOG_INDEX}/", "/_mget"])
def test_a_caller_who_may_write_but_not_read_still_writes(enabled, engine_url, denied):
    source = {"image": name(0), "_cbir": {"image": {"model": 1}}}
    with Relay(engine_url, lambda request: fault(403) if denied in request.path else None) as relay:
        writer = writer_through(relay, enabled)
        writer.index(enabled.index, source, id="a")
        assert writer.update(enabled.index, "a", {"doc": source})["result"] == "noop"
    assert enabled.everything() == {"a": (1, theirs(source))}
    assert enabled.states() == {"described" if denied == "/_mget" else "pending": 1}


def test_nothing_is_fetched_for_a_caller_whom_the_engine_refuses(enabled, engine_url):
    with Relay(engine_url, users={"ann": "pw"}) as relay, pytest.raises(EngineError, match="401"):
        writer_through(relay, enabled).index(enabled.index, {"image": name(0)})
    assert not enabled.host.fetched()


def test_our_values_never_make_a_request_too_large(enabled, engine_url):
    lines = [line for number in range(5) for line in ({"index": {}}, {"image": name(number)})]
    with Relay(engine_url) as relay:
        tally = writer_through(relay, enabled, max_body_bytes=7000).bulk(lines, enabled.index)["cbir"]
    assert len(relay.requests[-1].body) <= 7000
    assert enabled.states() == {"described": tally["described"], "pending": tally["pending"]}
    assert tally["described"] + tally["pending"] == 5


def test_what_the_writer_may_not_read_is_marked_and_a_sync_that_may_mends_it(enabled, client):
    assert VisualWriter(client).index(enabled.index, {"image": name(0)})["cbir"]["failed"] == 1
    assert enabled.status().counts.causes == {"not_allowed": 1}
    assert enabled.run(sync).status.counts.described == 1

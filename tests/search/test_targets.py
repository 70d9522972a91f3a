"""Aliases, routing, several fields and several pictures."""

import pytest

from cbir_plugin.errors import NotFoundError, UsageError
from tests.support.pictures import encoded
from tests.support.shop import MAPPING, PRODUCTS, create, families, ids, like, product, total, upload


def places(reply):
    return [(hit["_index"], hit["_id"], hit.get("_routing")) for hit in reply["hits"]["hits"]]


def test_a_filtered_alias_limits_candidates_and_examples(client, visual, shop, index_name):
    client.indices.put_alias(index=shop, name=index_name, body={"filter": {"terms": {"family": [4, 5]}}})
    try:
        reply = visual.search(index_name, {"query": upload(0, 0, k=10)})
        assert len(ids(reply)) == 10
        assert set(families(reply)) <= {4, 5}
        with pytest.raises(NotFoundError):
            visual.search(index_name, {"query": like("0-0")})
    finally:
        client.indices.delete_alias(index=shop, name=index_name)


def test_indices_with_colliding_ids_and_different_models(client, visual, index_name):
    first, second, plain = (f"{index_name}-{part}" for part in ("a", "b", "c"))
    create(client, first, {f"{f}-{m}": product(f, m) for f in range(6) for m in range(10)})
    create(client, second, {f"0-{m}": product(7, m) for m in range(5)})
    client.index(index=plain, id="0-1", body=product(7, 1), refresh=True)
    everything = f"{index_name}-*"
    assert places(visual.search(everything, {"query": upload(7, 1, k=1)})) == [(second, "0-1", None)]
    assert total(visual.search(everything, {"query": upload(7, 1)})) == 65
    with pytest.raises(UsageError, match="add _index or routing"):
        visual.search(everything, {"query": like("0-1")})
    reply = visual.search(
        everything, {"query": {"visual": {"like": {"_id": "0-1", "_index": second}}}, "size": 99}
    )
    assert families(reply)[:4] == [7] * 4
    assert (first, "0-1", None) in places(reply)
    assert (second, "0-1", None) not in places(reply)


def test_routing_tells_namesakes_apart(client, visual, index_name):
    create(client, index_name, PRODUCTS, shards=4, routing=lambda source: source["sku"])

    def shard_of(routing):
        return client.search_shards(index=index_name, routing=routing)["shards"][0][0]["shard"]

    elsewhere = next(name for name in PRODUCTS if shard_of(name) != shard_of("0-1"))
    source = client.get(index=index_name, id="7-7", routing="7-7")["_source"]
    client.index(index=index_name, id="0-1", routing=elsewhere, body=source, refresh=True)

    reply = visual.search(
        index_name, {"query": upload(0, 1, k=40, filter={"range": {"family": {"lt": 7}}}), "size": 99}
    )
    assert total(reply) == 40
    assert [place for place in places(reply) if place[1] == "0-1"] == [(index_name, "0-1", "0-1")]

    example = {"visual": {"like": {"_id": "0-1", "routing": elsewhere}}}
    assert ids(visual.search(index_name, {"query": example}))[0] == "7-7"
    routed = visual.search(index_name, {"query": like("0-1", k=5)}, routing="0-1")
    assert [shard_of(routing) for _, _, routing in places(routed)] == [shard_of("0-1")] * 5


def test_a_document_scores_as_its_best_picture(client, visual, index_name):
    mapping = {"photos": {"type": "nested", "properties": {"data": {"type": "keyword", "ignore_above": 1}}}}
    album = [{"data": encoded(0, 0)}, {"data": "/no/such/file.jpg"}, {}, {"data": encoded(3, 0)}]
    documents = {"album": {"photos": album}} | {str(f): {"photos": {"data": encoded(f, 1)}} for f in range(5)}
    create(client, index_name, documents, mapping=mapping, fields=["photos.data"])
    reply = visual.search(index_name, {"query": upload(3, 0)})
    assert ids(reply).count("album") == 1
    assert reply["hits"]["hits"][0]["fields"]["cbir.picture"] == [3]
    assert set(ids(visual.search(index_name, {"query": like("album"), "size": 2}))) == {"0", "3"}
    one = {"visual": {"like": {"_id": "album", "picture": 3}}}
    assert ids(visual.search(index_name, {"query": one}))[0] == "3"


def test_several_enabled_fields(client, visual, index_name):
    documents = {str(f): {"image": encoded(f, 0), "back": encoded(3 - f, 0)} for f in range(4)}
    create(
        client,
        index_name,
        documents,
        mapping=MAPPING | {"back": {"type": "binary"}},
        fields=["image", "back"],
    )
    assert ids(visual.search(index_name, {"query": upload(0, 0, field="image")}))[0] == "0"
    assert ids(visual.search(index_name, {"query": upload(0, 0, field="back")}))[0] == "3"
    with pytest.raises(UsageError, match="is required: back, image"):
        visual.search(index_name, {"query": upload(0, 0)})


def test_an_index_that_is_not_enabled_says_how_to_enable_it(client, visual, index_name):
    client.indices.create(index=index_name)
    with pytest.raises(UsageError, match="cbir enable"):
        visual.search(index_name, {"query": upload(0, 0)})

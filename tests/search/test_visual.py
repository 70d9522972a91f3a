"""The visual clause on its own."""

import base64
import io

import numpy as np
import pytest
from PIL import Image

from cbir_plugin.descriptors.table import DEFAULT_DESCRIPTORS
from cbir_plugin.engine.catalog import CATALOG_INDEX, Catalog, enabled_fields
from cbir_plugin.engine.connection import HttpEngine, as_engine
from cbir_plugin.errors import IndexStateError, NotFoundError, PictureError
from cbir_plugin.search.client import VisualSearch
from cbir_plugin.settings import Settings
from tests.support.pictures import encoded, jpeg, picture
from tests.support.relay import Relay
from tests.support.shop import (
    PRODUCTS,
    create,
    families,
    ids,
    like,
    product,
    scores,
    similarities,
    total,
    upload,
)


def as_base64(image):
    file = io.BytesIO()
    image.save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


def test_an_upload_finds_its_copy_and_then_its_family(find):
    reply = find(upload(3, 4), size=5)
    assert ids(reply)[0] == "3-4"
    assert similarities(reply)["3-4"] > 0.99
    assert families(reply) == [3] * 5
    assert all(0 < score <= 1 for score in scores(reply).values())
    assert reply["hits"]["hits"][0]["fields"]["cbir.picture"] == [0]


def test_a_shrunken_recompressed_copy_finds_the_original(find):
    copy = base64.b64encode(jpeg(5, 2, size=(96, 72), quality=40)).decode()
    assert ids(find({"visual": {"like": {"image": f"data:image/jpeg;base64,{copy}"}}}))[0] == "5-2"


def test_an_example_document_is_left_out_unless_included(find):
    reply = find(like("2-2"), size=100, aggs={"skus": {"terms": {"field": "sku", "size": 100}}})
    assert set(ids(reply)) == set(PRODUCTS) - {"2-2"}
    assert {bucket["key"] for bucket in reply["aggregations"]["skus"]["buckets"]} == set(ids(reply))
    assert ids(find(like("2-2", include=True)))[0] == "2-2"


def test_an_unknown_example_is_not_found(find):
    with pytest.raises(NotFoundError, match=r"visual.like\[0\].*\[nothing\]"):
        find(like("nothing"))


def test_the_clause_matches_k_documents_whatever_the_page(find, visual, shop):
    assert total(find(like("0-0", k=7), size=2)) == 7
    assert len(ids(find(like("0-0", k=7), size=50))) == 7
    assert visual.count(shop, {"query": like("0-0", k=7)})["count"] == 7


def test_several_examples_each_bring_their_own(find):
    reply = find({"visual": {"like": [{"_id": "1-0"}, {"image": encoded(6, 20)}]}}, size=14)
    assert set(families(reply)) == {1, 6}


def test_unlike_lowers_what_is_nearer_to_it(find):
    order = ids(find(like("4-0"), size=80))
    unliked = ids(find(like("4-0", unlike={"_id": order[0]}, include=True), size=80))
    assert unliked.index(order[0]) > 3


def test_a_crop_is_compared_with_whole_pictures(find):
    pair = Image.fromarray(np.hstack([picture(2, 3), picture(7, 1)]))
    for crop, wanted in (([0, 0, 0.5, 1], "2-3"), ([0.5, 0, 0.5, 1], "7-1")):
        assert ids(find({"visual": {"like": {"image": as_base64(pair), "crop": crop}}}))[0] == wanted


def test_a_crop_of_a_document_equals_the_same_crop_of_its_upload(find):
    crop = [0.1, 0.2, 0.5, 0.6]
    by_id = find({"visual": {"like": {"_id": "3-3", "crop": crop}, "include": True}})
    assert scores(by_id) == scores(find({"visual": {"like": {"image": encoded(3, 3), "crop": crop}}}))


@pytest.mark.parametrize("family", [0, 1, 4])
def test_a_colour_finds_pictures_of_that_colour(find, family):
    red, green, blue = np.median(np.asarray(picture(family, 0)).reshape(-1, 3), axis=0).astype(int)
    assert (
        families(find({"visual": {"like": {"color": f"#{red:02x}{green:02x}{blue:02x}"}}}, size=3))
        == [family] * 3
    )


def test_similarity_does_not_depend_on_the_other_hits(find):
    everything = similarities(find(like("0-0"), size=80))
    poor = similarities(find(like("0-0", filter={"term": {"family": 5}})))
    assert poor == pytest.approx({name: everything[name] for name in poor}, abs=1e-4)
    assert max(poor.values()) < everything["0-1"]


def test_min_similarity_keeps_exactly_those_above_it(find):
    everything = similarities(find(like("0-0"), size=80))
    threshold = float(np.mean(sorted(everything.values())[-7:-5]))
    reply = find(like("0-0", min_similarity=threshold), size=80)
    assert set(ids(reply)) == {name for name, value in everything.items() if value >= threshold}
    assert total(find(like("0-0", min_similarity=1))) == 0


def test_weights_choose_the_descriptors_and_breakdown_shows_them(find):
    fields = find(like("0-0", breakdown=True))["hits"]["hits"][0]["fields"]
    assert {f"cbir.similarity.{name}" for name in DEFAULT_DESCRIPTORS} <= fields.keys()
    assert ids(find(like("0-0", weights={"color": 1}), size=40)) != ids(
        find(like("0-0", weights={"ltp": 1}), size=40)
    )


def test_one_candidate_and_none(find):
    [score] = scores(find(like("0-0", filter={"term": {"sku": "7-7"}}))).values()
    assert 0 < score <= 1
    assert total(find(like("0-0", filter={"term": {"sku": "none"}}))) == 0


def test_boost_and_name(find):
    plain, boosted = find(like("0-0")), find(like("0-0", boost=3, _name="looks"))
    assert scores(boosted) == pytest.approx({name: 3 * score for name, score in scores(plain).items()})
    assert boosted["hits"]["hits"][0]["matched_queries"] == ["looks"]


def test_exact_pages_through_every_document(find, monkeypatch):
    expected = scores(find(like("0-0"), size=80))
    monkeypatch.setattr("cbir_plugin.search.candidates._PAGE", 7)
    assert scores(find(like("0-0", exact=True), size=80)) == expected


def test_an_address_is_read_only_where_the_process_allows(client, shop, tmp_path):
    (tmp_path / "photo.jpg").write_bytes(jpeg(6, 6))
    body = {"query": {"visual": {"like": {"url": str(tmp_path / "photo.jpg")}}}}
    assert ids(VisualSearch(client, Settings(allow_query=(str(tmp_path),))).search(shop, body))[0] == "6-6"
    with pytest.raises(PictureError, match="allow-query"):
        VisualSearch(client, Settings(allow=(str(tmp_path),))).search(shop, body)


def small(client, index):
    return create(client, index, {name: PRODUCTS[name] for name in ("0-0", "0-1", "1-0", "1-1", "2-0")})


def test_pending_and_stale_examples_are_described_on_demand(client, visual, index_name):
    small(client, index_name)
    client.index(index=index_name, id="pending", body=product(1, 1))
    client.update(index=index_name, id="0-0", body={"doc": {"image": encoded(2, 0)}}, refresh=True)
    assert ids(visual.search(index_name, {"query": like("pending")}))[0] == "1-1"
    assert ids(visual.search(index_name, {"query": like("0-0")}))[0] == "2-0"


def test_a_corrupt_blob_costs_only_its_own_document(client, visual, index_name):
    small(client, index_name)
    damage = {"doc": {"_cbir": {"image": {"blob": "AAECAw==", "code": "AAE="}}}}
    client.update(index=index_name, id="0-1", body=damage, refresh=True)
    assert set(ids(visual.search(index_name, {"query": like("0-0")}))) == {"1-0", "1-1", "2-0"}
    assert ids(visual.search(index_name, {"query": like("0-1")}))[0] == "0-0"


def test_a_missing_model_is_searched_around_or_named(client, index_name):
    create(client, index_name, {f"{f}-{m}": product(f, m) for f in (20, 21) for m in range(3)})
    engine = as_engine(client)
    [enabled] = enabled_fields(engine, index_name)
    [model] = Catalog().configuration(engine, enabled.configuration_id).models
    saved = client.get(index=CATALOG_INDEX, id=f"model-{model}")["_source"]
    client.delete(index=CATALOG_INDEX, id=f"model-{model}")
    try:
        assert families(VisualSearch(client).search(index_name, {"query": like("20-0"), "size": 2})) == [
            20,
            20,
        ]
        with pytest.raises(IndexStateError, match="cbir sync"):
            VisualSearch(client, Settings(exact_limit=2)).search(index_name, {"query": like("20-0")})
    finally:
        client.index(index=CATALOG_INDEX, id=f"model-{model}", body=saved)


@pytest.mark.parametrize(
    "query",
    [like("0-0"), upload(0, 0, filter={"term": {"in_stock": True}}), {"visual": {"like": {"color": "red"}}}],
    ids=["id", "upload", "colour"],
)
def test_a_search_takes_four_round_trips_and_counts_once(engine_url, shop, query):
    with Relay(engine_url) as relay:
        visual = VisualSearch(HttpEngine(Settings(url=relay.url)))
        visual.search(shop, {"query": query})
        relay.requests.clear()
        assert ids(visual.search(shop, {"query": query}))
    apis = [request.path.split("/")[2] for request in relay.requests]
    assert apis == ["_msearch", "_msearch", "_search", "_mapping"]
    assert sum(request.body.count(b'"size":0,"track_total_hits"') for request in relay.requests) == 1

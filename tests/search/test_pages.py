"""The rest of a search page: paging, sorting, facets, collapsing, highlights, several searches."""

import pytest

from cbir_plugin.errors import LimitError
from cbir_plugin.search.filter_path import apply_filter_path
from tests.support.shop import FAMILIES, create, families, ids, like, product, scores, total, upload

HYBRID = {"hybrid": {"queries": [{"match": {"title": "shirt"}}, like("1-1", k=30)]}}


@pytest.mark.parametrize("query", [like("1-1"), HYBRID])
def test_pages_join_into_one_long_page(find, query):
    pages = [scores(find(query, size=10, **{"from": start})) for start in (0, 10, 20)]
    assert [pair for page in pages for pair in page.items()] == list(scores(find(query, size=30)).items())


def test_copies_are_paged_in_one_order_to_the_total(client, visual, index_name):
    create(client, index_name, {f"copy{n}": product(0, 0) for n in range(25)}, shards=3)
    pages = [visual.search(index_name, {"query": upload(0, 0), "size": 4}, from_=n) for n in range(0, 28, 4)]
    assert [name for page in pages for name in ids(page)] == ids(
        visual.search(index_name, {"query": upload(0, 0), "size": 30})
    )
    assert len({name for page in pages for name in ids(page)}) == total(pages[0]) == 25


def test_search_after_in_a_point_in_time_ignores_later_writes(client, visual, index_name):
    create(client, index_name, {f"{f}-{m}": product(f, m) for f in range(3) for m in range(5)}, shards=2)
    expected = ids(visual.search(index_name, {"query": like("0-0"), "size": 20}))
    pit = client.create_pit(index=index_name, keep_alive="1m")["pit_id"]
    client.delete(index=index_name, id=expected[5], refresh=True)
    body = {"query": like("0-0"), "size": 4, "pit": {"id": pit}, "sort": ["_score", "sku"]}
    found = []
    while hits := visual.search(body=body)["hits"]["hits"]:
        found += [hit["_id"] for hit in hits]
        body["search_after"] = hits[-1]["sort"]
    client.delete_pit(body={"pit_id": [pit]})
    assert found == expected


def test_sort_orders_the_best_k(find):
    reply = find(like("2-0", k=12), size=20, sort=[{"sku": "desc"}])
    assert ids(reply) == sorted(ids(find(like("2-0", k=12), size=20)), reverse=True)


def test_a_post_filter_narrows_the_hits_and_leaves_the_facets_as_they_were(find):
    facets = {"aggs": {"stock": {"terms": {"field": "in_stock"}}}, "size": 30}
    wide = find(like("0-0", k=30), **facets)
    narrow = find(like("0-0", k=30), post_filter={"term": {"in_stock": True}}, **facets)
    assert narrow["aggregations"] == wide["aggregations"]
    assert ids(narrow) == [hit["_id"] for hit in wide["hits"]["hits"] if hit["_source"]["in_stock"]]
    assert ids(find(like("0-0", k=30), post_filter={"term": {"in_stock": True}}, size=3)) == ids(narrow)[:3]


def test_a_collapsed_page_is_full(find, monkeypatch):
    monkeypatch.setattr("cbir_plugin.ranking.query.Query.candidate_count", lambda _, k: k)
    collapse = {"field": "family", "inner_hits": {"name": "more", "size": 2}}
    reply = find(like("0-0", k=FAMILIES), collapse=collapse)
    assert families(reply)[0] == 0
    assert sorted(families(reply)) == list(range(FAMILIES))
    assert "_cbir" not in str(reply)


def test_top_hits_see_every_score(find):
    best = {"terms": {"field": "family"}, "aggs": {"top": {"top_hits": {"size": 1}}}}
    everything = scores(find(like("0-0"), size=80))
    for bucket in find(like("0-0"), size=0, aggs={"best": best})["aggregations"]["best"]["buckets"]:
        [(name, score)] = scores(bucket["top"]).items()
        assert score == max(value for key, value in everything.items() if key[0] == name[0])


def test_highlights_and_fields_are_the_engines(find):
    query = {"bool": {"must": [like("0-0"), {"match": {"title": "hat"}}]}}
    hit = find(query, highlight={"fields": {"title": {}}}, fields=["*"], _source=["sku"])["hits"]["hits"][0]
    assert "<em>hat</em>" in hit["highlight"]["title"][0]
    assert list(hit["_source"]) == ["sku"]
    assert {"sku", "cbir.similarity"} <= hit["fields"].keys()
    assert "_cbir" not in str(hit)


def test_msearch_keeps_each_search_in_its_place(find, visual, shop):
    searches = [like("0-0"), {"match": {"title": "hat"}}, like("nothing"), {"visual": {}}, upload(4, 4)]
    lines = [line for query in searches for line in ({"index": shop}, {"query": query})]
    replies = visual.msearch(lines)["responses"]
    assert [reply["status"] for reply in replies] == [200, 200, 404, 400, 200]
    for at in (0, 1, 4):
        assert replies[at]["hits"] == find(searches[at])["hits"]


def test_an_msearch_past_the_limit_is_refused(visual, shop):
    with pytest.raises(LimitError, match="10000"):
        visual.msearch([{}, {"query": like("0-0")}] * 10_001, shop)


@pytest.mark.parametrize(
    "patterns",
    [
        "hits.hits._id",
        "hits.total,hits.hits._source.s*",
        "**.sku",
        "hits.**.value",
        "_shards.**",
        "-hits.hits._source,-took",
        "hits,-**._source",
        "*.*.relation",
        "hits.hits.fields.sku",
        "nothing",
    ],
)
def test_filter_path_is_applied_as_the_engine_applies_it(client, shop, patterns):
    body = {"query": {"term": {"family": 1}}, "_source": ["sku", "title"], "fields": ["sku"], "size": 2}
    whole = client.search(index=shop, body=body)
    assert apply_filter_path(whole, patterns) == client.search(index=shop, body=body, filter_path=patterns)


def test_filter_path_can_keep_the_similarity_alone(visual, shop):
    reply = visual.search(
        shop, {"query": upload(0, 0), "size": 1}, filter_path="hits.hits.fields.cbir.similarity"
    )
    assert reply == {"hits": {"hits": [{"fields": {"cbir.similarity": [pytest.approx(1, abs=0.01)]}}]}}

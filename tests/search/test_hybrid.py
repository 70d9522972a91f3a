import pytest

from cbir_plugin.search.clauses import NAMED_FUSIONS
from tests.support.shop import PRODUCTS, create, families, ids, like, product, scores, similarities, total

SHIRT = {"match": {"title": "shirt"}}
SHIRTS = {name for name, source in PRODUCTS.items() if "shirt" in source["title"]}


def hybrid(*queries, **options):
    return {"hybrid": {"queries": list(queries), **options}}


@pytest.mark.parametrize("fusion", NAMED_FUSIONS)
def test_what_satisfies_both_comes_first(find, fusion):
    reply = find(hybrid({"constant_score": {"filter": SHIRT}}, like("3-0"), fusion=fusion), size=2)
    assert set(ids(reply)) == {"3-2", "3-7"}
    assert all(0 < score <= 1 for score in scores(reply).values())


def test_it_is_a_union_without_the_example(find):
    reply = find(hybrid(SHIRT, like("0-0", k=5)), size=80)
    assert "0-0" in SHIRTS
    assert SHIRTS - {"0-0"} < set(ids(reply))
    assert "0-0" not in ids(reply)
    assert total(reply) <= len(SHIRTS) - 1 + 5
    assert similarities(reply).keys() == set(ids(reply))


def test_each_candidate_gets_both_scores(find, monkeypatch):
    monkeypatch.setattr("cbir_plugin.ranking.query.Query.candidate_count", lambda _, k: k)
    words = {"match": {"title": "striped"}}
    by_text = scores(find(words, size=80))
    shallow = hybrid(words, like("4-0"), pagination_depth=5, fusion="max")
    only_text = scores(find({"hybrid": shallow["hybrid"] | {"weights": [1, 0]}}, size=80))
    assert 5 < len(only_text) <= 10
    assert only_text == pytest.approx(
        {name: by_text[name] / max(by_text.values()) for name in only_text}, abs=1e-5
    )
    only_picture = scores(find({"hybrid": shallow["hybrid"] | {"weights": [0, 1]}}, size=80))
    assert len({round(score, 5) for score in only_picture.values()}) == len(only_text)


def test_weights_slide_between_text_and_picture(find):
    assert set(ids(find(hybrid(SHIRT, like("3-0"), weights=[0.99, 0.01])))) <= SHIRTS
    assert families(find(hybrid(SHIRT, like("3-0"), weights=[0.01, 0.99]), size=6)) == [3] * 6


def test_the_engines_own_fusion_object_is_understood(find):
    fusion = {
        "window_size": 20,
        "normalization": {"technique": "rrf", "parameters": {"rank_constant": 60}},
        "combination": {"technique": "rrf", "parameters": {"weights": [0.3, 0.7]}},
    }
    short = hybrid(SHIRT, like("3-0"), fusion="rrf", weights=[0.3, 0.7], pagination_depth=20)
    assert scores(find(hybrid(SHIRT, like("3-0"), fusion=fusion))) == scores(find(short))


def test_filters_restrict_every_query(find):
    stocked = {"term": {"in_stock": True}}
    inside = find(hybrid(SHIRT, like("3-0"), filter=stocked), size=80)
    assert set(ids(inside)) == {name for name, source in PRODUCTS.items() if source["in_stock"]} - {"3-0"}
    assert scores(find({"bool": {"must": hybrid(SHIRT, like("3-0")), "filter": stocked}}, size=80)) == scores(
        inside
    )


def test_a_visual_querys_own_filter_limits_whom_it_scores(find):
    reply = find(hybrid(SHIRT, like("3-0", filter={"term": {"family": 5}}), weights=[0, 1]), size=80)
    assert {name for name, score in scores(reply).items() if score > 1e-6} == {f"5-{m}" for m in range(10)}


def test_two_pictures_and_no_text(find):
    assert set(families(find(hybrid(like("1-0", k=5), like("6-0", k=5))))) == {1, 6}


def test_highlights_and_names_of_the_text_query_survive(find):
    named = {"match": {"title": {"query": "shirt", "_name": "words"}}}
    reply = find(hybrid(named, like("3-0")), highlight={"fields": {"title": {}}})
    assert "<em>shirt</em>" in reply["hits"]["hits"][0]["highlight"]["title"][0]
    assert reply["hits"]["hits"][0]["matched_queries"] == ["words"]
    assert scores(reply) == scores(find(hybrid(SHIRT, like("3-0"))))


def test_undescribed_documents_stay_findable_by_text(client, visual, index_name):
    create(client, index_name, {name: source for name, source in PRODUCTS.items() if source["family"] < 3})
    client.index(index=index_name, id="pending", body=product(7, 0) | {"title": "velvet cape"})
    client.index(index=index_name, id="bare", body={"title": "velvet cape"}, refresh=True)
    reply = visual.search(
        index_name, {"query": hybrid({"match": {"title": "velvet"}}, like("0-0")), "size": 5}
    )
    undescribed = [hit["_id"] for hit in reply["hits"]["hits"] if "fields" not in hit]
    assert sorted(undescribed) == ["bare", "pending"]

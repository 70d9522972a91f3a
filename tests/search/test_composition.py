"""The visual clause inside other queries."""

import base64
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cbir_plugin.describing import describe
from cbir_plugin.engine.catalog import Catalog, enabled_fields
from cbir_plugin.engine.connection import as_engine
from cbir_plugin.ranking.examples import PictureExample
from cbir_plugin.ranking.query import Query
from tests.support.pictures import jpeg
from tests.support.shop import PRODUCTS, ids, like, scores, similarities, total


def wrapped(query):
    return {"wrapper": {"query": base64.b64encode(json.dumps(query).encode()).decode()}}


def attribute(name, values, boost):
    return {"constant_score": {"filter": {"terms": {name: sorted(values)}}, "boost": boost}}


attributes = st.builds(
    attribute,
    st.sampled_from(["family", "member"]),
    st.sets(st.integers(0, 7), min_size=3),
    st.sampled_from([0.25, 1, 2]),
)
visuals = st.builds(like, st.sampled_from(["0-0", "3-5", "6-1"]), k=st.sampled_from([4, 12, 30]))


def compounds(inner):
    some = st.lists(inner | attributes, max_size=2)
    boolean = st.fixed_dictionaries(
        {"must": some, "should": st.lists(inner | attributes, min_size=1, max_size=2)},
        optional={
            "filter": some,
            "must_not": st.lists(inner, max_size=1),
            "minimum_should_match": st.just(1),
            "boost": st.just(2),
        },
    ) | st.fixed_dictionaries(
        {"must": st.tuples(inner).map(list), "filter": st.lists(attributes, max_size=2)}
    )
    return st.one_of(
        boolean.map(lambda options: {"bool": options}),
        st.lists(inner, min_size=1, max_size=2).map(lambda queries: {"dis_max": {"queries": queries}}),
        inner.map(lambda query: {"function_score": {"query": query, "weight": 3}}),
        inner.map(lambda query: {"constant_score": {"filter": query, "boost": 1}}),
        inner.map(wrapped),
    )


class BruteForce:
    """Evaluates a query over sets, in memory. ``allowed`` is None below a must_not."""

    def __init__(self, model):
        self.model = model
        self.described = {name: describe(jpeg(p["family"], p["member"])) for name, p in PRODUCTS.items()}

    def run(self, query, allowed):
        [(kind, options)] = query.items()
        return getattr(self, kind)(options, allowed)

    def visual(self, options, allowed):
        example, k = options["like"]["_id"], options["k"]
        names = sorted(set(PRODUCTS if allowed is None else allowed) - {example})
        if not names:
            return {}
        ranking = Query(self.model, [PictureExample(self.described[example])]).rank(
            [self.described[n].pack() for n in names], k=k
        )
        return dict(sorted(zip(names, ranking.score, strict=True), key=lambda pair: -pair[1])[:k])

    def terms(self, options, _):
        [(name, values)] = options.items()
        return {key: 1 for key, source in PRODUCTS.items() if source[name] in values}

    def wrapper(self, options, allowed):
        return self.run(json.loads(base64.b64decode(options["query"])), allowed)

    def constant_score(self, options, allowed):
        return dict.fromkeys(self.run(options["filter"], allowed), options["boost"])

    def function_score(self, options, allowed):
        return {key: score * options["weight"] for key, score in self.run(options["query"], allowed).items()}

    def dis_max(self, options, allowed):
        parts = [self.run(query, allowed) for query in options["queries"]]
        return {key: max(part.get(key, 0) for part in parts) for key in set().union(*parts)}

    def plain(self, query):
        if "wrapper" in query:
            return self.plain(json.loads(base64.b64decode(query["wrapper"]["query"])))
        [(kind, options)] = query.items()
        inner = [q for value in options.values() for q in (value if isinstance(value, list) else [value])]
        return kind == "terms" or (
            kind != "visual" and all(self.plain(q) for q in inner if isinstance(q, dict))
        )

    def bool(self, options, allowed):
        must, filters, should, must_not = (
            options.get(s, []) for s in ("must", "filter", "should", "must_not")
        )
        needs_should = should and ("minimum_should_match" in options or not must + filters)
        narrowed = allowed
        if allowed is not None:
            allowed = set(allowed).intersection(*(self.run(q, None) for q in must + filters if self.plain(q)))
            narrowed = allowed = allowed.difference(*(self.run(q, None) for q in must_not if self.plain(q)))
            if needs_should and all(map(self.plain, should)):
                narrowed = allowed & set().union(*(self.run(q, None) for q in should))
        scoring = [self.run(q, narrowed) for q in must]
        optional = [self.run(q, allowed) for q in should]
        keys = set(PRODUCTS).intersection(*scoring, *(self.run(q, narrowed) for q in filters))
        keys = keys.difference(*(self.run(q, None) for q in must_not))
        if needs_should:
            keys &= set().union(*optional)
        return {
            key: options.get("boost", 1) * sum(part.get(key, 0) for part in scoring + optional)
            for key in keys
        }


@pytest.fixture(scope="module")
def brute_force(client, shop):
    engine, catalog = as_engine(client), Catalog()
    [enabled] = enabled_fields(engine, shop)
    return BruteForce(
        catalog.model(engine, catalog.configuration(engine, enabled.configuration_id).models[0])
    )


@settings(max_examples=120)
@given(
    query=compounds(st.recursive(visuals | attributes, compounds, max_leaves=3) | visuals),
    start=st.integers(0, 3),
)
def test_a_page_of_any_tree_equals_brute_force(find, brute_force, query, start):
    expected = brute_force.run(query, set(PRODUCTS))
    reply = find(query, size=6, _source=False, **{"from": start})
    assert total(reply) == len(expected)
    page = scores(reply)
    assert list(page.values()) == pytest.approx(sorted(expected.values())[::-1][start : start + 6], abs=1e-4)
    assert page == pytest.approx({name: expected[name] for name in page}, abs=1e-4)


@pytest.mark.parametrize(
    "around",
    [
        {"filter": {"term": {"family": 5}}},
        {"must_not": {"terms": {"family": [0, 1, 2, 3, 4, 6, 7]}}},
        {"should": [{"match": {"title": "number5"}}], "minimum_should_match": 1},
    ],
)
def test_a_filter_unlike_the_example_still_fills_the_page(find, around):
    reply = find({"bool": {"must": like("0-0", k=10), **around}})
    assert set(ids(reply)) == {f"5-{member}" for member in range(10)}


def test_a_hit_that_only_text_brought_shows_its_similarity(find):
    reply = find(
        {"bool": {"should": [like("0-0", k=2, filter={"term": {"family": 0}}), {"term": {"sku": "7-7"}}]}}
    )
    assert similarities(reply)["7-7"] == pytest.approx(
        similarities(find(like("0-0"), size=80))["7-7"], abs=1e-4
    )


def test_a_rescore_orders_the_main_querys_hits_by_appearance(find):
    words = {"match": {"title": "shirt"}}
    rescorer = {"window_size": 20, "query": {"rescore_query": like("2-1"), "query_weight": 0}}
    rescored = find(words, size=20, rescore=rescorer)
    assert total(rescored) == total(find(words))
    assert ids(rescored) == ids(find(like("2-1", filter=words, k=total(rescored)), size=20))


def test_a_field_or_an_aggregation_named_visual_is_not_ours(find):
    reply = find({"match": {"visual": {"query": "like"}}}, aggs={"visual": {"terms": {"field": "family"}}})
    assert (total(reply), reply["aggregations"]["visual"]["buckets"]) == (0, [])

"""A wrong request is refused with its cause, and no request at all can crash the rewrite."""

import contextlib
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cbir_plugin.errors import CbirError, LimitError, UsageError
from cbir_plugin.search.clauses import ExampleOptions, FusionOptions, Hybrid, Visual, option_names
from cbir_plugin.search.client import VisualSearch
from cbir_plugin.search.replies import error_reply
from cbir_plugin.search.tree import visual_request
from cbir_plugin.settings import Settings
from tests.support.pictures import encoded
from tests.support.shop import like

LIKE = like("0-0")
WORDS = {"match": {"title": "hat"}}


def example(**options):
    return {"query": {"visual": {"like": options}}}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"query": {"visual": {}}}, "[visual.like] is required"),
        ({"query": {"visual": {"like": []}}}, "[visual.like]"),
        ({"query": {"visual": {"like": "0-0"}}}, "[visual.like[0]] must be an object"),
        ({"query": like("0-0", size=3)}, "[visual] has no option [size]"),
        ({"query": like("0-0", k=0)}, "[visual.k]"),
        ({"query": like("0-0", k=10**6)}, "max_k"),
        ({"query": like("0-0", min_similarity=80)}, "[visual.min_similarity]"),
        ({"query": like("0-0", field="photo")}, "[photo] is not enabled in [shop-"),
        ({"query": like("0-0", weights={"colour": 1})}, "[colour] is not stored"),
        ({"query": like("0-0", weights={"color": 0})}, "above 0"),
        ({"query": like("0-0", filter=LIKE)}, "[visual.filter]"),
        ({"query": like("0-0", filter={"trem": {}})}, "trem"),
        ({"query": {"visual": {"like": [{"color": "red"}] * 33}}}, "max_examples"),
        (example(_id="0-0", color="red"), "exactly one of"),
        (example(color="bluish"), "[bluish] is no colour"),
        (example(image="bm90IGEgcGljdHVyZQ=="), "[visual.like[0]]"),
        (example(image="/etc/hostname"), "[visual.like[0]]"),
        (example(image=encoded(), crop=[0.5, 0.5, 0, 0.2]), "crop"),
        (example(_id="0-0", picture=4), "no picture 4"),
        ({"query": LIKE | WORDS}, "only key"),
        ({"query": {"nested": {"path": "a", "query": LIKE}}}, "[nested]"),
        ({"query": {"has_child": {"type": "a", "query": LIKE}}}, "[has_child]"),
        (
            {"query": {"function_score": {"functions": [{"filter": LIKE, "weight": 2}]}}},
            "function_score.functions",
        ),
        ({"aggs": {"a": {"filter": LIKE}}}, "[aggs]"),
        ({"sort": [{"a": {"nested": {"path": "a", "filter": LIKE}}}]}, "[sort]"),
        ({"post_filter": LIKE}, "[post_filter]"),
        ({"rescore": {"query": {"rescore_query": LIKE}}, "collapse": {"field": "sku"}}, "[collapse]"),
        ({"query": {"hybrid": {"queries": [WORDS, LIKE], "weights": [1]}}}, "needs 2 weights"),
        ({"query": {"hybrid": {"queries": [WORDS, LIKE], "fusion": "best"}}}, "[hybrid.fusion]"),
        ({"query": {"hybrid": {"queries": [WORDS, LIKE], "pagination_depth": 10**6}}}, "max_k"),
    ],
)
def test_a_mistake_gets_a_400_that_names_it(visual, shop, body, cause):
    with pytest.raises(CbirError, match=re.escape(cause)) as caught:
        visual.search(shop, body)
    reply = error_reply(caught.value)
    assert reply["status"] == 400
    assert reply["error"]["root_cause"][0]["reason"]


def test_q_would_replace_the_query(visual, shop):
    with pytest.raises(UsageError, match=r"\[q\]"):
        visual.search(shop, {"query": LIKE}, q="hat")


@pytest.mark.parametrize("depth", [60, 100_000])
def test_deep_nesting_is_refused(visual, shop, depth):
    text = (
        b'{"query":'
        + b'{"bool":{"must":' * depth
        + b'{"visual":{"like":{"_id":"0-0"}}}'
        + b"}}" * depth
        + b"}"
    )
    with pytest.raises(LimitError, match="max_depth"):
        visual.search(shop, visual_request(text, 10**6))


def test_exact_is_refused_past_its_limit(client, shop):
    with pytest.raises(LimitError, match="more than 50 documents"):
        VisualSearch(client, Settings(exact_limit=50)).search(shop, {"query": like("0-0", exact=True)})


def test_comments_are_read_as_the_engine_reads_them():
    text = b'{/* why */ "query": {"visual": {"like": {"url": "http://a/*b*/"}}} // end\n}'
    assert visual_request(text, 10**6) == {"query": {"visual": {"like": {"url": "http://a/*b*/"}}}}


KEYS = ["query", "bool", "must", "should", "must_not", "filter", "minimum_should_match", "dis_max", "wrapper"]
KEYS += ["function_score", "visual", "hybrid", "rescore", "rescore_query", "post_filter", "collapse", "aggs"]
KEYS += ["from", "size", "pit", "technique", "parameters"]
KEYS += [name for model in (Visual, Hybrid, ExampleOptions, FusionOptions) for name in option_names(model)]
leaves = st.sampled_from(
    [None, True, -1, 0, 3, 0.5, 1e300, 10**30, "", "0-0", "\ud800", "red", [], {}, LIKE, WORDS]
)
junk = st.recursive(
    leaves,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3),
    max_leaves=6,
)
extras = st.dictionaries(st.sampled_from(KEYS), junk, max_size=2)
queries = st.one_of(
    junk,
    extras.map(lambda more: {"visual": LIKE["visual"] | more}),
    extras.map(lambda more: {"visual": {"like": {"_id": "0-0"} | more}}),
    extras.map(lambda more: {"hybrid": {"queries": [WORDS, LIKE]} | more}),
    extras.map(lambda more: {"bool": {"must": LIKE} | more}),
)


@settings(max_examples=400)
@given(query=queries | st.just(LIKE), rest=extras)
def test_any_request_is_answered_or_refused(visual, shop, query, rest):
    try:
        assert "hits" in visual.search(shop, {"query": query} | rest)
    except CbirError as error:
        assert error_reply(error)["error"]


@given(
    st.lists(st.sampled_from([b'"visual"', b'"wrapper"', b"\xff", *(bytes([c]) for c in b'{}[]:,"\\/*1')]))
)
def test_any_bytes_are_parsed_or_refused(parts):
    with contextlib.suppress(UsageError):
        assert visual_request(b"".join(parts), 10**6) is None

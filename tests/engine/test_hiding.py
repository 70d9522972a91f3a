import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cbir_plugin.engine.hiding import hide_stored, without_stored

STORED = {
    "image": {"blob": "QUJD/+==" * 20, "cell": [2**40], "digest": 2**50},
    'a "{b}.c': {"failure": [2**47]},
}
FIELDS = {"_cbir.image.cell": [2**40], "_cbir.image.blob": ["QUJD"]}
texts = st.sampled_from(
    ["a", "", "_cbir", "_source", '{"_cbir":{}}', ',"_cbir":{"a":{}},', "\\", "_cbir.a", "é"]
)
# A user's own data may use our name, and may hold a whole copy of our values further down.
values = st.recursive(
    texts | st.integers(0, 9) | st.just({"copy": {"_cbir": STORED}}),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
)
sources = st.dictionaries(texts, values, max_size=4)


def with_ours(source, at):
    members = [member for member in source.items() if member[0] != "_cbir"]
    return dict([*members[:at], ("_cbir", STORED), *members[at:]]), dict(members)


@settings(max_examples=300)
@given(
    st.lists(st.tuples(sources, st.none() | st.integers(0, 4))),
    st.sampled_from([None, 2]),
    st.integers(1, 40),
)
def test_ours_is_cut_and_nothing_else_wherever_chunks_end(documents, indent, size):
    pairs = [(source, source) if at is None else with_ours(source, at) for source, at in documents]
    reply = {"hits": [{"_source": stored, "fields": FIELDS | {"n": [1]}} for stored, _ in pairs]}
    data = json.dumps(reply, indent=indent, separators=(",", " : " if indent else ":")).encode()
    whole = without_stored(data)
    assert json.loads(whole) == {"hits": [{"_source": own, "fields": {"n": [1]}} for _, own in pairs]}
    assert b"".join(hide_stored(data[at : at + size] for at in range(0, len(data), size))) == whole


@pytest.mark.parametrize("comment", [b"", b'/* " { **/', b'// " }\n'])
def test_the_users_bytes_stay(comment):
    theirs = b'{"z": 19.90, %s"a":123456789012345678901234567890, "s":"\\u00e9"' % comment
    stored = theirs + b',"_cbir":' + json.dumps(STORED).encode() + b"}"
    assert without_stored(stored, is_source=True) == theirs + b"}"


@pytest.mark.parametrize("own", [1, "a", [], {}, None, {"a": 1}, {"a": {"code": "X1", "model": 3}}])
def test_a_users_own_top_level_key_stays(own):
    data = json.dumps({"_source": {"_cbir": own}}).encode()
    assert without_stored(data) == data


def test_a_long_reply_is_passed_on_as_it_comes():
    hit = json.dumps({"_source": {"a": 1, "_cbir": STORED}}).encode() + b","
    assert len(next(hide_stored(iter([b'{"hits":[' + hit * 1000] * 1000)))) > 7000

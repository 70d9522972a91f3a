import json

from hypothesis import given, settings
from hypothesis import strategies as st

from cbir_plugin.engine.hiding import hide_stored, without_stored

STORED = {"image": {"blob": "QUJD/+==", "cell": [1, 2], "digest": 7}, 'a "{b}.c': {"failure": [3]}}
OURS = {"_cbir": STORED, "_cbir.image.cell": [1, 2], "_cbir.image.blob": ["QUJD"]}
texts = st.sampled_from(["a", "", "_cbir", '{"_cbir":{}}', ',"_cbir":{"a":{}},', "\\", "_cbirx", "é"])


def objects(values):
    theirs = st.tuples(texts.filter(lambda key: key != "_cbir"), values)
    return st.lists(theirs | st.sampled_from(list(OURS.items())), max_size=4).map(dict)


documents = objects(
    st.recursive(texts | st.integers(), lambda inner: st.lists(inner, max_size=3) | objects(inner))
)


def expected(value):
    if isinstance(value, dict):
        return {key: expected(item) for key, item in value.items() if key not in OURS}
    return [expected(item) for item in value] if isinstance(value, list) else value


@settings(max_examples=300)
@given(documents, st.sampled_from([None, 2]), st.integers(1, 40))
def test_ours_is_cut_and_nothing_else_wherever_chunks_end(document, indent, size):
    data = json.dumps(document, indent=indent, separators=(",", " : " if indent else ":")).encode()
    whole = without_stored(data)
    assert json.loads(whole) == expected(document)
    assert b"".join(hide_stored(data[at : at + size] for at in range(0, len(data), size))) == whole


def test_the_users_bytes_stay():
    theirs = b'{"z": 19.90, "a":123456789012345678901234567890, "s":"\\u00e9"'
    assert without_stored(theirs + b',"_cbir":' + json.dumps(STORED).encode() + b"}") == theirs + b"}"


def test_a_long_reply_is_passed_on_as_it_comes():
    chunks = hide_stored(iter([b'{"hits":[' + b'{"a":1,"_cbir":{}},' * 1000] * 1000))
    assert len(next(chunks)) > 7000

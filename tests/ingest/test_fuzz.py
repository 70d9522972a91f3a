import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cbir_plugin.errors import EngineError, UsageError
from cbir_plugin.ingest.client import VisualWriter
from cbir_plugin.ingest.operations import Bulk
from cbir_plugin.json_text import ObjectText, parse_reply
from cbir_plugin.storage.configuration import Configuration
from cbir_plugin.storage.references import field_references
from cbir_plugin.storage.state import State, Stored
from cbir_plugin.storage.values import PARTS, is_stored_key

KEYS = st.sampled_from(["_cbir", "_cbir.a", "_cbirs", "_source", "a", '"', "//", "é"]) | st.text(max_size=3)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | KEYS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)
OBJECTS = st.dictionaries(KEYS, VALUES, max_size=4)
GAPS = st.sampled_from(["", " ", "\n\t", '/* ," } */', "// {\n"])


@settings(max_examples=200)
@given(OBJECTS, GAPS, st.booleans())
def test_editing_an_object_changes_only_the_members_named(value, gap, escaped):
    text = gap + json.dumps(value, separators=(f"{gap},{gap}", f"{gap}:"), ensure_ascii=escaped) + gap
    parsed = ObjectText(text)
    assert parsed.edited(lambda key: False) == text
    kept = {key: item for key, item in value.items() if not is_stored_key(key)}
    edited = ObjectText(parsed.edited(is_stored_key, {"_cbir": 1})).value
    assert list(edited.items()) == [*kept.items(), ("_cbir", 1)]


@given(st.lists(st.tuples(KEYS, OBJECTS), max_size=3), GAPS)
def test_sources_are_cut_out_of_a_reply_as_they_were_written(documents, gap):
    texts = [json.dumps(source, separators=(f",{gap}", ":")) for _, source in documents]
    hits = [
        f'{{"_id":{json.dumps(key)},"_source":{text}}}'
        for (key, _), text in zip(documents, texts, strict=True)
    ]
    reply, sources = parse_reply(f'{{"docs":[{",".join(hits)}]}}'.encode())
    assert [(hit["_id"], sources[hit["_source"]].value) for hit in reply["docs"]] == documents
    assert [source.text for source in sources] == texts


@settings(max_examples=200)
@given(st.dictionaries(st.sampled_from(PARTS), VALUES))
def test_no_stored_value_raises_or_passes_for_described(value):
    state = Stored.of(value).state({0: "a.jpg"}, Configuration(None, (), ("0" * 64,)))
    assert state in (State.PENDING, State.STALE)


SEED = (
    b'{"index":{"_id":"a"}}\n{"image":"0-0.jpg","_cbir":{"image":{"model":1}}}\n'
    b'{"delete":{"_id":"b"}}\n'
    b'{"update":{"_id":"b"}}\n{"doc":{"\\u005fcbir":{"image":{"model":1}},"n":[1.0]},"doc_as_upsert":true}\n'
    b'{"create":{"_id":3}}\n{"_cbir.image.model":1,"image":["1-0.jpg"]}\n'
)
PIECES = [
    b"\n",
    b"\r",
    b" ",
    b"{",
    b"}",
    b"[",
    b'"',
    b",",
    b":",
    b"\\",
    b"/*",
    b"*/",
    b"/**/",
    b"//",
    b"null",
]
PIECES += [
    b"\0",
    b"\xff",
    b"\xef\xbb\xbf",
    b"NaN",
    b"{}\n",
    b'{"delete":{"_id":1}}\n',
    b"[" * 3000,
    b"9" * 5000,
]


def mutants(count):
    rng = random.Random(7)
    joints = [at for at, byte in enumerate(SEED) if byte in b'{}[]:,\n"']
    for _ in range(count):
        body = SEED
        for at in sorted(rng.sample(joints, rng.randint(1, 2)), reverse=True):
            at += rng.randint(0, 1)
            body = body[:at] + rng.choice([b"", *PIECES]) + body[at + (rng.random() < 0.3) :]
        yield body


def test_the_bulk_parser_gives_back_what_it_was_given_or_refuses():
    parsed = 0
    for body in mutants(5000):
        try:
            bulk = Bulk(body)
        except ValueError:
            continue
        assert bulk.body() == body
        parsed += 1
    assert 1000 < parsed < 4000


def test_no_mangled_bulk_smuggles_a_value_in_or_is_refused_unless_the_engine_refuses_it(live):
    mapping = {"dynamic": False, "properties": {"image": {"type": "keyword"}}}
    live.create(mapping=mapping, **{"translog.durability": "async"}).enable()
    plain = live.sibling("-plain").create(mapping=mapping)
    writer, written = VisualWriter(live.engine, live.settings), 0
    for body in mutants(250):
        try:
            writer.bulk(body, live.index)
        except UsageError:
            assert b"\0" in body
        except EngineError:
            with pytest.raises(EngineError):
                live.engine.call("POST", f"/{plain.index}/_bulk", body)
        else:
            ids = {"ids": ["a", "b", "3"]}
            sources = parse_reply(live.engine.call_raw("POST", f"/{live.index}/_mget", ids))[1]
            models = [field_references(each.value, "_cbir.image.model") for each in sources]
            assert not any("1" in found.values() for found in models), body
            written += len(sources)
            live.client.bulk(index=live.index, body=[{"delete": {"_id": key}} for key in ids["ids"]])
    assert written > 100

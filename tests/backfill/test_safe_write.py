import json
import random
from decimal import Decimal

import pytest

from cbir_plugin.admin.sync import sync
from cbir_plugin.backfill.pipelines import KEEP_VERSION
from cbir_plugin.errors import EngineError, IndexStateError
from tests.support.live import MAPPING, name, spelled
from tests.support.relay import Relay, fault

AWKWARD = (
    '{"price": 19.90, "zero": -0.0, "big": 123456789012345678901234567890, "edge": 9223372036854775808,\n'
    ' "long": 0.1234567890123456789012, "round": 100000000.0, "tiny": 0.00001, "java": 1.0E-7, "none": null,'
    ' "sizes": {"s": 1.10, "m": [{"z": 2.50, "a": {}}, [1.0, 2.00]], "l": []}, "a.b": 1, "_ingest": "mine",'
    ' "text": "\\u00e9 é \\ud83d 😀 \\"_source\\": \\/ \\n // not a comment", "image": "0-0.jpg"}'
)
LOOSE = {"dynamic": False, "properties": {"image": {"type": "keyword"}, "price": {"type": "keyword"}}}


def count_term(live, field, value):
    return live.client.count(index=live.index, body={"query": {"term": {field: value}}})["count"]


@pytest.mark.parametrize(("mode", "version"), [("keep-version", 41), ("update", 43), ("keep-bytes", 43)])
def test_values_spellings_and_nested_key_order_survive(live, mode, version):
    live.create(mapping=LOOSE).put_text("a/b", AWKWARD, version="41", version_type="external")
    assert live.enable(settings={"write_mode": mode}).status.counts.described == 1
    assert spelled(live.text("a/b")) == spelled(AWKWARD)
    assert count_term(live, "price", "19.90") == 1
    assert live.get("a/b")["_version"] == version


def test_keep_bytes_keeps_every_byte_of_a_one_line_source(live):
    text = AWKWARD.replace("\n", "")
    live.create(mapping=LOOSE).put_text("a", text)
    live.enable(settings={"write_mode": "keep-bytes"})
    assert live.text("a").startswith(text[:-1] + ',"_cbir":')


def test_random_numbers_keep_their_value_and_plain_ones_their_spelling(live):
    rng = random.Random(1)
    values = [rng.choice([-1, 1]) * rng.uniform(1, 10) * 10 ** rng.randint(-5, 12) for _ in range(300)]
    plain = [f"{value:.{rng.randint(6, 22)}f}" for value in values] + [repr(rng.random()) for _ in range(300)]
    scientific = [f"{value:.{rng.randint(0, 22)}e}" for value in values] + ["-0", "-0.00", "1e400", "5E+2"]
    text = f'{{"image": "0-0.jpg", "plain": [{",".join(plain)}], "scientific": [{",".join(scientific)}]}}'
    live.create(mapping=LOOSE).put_text("a", text)
    assert live.enable().problem is None
    assert json.loads(live.text("a"), parse_float=str)["plain"] == plain
    exactly = {"parse_float": Decimal}
    assert json.loads(live.text("a"), **exactly)["scientific"] == json.loads(text, **exactly)["scientific"]


@pytest.mark.parametrize("mode", ["keep-version", "keep-bytes"])
def test_a_source_with_comments_is_described(live, mode):
    live.create(1).put_text("a", '{/* "_source": { */ "image": "1-0.jpg", // why\n "title": "/* kept */"}')
    assert live.enable(settings={"write_mode": mode}).status.counts.described == 2
    assert live.get("a")["_source"]["title"] == "/* kept */"


@pytest.mark.parametrize("member", ['"price": 1e3', '"_version_type": "mine"'])
def test_a_document_that_would_change_is_left_alone_and_reported_each_time(live, member):
    text = f'{{"image": "1-0.jpg", {member}}}'
    live.create(1, mapping=LOOSE).put_text("odd", text)
    for report in (live.enable(), live.run(sync)):
        assert report.refused == 1
        assert "odd" in report.problem
        assert "keep-bytes" in report.problem
    assert (live.text("odd"), live.states()) == (text, {"described": 1, "pending": 1})
    assert live.run(sync, settings={"write_mode": "keep-bytes"}).status.advice == []


@pytest.mark.parametrize("mode", ["keep-version", "keep-bytes", "update"])
def test_the_default_pipeline_does_not_run_again(live, pipeline, mode):
    before = live.create(3, default_pipeline=pipeline({"append": {"field": "runs", "value": 1}})).everything()
    live.enable(settings={"write_mode": mode})
    assert [source for _, source in live.everything().values()] == [source for _, source in before.values()]


def test_a_final_pipeline_that_changes_nothing_is_no_obstacle(live, pipeline):
    live.create(final_pipeline=pipeline({"lowercase": {"field": "title"}}))
    live.put_text("a", '{"image": "0-0.jpg", "title": "LOUD", "price": 19.90}', routing="r")
    before = live.everything()
    assert live.enable().status.counts.described == 1
    assert live.everything() == before


@pytest.mark.parametrize(
    "processor",
    [
        {"set": {"field": "at", "value": "{{_ingest.timestamp}}"}},
        {"drop": {"if": "ctx.containsKey('_cbir')"}},
        {"remove": {"field": "_cbir", "ignore_missing": True}},
        {"script": {"if": "ctx.image == '5-1.jpg'", "source": "ctx.n = (ctx.n ?: 0) + 1"}},
    ],
)
def test_a_final_pipeline_that_would_change_a_document_stops_the_run_and_offers_update(
    live, pipeline, processor
):
    before = live.create(14, final_pipeline=pipeline(processor)).everything()
    with pytest.raises(IndexStateError, match="--write-mode update"):
        live.enable()
    assert live.everything() == before
    assert live.enable(settings={"write_mode": "update"}).status.counts.described == 14
    assert {key: source for key, (_, source) in live.everything().items()} == {
        key: source for key, (_, source) in before.items()
    }


def test_a_search_pipeline_does_not_edit_what_is_written_back(client, live):
    rename = {"response_processors": [{"rename_field": {"field": "title", "target_field": "other"}}]}
    live.engine.call("PUT", f"/_search/pipeline/{live.index}", rename)
    try:
        live.create(
            {"a": {"image": name(0), "title": "mine"}}, **{"search.default_pipeline": live.index}
        ).enable()
        assert live.get("a")["_source"].keys() == {"image", "title", "_cbir"}
    finally:
        live.engine.call("DELETE", f"/_search/pipeline/{live.index}")


def test_credentials_that_may_not_see_everything_are_refused(live, engine_url):
    def restricted(request):
        return (
            fault(500, "security_exception") if request.path.startswith(f"/{live.index}/_update/") else None
        )

    live.create(1)
    with Relay(engine_url, restricted) as relay, pytest.raises(IndexStateError, match="field-level"):
        live.enable(via=relay)
    assert "_cbir" not in str(live.client.indices.get_mapping(index=live.index))


def test_an_engine_that_fails_the_proof_is_never_written_to(live, engine_url):
    def without_the_pipeline(request):
        request.target = request.target.replace(f"pipeline={KEEP_VERSION}", "pipeline=_none")

    live.create(1)
    with (
        Relay(engine_url, without_the_pipeline) as relay,
        pytest.raises(IndexStateError, match="keep a version"),
    ):
        live.enable(via=relay)
    assert live.get("0")["_seq_no"] == 0


@pytest.mark.parametrize("remade", [False, True])
def test_a_deleted_index_is_not_brought_back(live, remade):
    def delete(step):
        live.client.indices.delete(index=live.index)
        if remade:
            live.create()

    with pytest.raises(IndexStateError, match="deleted or replaced"):
        live.create(40).enable(progress=delete, settings={"batch_size": 4})
    assert live.everything() == {} if remade else not live.client.indices.exists(index=live.index)


def test_a_write_block_stops_the_run(live):
    def block(step):
        live.client.indices.add_block(index=live.index, block="write")

    with pytest.raises(EngineError, match="block"):
        live.create(20).enable(progress=block, settings={"batch_size": 4})


def test_writes_between_our_read_and_our_write_win(live, engine_url):
    live.create(mapping=MAPPING).enable()
    for number in range(5):
        live.put_text(str(number), json.dumps({"image": name(number)}), version="5", version_type="external")
    same_version = {"version": "5", "version_type": "external_gte"}
    expected = {}

    def race(request):
        if request.path == f"/{live.index}/_bulk" and not expected:
            live.client.delete(index=live.index, id="0", params=same_version)
            live.put_text("1", json.dumps({"image": name(1), "title": "new"}), **same_version)
            live.put_text("2", json.dumps({"image": name(22)}), version="6", version_type="external")
            live.update("3", {"title": "new"})
            expected.update(live.everything())

    with Relay(engine_url, race) as relay:
        report = live.run(sync, via=relay)
    assert live.everything() == expected
    assert (report.written, report.conflicts, live.states()) == (4, 4, {"described": 4})
    assert set(live.host.fetched().values()) == {1}
    assert live.similar(22)[0] == "2"

import pytest

from cbir_plugin.admin.disable import disable
from cbir_plugin.admin.reindex import reindex
from cbir_plugin.admin.sync import sync
from cbir_plugin.descriptors.table import DEFAULT_DESCRIPTORS, DESCRIPTORS
from cbir_plugin.engine.catalog import CATALOG_INDEX, enabled_fields
from cbir_plugin.errors import IndexStateError, UsageError
from cbir_plugin.storage.description import Description
from tests.support.live import name, spelled
from tests.support.pictures import jpeg
from tests.support.relay import Reply

OPTIONAL = next(each for each in DESCRIPTORS if each not in DEFAULT_DESCRIPTORS)
SMALL = {"batch_size": 6}


class Interrupted(Exception):
    pass


def interrupt_at(done):
    def progress(step):
        if step.done >= done:
            raise Interrupted

    return progress


@pytest.fixture
def grown(live):
    """Thirty documents under the built-in model."""
    live.create(number_of_shards=2).enable()
    live.put({str(number): {"image": name(number)} for number in range(30)}).run(sync)
    live.host.fetched()
    return live


def test_a_retrain_reads_no_picture_and_searches_stay_complete(grown):
    before, found = grown.everything(), []
    report = grown.run(
        reindex, retrain=True, settings=SMALL, progress=lambda _: found.append(grown.similar(9))
    )
    assert len(found) > 4
    assert {(ids[0], len(ids)) for ids in [*found, grown.similar(9)]} == {("9", 30)}
    assert (report.written, report.status.fields[0].model["builtin"], report.status.advice) == (30, False, [])
    assert not grown.host.fetched()
    assert grown.everything() == before
    assert grown.run(reindex, retrain=True).written == grown.run(reindex).written == 0


@pytest.mark.parametrize("finish", [(reindex, {"retrain": True}), (sync, {})])
def test_an_interrupted_retrain_stays_searchable_and_is_finished_by_the_next_run(grown, finish):
    with pytest.raises(Interrupted):
        grown.run(reindex, retrain=True, settings=SMALL, progress=interrupt_at(6))
    assert len(grown.similar(0)) == 30
    assert "under way" in grown.status().advice[0]
    report = grown.run(finish[0], **finish[1])
    assert (report.written, report.status.advice) == (24, [])


def test_a_sync_that_a_retrain_overtakes_adopts_its_model(grown):
    grown.put({str(number): {"image": name(number)} for number in range(30, 60)})
    retrains = []
    grown.run(
        sync, settings=SMALL, progress=lambda _: retrains or retrains.append(grown.run(reindex, retrain=True))
    )
    assert grown.states() == {"described": 60}
    assert len(grown.similar(0)) == 60


def test_a_new_descriptor_ranks_only_once_the_documents_have_it(grown):
    seen = []

    def look(_):
        seen.append((grown.status().fields[0].descriptors, len(grown.similar(0))))

    report = grown.run(reindex, descriptors=["default", OPTIONAL], settings=SMALL, progress=look)
    assert set(seen) == {(DEFAULT_DESCRIPTORS, 30)}
    assert report.status.fields[0].descriptors == (*DEFAULT_DESCRIPTORS, OPTIONAL)
    assert OPTIONAL in Description.unpack(grown.pictures("29")[0].blob).names
    assert grown.similar(3, weights={OPTIONAL: 2})[0] == "3"

    assert set(grown.host.fetched().values()) == {1}
    grown.run(reindex, descriptors=["default"])
    assert not grown.host.fetched()
    assert Description.unpack(grown.pictures("29")[0].blob).names == DEFAULT_DESCRIPTORS


def test_a_picture_that_cannot_be_read_for_a_new_descriptor_stays_searchable(grown):
    grown.host.special[name(4)] = Reply(404)
    assert grown.run(reindex, descriptors=["default", OPTIONAL]).status.counts.partly_failed == 1
    assert "4" in grown.similar(4)


def test_a_refetch_writes_only_what_changed_and_keeps_what_a_host_fails_to_serve(grown):
    grown.host.special = {name(0): Reply(200, jpeg(7, 7)), name(1): Reply(404), name(2): Reply(403)}
    kept = grown.pictures("2")
    assert grown.run(reindex).written == 0
    report = grown.run(reindex, refetch=True)
    assert grown.host.fetched() == {name(number): 1 for number in range(30)}
    assert (report.written, report.status.counts.failed, report.status.counts.partly_failed) == (3, 1, 1)
    assert grown.similar(63)[0] == "0"
    assert grown.pictures("2") == kept
    assert grown.run(reindex, refetch=True).pictures_read == 30


@pytest.mark.parametrize("mode", ["keep-version", "keep-bytes", "update"])
def test_disable_gives_the_documents_back_as_they_were(live, mode):
    text = '{"image": "%s", "price": 19.90, "sizes": {"s": 1, "m": 2}}'
    first = {"keep-version": 200, "keep-bytes": 210, "update": 220}[mode]  # A model that no other test has.
    live.create({"failed": {"image": "gone"}})
    for number in range(first, first + 5):
        live.put_text(str(number), text % name(number))
    model = live.enable(settings={"write_mode": mode}).status.fields[0].model["id"]
    assert live.run(disable, dry_run=True).written == 6
    assert live.similar(first)
    report = live.run(disable, settings={"write_mode": mode})
    assert report.bytes_added < 0
    assert "_cbir" not in live.text("failed") + live.text(str(first))
    assert spelled(live.text(str(first))) == spelled(text % name(first))
    assert not live.client.exists(index=CATALOG_INDEX, id=f"model-{model}")
    with pytest.raises(UsageError):
        live.similar(first)
    assert live.run(disable).written == 0
    assert live.enable().status.counts.described == 5


def test_disable_resumes_and_spares_what_other_indices_and_fields_use(grown):
    other = grown.sibling("-other").create({"a": {"image": name(0), "title": name(1)}})
    other.enable(from_index=grown.index)
    other.enable("title")
    with pytest.raises(Interrupted):
        grown.run(disable, settings=SMALL, progress=interrupt_at(6))
    assert not enabled_fields(grown.engine, grown.index)
    assert grown.run(disable).written == 24
    assert other.status().obstacles == []
    other.run(disable, field="title")
    assert list(other.get("a")["_source"]["_cbir"]) == ["image"]


def test_a_run_stops_when_its_field_is_disabled(grown):
    grown.put({str(number): {"image": name(number)} for number in range(30, 60)})
    with pytest.raises(IndexStateError, match="disabled"):
        grown.run(sync, settings=SMALL, progress=lambda _: grown.run(disable))
    assert not any("_cbir" in grown.text(str(number)) for number in range(60))


def test_a_refetch_reaches_a_document_that_is_updated_ahead_of_it(grown):
    grown.host.special[name(29)] = Reply(200, jpeg(7, 7))
    updates = iter([{"title": "moved to the end"}])

    def update_once(_):
        for doc in updates:
            grown.update("29", doc)
            grown.client.indices.refresh(index=grown.index)

    assert grown.run(reindex, refetch=True, settings={"batch_size": 1}, progress=update_once).written == 1

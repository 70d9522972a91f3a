import base64
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from cbir_plugin.admin.sync import sync, watch
from cbir_plugin.engine.catalog import CATALOG_INDEX, enabled_fields
from cbir_plugin.errors import CbirError, UsageError
from tests.support.commands import eventually
from tests.support.live import name
from tests.support.pictures import jpeg
from tests.support.relay import Relay, Reply, fault


def test_direct_writes_are_counted_and_mended(live):
    live.create(8, number_of_shards=2).enable()
    live.host.fetched()
    live.put({"0": {"image": name(0)}, "new": {"image": name(20)}, "bare": {"title": "no picture"}})
    live.update("1", {"image": name(21)})
    live.update("2", {"image": None})
    live.update("3", {"title": "the picture stays"})
    live.update("4", {"image": [name(22), name(4)]})
    live.client.delete(index=live.index, id="5")
    assert live.states() == {"described": 3, "pending": 2, "stale": 3, "without_picture": 1}
    assert not live.status().to_json()["ready"]

    before = live.everything()
    assert live.run(sync, dry_run=True).pictures_read == 4
    assert live.run(sync).written == 5
    assert live.host.fetched() == dict.fromkeys([name(0), name(20), name(21), name(22)], 1)
    assert live.states() == {"described": 7, "without_picture": 2}
    assert live.everything() == before
    assert "_cbir" not in live.get("2")["_source"]
    assert live.similar(21)[0] == "1"


def test_counts_from_the_checkpoint_equal_those_from_a_full_scan(live):
    images = [name(0), [name(1), name(2)], [name(3), "gone"], "gone", ["gone", "ftp://x/y"], "", None]
    live.create({str(at): {"image": image} for at, image in enumerate(images)}, number_of_shards=2).enable()
    quick = live.status().counts
    live.client.update_by_query(index=live.index)
    assert live.status().counts == quick
    assert (quick.documents, quick.described, quick.partly_failed, quick.failed) == (7, 3, 1, 2)


def test_a_sync_reads_only_what_changed(live, engine_url):
    live.create(60).enable()
    seen = []
    with Relay(engine_url) as relay:
        live.run(sync, via=relay)
        assert not [each for each in relay.requests if "sort" in each.text or "_refresh" in each.path]
        live.update("7", {"image": name(70)})
        live.run(sync, progress=seen.append)
    assert [step.total for step in seen] == [1]


def test_failures_are_tried_again_only_when_asked(live):
    live.create({"a": {"image": "late.jpg"}, "b": {"image": name(1)}}).enable()
    live.host.special["late.jpg"] = Reply(200, jpeg())
    live.update("a", {"title": "changed"})
    assert live.run(sync).status.counts.failed == 1
    assert live.run(sync, retry_failed=True).status.counts.failed == 0
    assert "failure" not in live.stored("a")


@pytest.mark.parametrize("numbers", [(0, 1, 2), (1, 2, 3)])
def test_slices_share_the_work_between_them(live, numbers):
    live.create(number_of_shards=2).enable()
    live.put({str(number): {"image": name(number)} for number in range(45)})
    with ThreadPoolExecutor() as pool:
        reports = list(pool.map(lambda n: live.run(sync, part=(n, 3), settings={"batch_size": 4}), numbers))
    assert live.host.fetched() == {name(number): 1 for number in range(45)}
    assert min(report.written for report in reports) > 3
    assert live.states() == {"described": 45}
    with pytest.raises(UsageError, match="slice 4/3"):
        live.run(sync, part=(4, 3))


def test_the_rate_limits_documents_a_second(live):
    live.create().enable()
    live.put({str(number): {"image": name(number)} for number in range(12)})
    start = time.monotonic()
    live.run(sync, settings={"rate": 8})
    assert time.monotonic() - start >= 1


def _flip_a_bit(blob):
    data = bytearray(base64.b64decode(blob))
    data[200] ^= 1
    return base64.b64encode(data).decode()


def test_corrupt_values_are_reported_and_mended_and_crash_no_search(live):
    live.create(8).enable()
    good = [live.stored(str(number)) for number in range(6)]
    damage = [{"blob": _flip_a_bit(good[0]["blob"])}, {"blob": "AAAA"}, {"blob": None}]
    damage += [{"code": "AAAA"}, {"model": 5}, {"cell": [1]}]
    for number, change in enumerate(damage):
        live.update(str(number), {"_cbir": {"image": change}})
    counts = live.status().counts
    assert (counts.stale, counts.corrupt) == (6, 3)
    assert live.similar(7)[0] == "7"
    live.host.fetched()
    assert live.run(sync).status.counts.described == 8
    assert live.host.fetched().keys() == {name(0), name(1), name(2)}
    assert [live.stored(str(number)) for number in range(6)] == good


@pytest.mark.parametrize("lost", ["model", "settings"])
@pytest.mark.parametrize("how", ["deleted", "damaged"])
def test_what_the_catalogue_loses_is_reported_and_mended_with_no_picture_read(live, lost, how):
    first = {"model": 100, "settings": 120}[lost] + 10 * (how == "deleted")  # A model that no other test has.
    live.create({str(number): {"image": name(first + number)} for number in range(7)})
    model = live.enable().status.fields[0].model["id"]
    doc_id = (
        f"{lost}-{model if lost == 'model' else enabled_fields(live.engine, live.index)[0].configuration_id}"
    )
    if how == "deleted":
        live.client.delete(index=CATALOG_INDEX, id=doc_id)
    else:
        live.client.index(index=CATALOG_INDEX, id=doc_id, body={"version": 1})
    assert ("model" if lost == "model" else doc_id.partition("-")[2]) in live.status().obstacles[0]
    live.host.fetched()
    live.put({"new": {"image": name(0)}})
    assert live.run(sync).status.obstacles == []
    assert live.host.fetched() == {name(0): 1}
    assert len(live.similar(0)) == 8


def test_a_watch_follows_writes_an_alias_swap_and_an_outage(live, engine_url):
    old, new = (live.sibling(suffix).create(2) for suffix in ("-old", "-new"))
    old.enable()
    new.enable()
    live.client.indices.put_alias(index=old.index, name=live.index)
    rounds, stop = [], threading.Event()
    with Relay(engine_url) as relay, ThreadPoolExecutor() as pool:
        watching = pool.submit(live.run, watch, rounds.append, via=relay, interval=0.05, stop=stop)
        try:
            old.put({"a": {"image": name(10)}})
            eventually(lambda: watching.done() or rounds)
            relay.hook = lambda request: fault(500)
            eventually(lambda: watching.done() or isinstance(rounds[-1], CbirError))
            relay.hook = None
            swap = [{"remove": {"index": old.index, "alias": live.index}}]
            swap += [{"add": {"index": new.index, "alias": live.index}}]
            live.client.indices.update_aliases(body={"actions": swap})
            new.put({"b": {"image": name(11)}})
            eventually(lambda: watching.done() or new.stored("b"))
        finally:
            stop.set()
        watching.result()
    assert [each.written for each in rounds if not isinstance(each, CbirError)] == [1, 1]
    assert old.stored("a")

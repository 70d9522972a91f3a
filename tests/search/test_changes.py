"""Whatever changes between two of a search's requests, the reply is a whole and right page, or an error."""

import itertools
import threading

import pytest

from cbir_plugin import CbirError, VisualSearch, disable, reindex, sync
from cbir_plugin.engine.connection import HttpEngine
from cbir_plugin.errors import IndexStateError
from cbir_plugin.settings import Settings
from tests.support.live import MAPPING, name
from tests.support.relay import Relay
from tests.support.shop import ids, like, total, upload

STOCKED = {"properties": MAPPING["properties"] | {"in_stock": {"type": "boolean"}}}
VISUAL = like("0", k=20, filter={"term": {"in_stock": True}})
QUERIES = {
    "alone": {"query": VISUAL, "size": 5},
    "hybrid": {"query": {"hybrid": {"queries": [{"match": {"title": "hat"}}, VISUAL]}}, "_source": False},
    "counted": {"query": VISUAL, "size": 0, "aggs": {"by": {"terms": {"field": "_index"}}}},
}


def documents(first=0):
    return {
        str(n): {"image": name(first + n), "title": "hat" * (n % 5 == 1), "in_stock": True} for n in range(48)
    }


def point(live, alias, *indices):
    actions = [{"remove": {"index": f"{live.index}*", "alias": alias}}] * live.client.indices.exists_alias(
        name=alias
    )
    actions += [{"add": {"index": each.index, "alias": alias}} for each in indices]
    live.client.indices.update_aliases(body={"actions": actions})


class World:
    """An alias on one of two enabled indices, and the things that can happen to it. Each can be undone."""

    def __init__(self, live):
        self.old, self.new, self.alias = live, live.sibling("-new"), f"{live.index}-alias"
        self.old.create(documents(), mapping=STOCKED).enable()
        self.new.create(documents(100), mapping=STOCKED).enable()
        self.saved = {str(n): self.old.get(str(n))["_source"] for n in range(48)}
        point(live, self.alias, self.old)

    def swap(self):
        point(self.old, self.alias, self.new)

    def widen(self):
        point(self.old, self.alias, self.old, self.new)

    def disable(self):
        self.old.run(disable)

    def retrain(self):
        self.old.client.delete(index=self.old.index, id="47")  # Other pictures give another model.
        self.old.run(reindex, retrain=True)

    def delete_example(self):
        self.old.client.delete(index=self.old.index, id="0")

    def change_example(self):
        self.old.update("0", {"image": name(203)})

    def delete_candidates(self):
        for n in range(1, 41):
            self.old.client.delete(index=self.old.index, id=str(n))

    def change_pictures(self):
        for n in (8, 16, 24):
            self.old.update(str(n), {"image": name(n + 203)})

    def sell_out(self):
        for n in (8, 16, 24):
            self.old.update(str(n), {"in_stock": False})

    def restore(self, change):
        point(self.old, self.alias, self.old)
        self.old.put(self.saved)
        if change in ("disable", "retrain"):
            self.old.enable()
            self.old.run(reindex, retrain=True)
        self.refresh()

    def refresh(self):
        self.old.client.indices.refresh(index=f"{self.old.index}*")


def outcome(search, target, body):
    try:
        reply = search.search(target, body)
    except CbirError:
        return "error"
    return (
        [(hit["_index"], hit["_id"]) for hit in reply["hits"]["hits"]],
        total(reply),
        reply.get("aggregations"),
    )


CHANGES = ["swap", "widen", "disable", "retrain", "delete_example", "change_example"]
CANDIDATE_CHANGES = ["delete_candidates", "change_pictures", "sell_out"]


@pytest.mark.parametrize("change", CHANGES + CANDIDATE_CHANGES)
def test_a_change_between_any_two_requests_gives_the_page_of_before_or_after(live, engine_url, change):
    world = World(live)
    queries = ["alone"] if change in CANDIDATE_CHANGES else QUERIES
    with Relay(engine_url) as relay:
        for body in map(QUERIES.get, queries):
            for moment in itertools.count():
                search = VisualSearch(HttpEngine(Settings(url=relay.url)), live.settings)
                before, counter, lock = (
                    outcome(search, world.alias, body),
                    itertools.count(),
                    threading.Lock(),
                )

                def hook(_, counter=counter, moment=moment, lock=lock):
                    with lock:
                        if next(counter) == moment:
                            getattr(world, change)()
                            world.refresh()

                relay.hook = hook
                during = outcome(search, world.alias, body)
                relay.hook = None
                if next(counter) <= moment:
                    break
                after = outcome(search, world.alias, body)
                if change in CANDIDATE_CHANGES and during not in (before, after):
                    # The ranking of before, less what has gone, is right too.
                    gone = {"8", "16", "24"}
                    assert len(during[0]) == 5 and gone.isdisjoint(doc_id for _, doc_id in during[0])
                    assert change == "sell_out"
                else:
                    assert during in (before, after), moment
                world.restore(change)
            assert moment >= 4


@pytest.mark.parametrize("query", QUERIES)
def test_an_alias_that_moves_away_and_back_around_one_request_changes_nothing(live, engine_url, query):
    world, body = World(live), QUERIES[query]
    with Relay(engine_url) as relay:
        search = VisualSearch(HttpEngine(Settings(url=relay.url)))
        wanted = outcome(search, world.alias, body)
        for moment in range(7):

            def hook(request, counter=itertools.count(), moment=moment):  # noqa: B008
                if next(counter) != moment:
                    return None
                world.swap()
                reply = relay.forward(request)
                point(live, world.alias, world.old)
                return reply

            relay.hook = hook
            assert outcome(search, world.alias, body) == wanted != "error"


def test_every_page_is_whole_while_an_alias_is_swapped_without_pause(live):
    world, search, stop = World(live), VisualSearch(live.client), threading.Event()
    pages = [outcome(search, each.index, QUERIES["alone"]) for each in (world.old, world.new)]

    def swap():
        for each in itertools.cycle([world.new, world.old]):
            if stop.is_set():
                return
            point(live, world.alias, each)

    swapper = threading.Thread(target=swap)
    swapper.start()
    try:
        assert all(outcome(search, world.alias, QUERIES["alone"]) in pages for _ in range(60))
    finally:
        stop.set()
        swapper.join()


@pytest.mark.parametrize("script", [f"ctx._source.image = '{name(203)}'", "ctx._source.remove('image')"])
def test_no_hit_is_returned_for_a_picture_that_its_document_has_lost(live, script):
    live.create(documents()).enable()
    search = VisualSearch(live.client)
    changed = {"script": script, "query": {"ids": {"values": ["8", "16"]}}}
    live.client.update_by_query(index=live.index, body=changed, refresh=True)
    for body in ({}, {"_source": False}, {"size": 0}):
        reply = search.search(live.index, {"query": upload(0, 1)} | body)
        assert (total(reply), {"8", "16"} & set(ids(reply))) == (46, set())
    assert ids(search.search(live.index, {"query": upload(0, 1, min_similarity=0.95)})) == []
    live.run(sync)
    assert "8" not in live.similar(8, min_similarity=0.95)


def test_stale_values_that_a_job_copied_in_are_caught_on_the_page(live):
    live.create(documents()).enable()
    copy = live.sibling("-copy").create()
    copy.enable(from_index=live.index)
    script = {"source": f"if (ctx._id == '8') {{ ctx._source.image = '{name(203)}' }}"}
    live.client.reindex(
        body={"source": {"index": live.index}, "dest": {"index": copy.index}, "script": script}
    )
    assert "8" not in copy.similar(8)


def test_stale_candidates_make_room_for_the_next_nearest(live):
    live.create({f"copy{n}": {"image": name(0)} for n in range(220)} | documents(1)).enable()
    changed = {"script": "ctx._source.image = 'x.jpg'", "query": {"term": {"image": name(0)}}}
    live.client.update_by_query(index=live.index, body=changed)
    assert sorted(live.similar(0)) == sorted(documents())


def test_a_reordered_list_gives_the_present_position(live):
    live.create({"a": {"image": [name(0), name(1)]}}).enable()
    live.update("a", {"image": [name(1), name(0)]})
    live.client.indices.refresh(index=live.index)
    (hit,) = VisualSearch(live.client).search(live.index, {"query": upload(0, 0)})["hits"]["hits"]
    assert hit["fields"]["cbir.picture"] == [1]


def test_a_point_in_time_outlives_a_retrain(live):
    world = World(live)
    pit = live.client.create_pit(index=live.index, keep_alive="1m")["pit_id"]
    world.retrain()
    body = {"query": like("0"), "pit": {"id": pit}}
    assert total(VisualSearch(live.client).search(body=body)) == 47
    with pytest.raises(IndexStateError, match="point in time"):
        VisualSearch(live.client, Settings(exact_limit=10)).search(body=body)

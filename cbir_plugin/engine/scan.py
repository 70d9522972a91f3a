"""Scrolling, counting and refreshing, for commands that must see every document."""

import contextlib
from collections.abc import Iterator

from cbir_plugin.engine.connection import Engine, engine_error, path
from cbir_plugin.engine.indices import Index
from cbir_plugin.engine.retry import PatientEngine
from cbir_plugin.engine.shards import from_all_shards
from cbir_plugin.errors import CbirError, ignoring
from cbir_plugin.json_text import Json

# A search pipeline could filter the hits or edit their sources.
UNTOUCHED = {"search_pipeline": "_none", "allow_partial_search_results": "false"}
_KEEP_ALIVE = "5m"


def scroll(engine: Engine, target: str, body: Json) -> Iterator[list[Json]]:
    """Every hit of a search, a page at a time, as the target was when the first page was read."""
    params = UNTOUCHED | {"scroll": _KEEP_ALIVE}
    reply = engine.call("POST", path(target, "_search"), {"sort": "_doc", **body}, params)
    try:
        while hits := whole_reply(reply)["hits"]["hits"]:
            yield hits
            more = {"scroll": _KEEP_ALIVE, "scroll_id": reply["_scroll_id"]}
            reply = engine.call("POST", "/_search/scroll", more)
    finally:
        clear_scroll(engine, reply)


def whole_reply(reply: Json) -> Json:
    if reply.get("timed_out"):
        raise engine_error(503, "a shard did not answer in time")
    return from_all_shards(reply)


def clear_scroll(engine: Engine, reply: Json) -> None:
    if "_scroll_id" in reply:
        with contextlib.suppress(CbirError):
            engine.call("DELETE", "/_search/scroll", {"scroll_id": reply["_scroll_id"]})


def count(engine: PatientEngine, name: str, query: Json) -> int:
    """How many documents match, on all shards."""
    reply = search_primaries(engine, name, {"size": 0, "track_total_hits": True, "query": query})
    return reply["hits"]["total"]["value"]


def search_primaries(engine: PatientEngine, name: str, body: Json) -> Json:
    """A search that sees all that was refreshed. Under segment replication a replica may lag behind."""
    request = "POST", path(name, "_search"), body, UNTOUCHED | {"preference": "_primary"}
    return engine.insist(lambda: whole_reply(engine.once.call(*request)))


def refresh(engine: PatientEngine, index: Index, *, if_allowed: bool = False) -> None:
    """Make every write so far searchable. With ``if_allowed``, a block or a lack of rights is no error."""

    def attempt() -> None:
        if failures := engine.once.call("POST", path(index.name, "_refresh"))["_shards"].get("failures"):
            raise engine_error(503, f"{index.name} could not be refreshed: {failures[0]}")

    with ignoring(403) if if_allowed else contextlib.nullcontext():
        engine.insist(attempt)

"""Searches made on a caller's behalf."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from cbir_plugin.engine.connection import Engine, engine_error, ndjson, path
from cbir_plugin.engine.documents import DocKey, keys_filter
from cbir_plugin.engine.metadata import INDEX_OPTIONS, NOTHING
from cbir_plugin.engine.shards import from_all_shards, is_short, with_second_try
from cbir_plugin.errors import ChangedError, NotFoundError, UsageError
from cbir_plugin.json_text import Json

_PARTIAL = "allow_partial_search_results"
_MOST_NAMESAKES = 100
_OTHER_INDEX = "cbir met an index that was not behind this name when the search began"
_NO_PIPELINE = "requires a search pipeline"
_WINDOW = re.compile(r"Result window is too large.*?\[(\d+)\]")


class Target:
    """What a caller's search looks at. Searching the same name keeps an alias's filter in force.

    ``options`` are the caller's URL parameters, and ``shared`` goes into every body, as a point in time does.
    With ``indices``, a search raises ChangedError if the name has come to stand for another index.

    No search pipeline runs on these searches. With ``pipeline``, the members of the caller's body that choose
    one, they keep to that pipeline's ``filter_query``.
    """

    def __init__(
        self,
        engine: Engine,
        name: str,
        options: Mapping[str, Any] | None = None,
        *,
        shared: Json | None = None,
        indices: Sequence[str] | None = None,
        pipeline: Json | None = None,
    ) -> None:
        self.engine, self.name = engine, name
        self.options, self.shared = options or {}, shared or {}
        self.has_pipeline = False
        self._indices = indices
        self._pipeline = pipeline
        self._knows_pipeline = pipeline is None
        self._pipeline_filter: Json | None = None
        self._shards: int | None = None
        self._gaps: Json = {}
        self._prefetching: list[Json] = []
        self._prefetched: dict[bytes, Json] = {}

    def named(self, name: str) -> Target:
        """Other indices, for the same caller."""
        return Target(self.engine, name, self.options, pipeline=self._pipeline)

    @property
    def shards(self) -> int:
        """How many shards a search reaches. Asking proves that the caller may search."""
        if self._shards is None:
            self.search(NOTHING)
        return self._shards or 0

    def search(self, body: Json) -> Json:
        return self.search_many([body])[0]

    def search_many(self, bodies: Sequence[Json], *, routed: bool = True) -> list[Json]:
        """Run searches side by side. Unless ``routed``, they reach every shard whatever the routing."""
        replies = self._exchange(bodies, routed)
        for at, reply in enumerate(replies):
            if "error" not in reply:
                self.check(reply, routed=routed)
            elif (window := _WINDOW.search(str(reply))) and bodies[at].get("size", 10) > int(window[1]):
                replies[at] = self._in_pages(bodies[at], int(window[1]), routed)
            else:
                raise_if_moved(reply)
                raise engine_error(reply["status"], reply)
        return replies

    def prefetch(self, body: Json) -> None:
        """Send a search along with the next one, so that asking for it later costs no round trip."""
        self._prefetching.append(body)

    def document(self, doc_id: str, body: Json, routing: str | None = None) -> Json:
        """The one hit with this id, with what ``body`` asks for. Raises NotFoundError.

        It is looked for on every shard; the target's own routing only settles a tie.
        """
        required: list[Json] = [{"ids": {"values": [doc_id]}}]
        if routing:
            required.append({"term": {"_routing": routing}})
        search = {"size": _MOST_NAMESAKES, "query": {"bool": {"filter": required}}, **body}
        hits = self.search_many([search], routed="routing" not in self.options)[0]["hits"]["hits"]
        if not hits:
            raise NotFoundError(
                f"no document with the id [{doc_id}] is searchable in [{self.name or '_all'}]"
            )
        routed = str(self.options.get("routing", "")).split(",")
        hits = [hit for hit in hits if hit.get("_routing") in routed] or hits
        if len(hits) > 1:
            places = ", ".join(sorted({hit["_index"] for hit in hits}))
            raise UsageError(f"several documents in [{places}] have the id [{doc_id}]; add _index or routing")
        return hits[0]

    def guarded(self, query: Json) -> Json:
        """The same query, made to fail on any index that is not one of ``indices``."""
        if self._indices is None or set(self._indices) == set(self.name.split(",")):
            return query
        others = {"bool": {"must_not": {"terms": {"_index": list(self._indices)}}}}
        script = f"throw new IllegalStateException('{_OTHER_INDEX}')"
        alarm = {"function_score": {"query": others, "script_score": {"script": script}, "min_score": 0}}
        return {"bool": {"should": [query, alarm]}}

    def check(self, reply: Json, *, routed: bool = True) -> None:
        """Raise ChangedError if a reply comes from other indices, and EngineError for a failed shard.

        If the caller allows partial results, this and all later replies show the failed shard instead.
        """
        raise_if_moved(reply["_shards"])
        if routed and "_clusters" not in reply:
            if self._shards not in (None, reply["_shards"]["total"]):
                raise ChangedError("the shards behind the name changed")
            self._shards = reply["_shards"]["total"]
        if not self._allows_partial:
            from_all_shards(reply)
            return
        if is_short(reply):
            self._gaps["_shards"] = reply["_shards"]
        if reply.get("timed_out"):
            self._gaps["timed_out"] = True
        reply.update(self._gaps)

    @property
    def _allows_partial(self) -> bool:
        return str(self.options.get(_PARTIAL)).lower() in ("true", "")

    def _exchange(self, bodies: Sequence[Json], routed: bool) -> list[Json]:
        """The replies to these searches. The first request also asks what the search pipeline does."""
        asked = [self._request(self._inner(body), routed) for body in bodies]
        early = [self._request(self._inner(body)) for body in self._prefetching]
        probes = [] if self._knows_pipeline else [self._request(self._probe())]
        needed = list(
            dict.fromkeys([text for text in asked if text not in self._prefetched] + early + probes)
        )
        replies = self._prefetched | dict(zip(needed, self._send(needed) if needed else (), strict=True))
        if probes:
            self._read_probe(replies[probes[0]])
            if self._pipeline_filter:
                return self._exchange(bodies, routed)
        self._prefetching = []
        self._prefetched |= {text: replies[text] for text in early}
        return [replies[text] for text in asked]

    def _inner(self, body: Json) -> Json:
        query = body.get("query", {"match_all": {}})
        if self._pipeline_filter:
            query = {"bool": {"must": query, "filter": self._pipeline_filter}}
        return body | {"query": self.guarded(query), "search_pipeline": "_none"}

    def _request(self, body: Json, routed: bool = True) -> bytes:
        names = (*INDEX_OPTIONS, "preference", "search_type", *(["routing"] if routed else []))
        header = {name: self.options[name] for name in names if name in self.options}
        return ndjson([header | {_PARTIAL: self._allows_partial}, self.shared | body])

    def _send(self, searches: Sequence[bytes]) -> list[Json]:
        request = "POST", path(self.name, "_msearch"), b"".join(searches)
        return with_second_try(lambda: self.engine.call(*request))["responses"]

    def _probe(self) -> Json:
        """A search for nothing, to which the engine replies with what each processor made of the request.

        Reading the pipeline itself would need rights that searchers seldom have.
        """
        return NOTHING | (self._pipeline or {}) | {"verbose_pipeline": True}

    def _read_probe(self, reply: Json) -> None:
        if "error" in reply and _NO_PIPELINE not in str(reply):
            raise engine_error(reply["status"], reply)
        self._knows_pipeline, self.has_pipeline = True, "error" not in reply
        for step in reply.get("processor_results", ()):
            if step["processor_name"] == "filter_query" and step.get("output_data"):
                self._pipeline_filter = _matching_all(step["output_data"]["query"])

    def _in_pages(self, body: Json, window: int, routed: bool) -> Json:
        """More hits than ``max_result_window`` allows at once. Each page leaves out the earlier ones."""
        reply = self.search_many([body | {"size": window}], routed=routed)[0]
        hits = page = reply["hits"]["hits"]
        while len(page) == window and len(hits) < body["size"]:
            seen = _same_groups(hits, body["collapse"]["field"]) if "collapse" in body else _same_keys(hits)
            rest = {"bool": {"must": body.get("query", {"match_all": {}}), "must_not": seen}}
            more = body | {"query": rest, "size": min(window, body["size"] - len(hits))}
            page = self.search_many([more], routed=routed)[0]["hits"]["hits"]
            hits = hits + page
        return reply | {"hits": reply["hits"] | {"hits": hits}}


def raise_if_moved(failure: Any) -> None:
    """Raise ChangedError if the engine's account of a failure is that of ``Target.guarded``."""
    if _OTHER_INDEX in str(failure):
        raise ChangedError("the name stands for an index whose mapping was not read")


def _matching_all(query: Json) -> Json:
    """The filters that ``filter_query`` processors have wrapped around the probe's empty query."""
    if "bool" not in query:
        return {"match_all": {}}
    return {"bool": {"filter": [*query["bool"]["filter"], _matching_all(query["bool"]["must"][0])]}}


def _same_keys(hits: Sequence[Json]) -> list[Json]:
    return [keys_filter(map(DocKey.of, hits))]


def _same_groups(hits: Sequence[Json], field: str) -> list[Json]:
    values = [hit.get("fields", {}).get(field, [None])[0] for hit in hits]
    named = {"terms": {field: [value for value in values if value is not None]}}
    return [named, {"bool": {"must_not": {"exists": {"field": field}}}}] if None in values else [named]

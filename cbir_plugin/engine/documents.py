"""Searches made on a caller's behalf, and the identity of the documents that they return."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from cbir_plugin.engine.catalog import Enabled, enabled_fields
from cbir_plugin.engine.connection import Engine, Json, engine_error, ndjson, path, url_params
from cbir_plugin.engine.shards import from_all_shards, is_short, with_second_try
from cbir_plugin.errors import NotFoundError, UsageError

_INDEX_OPTIONS = ("allow_no_indices", "expand_wildcards", "ignore_unavailable")
_SHARD_OPTIONS = ("routing", "preference", "search_type")
_PARTIAL = "allow_partial_search_results"
_MOST_INDICES = 10_000
_MOST_NAMESAKES = 100
_MOST_GROUPS = 16


class DocKey(NamedTuple):
    """What tells one document from all others: ids collide across indices, and across routings in one."""

    index_name: str
    id: str
    routing: str = ""

    @classmethod
    def of(cls, hit: Json) -> DocKey:
        return cls(hit["_index"], hit["_id"], hit.get("_routing", ""))


def keys_filter(keys: Iterable[DocKey]) -> Json:
    """A query for exactly these documents, in few clauses however many there are."""
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for key in keys:
        groups[key.index_name, key.routing].append(key.id)
    exact = [_group_filter(index, routing, ids) for (index, routing), ids in groups.items()]
    if len(exact) <= _MOST_GROUPS:
        return any_of(exact)
    # Functions do not count towards the engine's limit of 1,024 clauses, which the user's query shares.
    sieve = {
        "query": {"ids": {"values": [doc_id for ids in groups.values() for doc_id in ids]}},
        "functions": [*({"filter": group, "weight": 1} for group in exact), {"weight": 0}],
        "score_mode": "first",
        "boost_mode": "replace",
        "min_score": 0.5,
    }
    return {"function_score": sieve}


def _group_filter(index: str, routing: str, ids: list[str]) -> Json:
    required = [{"term": {"_index": index}}, {"ids": {"values": ids}}]
    if routing:
        return {"bool": {"filter": [*required, {"term": {"_routing": routing}}]}}
    return {"bool": {"filter": required, "must_not": {"exists": {"field": "_routing"}}}}


def any_of(queries: Sequence[Json]) -> Json:
    """A query for the documents that match at least one of these."""
    if not queries:
        return {"match_none": {}}
    return queries[0] if len(queries) == 1 else {"bool": {"should": list(queries)}}


@dataclass(frozen=True)
class Target:
    """What a caller's search looks at: its indices, the options that choose shards, its point in time.

    Searching the same target keeps an alias's filter and document-level security in force.
    """

    engine: Engine
    name: str
    options: Mapping[str, Any] = field(default_factory=dict)
    shared: Mapping[str, Any] = field(default_factory=dict)
    _gaps: Json = field(default_factory=dict)
    """How earlier replies fell short, in the engine's own words."""
    _expected: dict[tuple[str, bytes], Json | None] = field(default_factory=dict)
    """Searches announced by ``expect``, by target and text, each with its reply once that has come."""

    def search(self, body: Json) -> Json:
        return self.search_many([body])[0]

    def search_many(self, bodies: Sequence[Json]) -> list[Json]:
        """Run searches side by side. A failed shard is an error unless the caller allowed partial results."""
        asked = [self._request(body) for body in bodies]
        early = self._expected.copy()
        riders = [key for key, reply in early.items() if reply is None and key[0] == self.name]
        needed = list(dict.fromkeys([key for key in asked if not early.get(key)] + riders))
        fresh = dict(zip(needed, self._send([text for _, text in needed]) if needed else (), strict=True))
        self._expected.update({key: fresh[key] for key in riders})
        replies = [early.get(key) or fresh[key] for key in asked]
        for reply in replies:
            if "error" in reply:
                raise engine_error(reply["status"], reply)
            self.vouch_for(reply)
        return replies

    def expect(self, body: Json) -> None:
        """Announce a search that will be asked for. It goes along with the next one, to save a round trip."""
        self._expected.setdefault(self._request(body))

    def _request(self, body: Json) -> tuple[str, bytes]:
        header = self._chosen(_INDEX_OPTIONS + _SHARD_OPTIONS) | {_PARTIAL: self._allows_partial}
        return self.name, ndjson([header, {**self.shared, **body}])

    def _send(self, searches: Sequence[bytes]) -> list[Json]:
        request = "POST", path(self.name, "_msearch"), b"".join(searches)
        return with_second_try(lambda: self.engine.call(*request))["responses"]

    def vouch_for(self, reply: Json) -> None:
        """Raises EngineError for a failed shard. Where that is allowed, all later replies show it."""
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

    def enabled(self) -> list[Enabled]:
        """The enabled fields of the indices behind this target."""
        if "pit" not in self.shared:
            return enabled_fields(self.engine, self.name, url_params(self._chosen(_INDEX_OPTIONS)))
        indices = {"terms": {"field": "_index", "size": _MOST_INDICES, "min_doc_count": 0}}
        reply = self.search({"size": 0, "terminate_after": 1, "aggs": {"indices": indices}})
        names = ",".join(bucket["key"] for bucket in reply["aggregations"]["indices"]["buckets"])
        return enabled_fields(self.engine, names) if names else []

    def document(self, doc_id: str, body: Json, routing: str | None = None) -> Json:
        """The one hit with this id, with what ``body`` asks for. Raises NotFoundError.

        It is looked for on every shard; the target's own routing only settles a tie.
        """
        required: list[Json] = [{"ids": {"values": [doc_id]}}]
        if routing:
            required.append({"term": {"_routing": routing}})
        options = {name: value for name, value in self.options.items() if name != "routing"}
        search = {"size": _MOST_NAMESAKES, "query": {"bool": {"filter": required}}, **body}
        hits = replace(self, options=options).search(search)["hits"]["hits"]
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

    def _chosen(self, names: Sequence[str]) -> Json:
        return {name: self.options[name] for name in names if name in self.options}

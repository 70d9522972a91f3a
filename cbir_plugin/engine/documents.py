"""The identity of documents, and queries for chosen ones."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cbir_plugin.json_text import Json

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

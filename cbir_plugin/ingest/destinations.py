"""Where a write will land, and what is there now. Every call is made with the writer's own credentials."""

from collections.abc import Sequence
from typing import NamedTuple

from cbir_plugin.engine.catalog import Enabled, fields_by_index
from cbir_plugin.engine.connection import Engine, Json, path
from cbir_plugin.engine.stored import ROOT, source_names
from cbir_plugin.errors import CbirError, EngineError
from cbir_plugin.ingest.operations import Operation


class Destination(NamedTuple):
    """The enabled fields of the index that takes a target's writes, and how to read from it."""

    fields: list[Enabled]
    read_as: str = ""
    routing: str | None = None


def destination(engine: Engine, target: str) -> Destination | None:
    """None if the caller cannot find that out, as when it may write but not read."""
    if not target or target == "_all" or set(target) & set("*,"):
        return Destination([])  # The engine refuses to write to these.
    try:
        indices = fields_by_index(engine, target)
        if not any(indices.values()):
            return Destination([])
        if len(indices) == 1 and not next(iter(indices)).startswith(f".ds-{target}-"):
            return Destination(next(iter(indices.values())), target)
        if backing := [name for name in indices if name.startswith(f".ds-{target}-")]:
            return Destination(indices[max(backing)], max(backing))
        for name, found in engine.call("GET", path(target, "_alias", target)).items():
            if (alias := found["aliases"].get(target, {})).get("is_write_index"):
                return Destination(indices.get(name, []), name, alias.get("index_routing"))
    except CbirError as error:
        if not isinstance(error, EngineError) or error.status != 404:
            return None
    return Destination([])


def present_sources(engine: Engine, writes: Sequence[tuple[Operation, Destination]]) -> list[Json | None]:
    """The parts of each document that concern us: empty if it does not exist, None if it cannot be read."""
    docs = []
    for operation, place in writes:
        updated = place.fields if operation.action == "update" else []
        roots = [name for each in updated for name in source_names(each.field)]
        routing = operation.routing or place.routing
        named = {"_index": place.read_as, "_id": operation.id, "_source": [ROOT, *roots]}
        docs.append(named | ({"routing": routing} if routing else {}))
    try:
        found = engine.call("POST", "/_mget", {"docs": docs})["docs"] if docs else []
    except CbirError:
        return [None] * len(docs)
    return [
        None if "found" not in each else {ROOT: None} | each.get("_source", {}) if each["found"] else {}
        for each in found
    ]

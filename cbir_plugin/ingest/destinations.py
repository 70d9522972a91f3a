"""Where a write will land, and what is there now. Every call is made with the writer's own credentials."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from cbir_plugin.engine.catalog import Enabled, fields_by_index
from cbir_plugin.engine.connection import Engine, path
from cbir_plugin.errors import CbirError, EngineError
from cbir_plugin.ingest.operations import Operation
from cbir_plugin.json_text import Json, load
from cbir_plugin.settings import MEGABYTE
from cbir_plugin.storage.references import source_names
from cbir_plugin.storage.values import ROOT

_FIRST_READ = 32
_BYTES_A_READ = 8 * MEGABYTE

_log = logging.getLogger("cbir")


class Destination(NamedTuple):
    """The enabled fields of the index that takes a target's writes, and how to read from it.

    ``indices`` are all those behind the target.
    """

    fields: list[Enabled]
    indices: Sequence[str] = ()
    read_as: str = ""
    routing: str | None = None


def destination(engine: Engine, target: str) -> Destination | None:
    """None if the caller cannot find that out, as when it may write but not read."""
    if not target or target == "_all" or set(target) & set("*,"):
        return Destination([])  # The engine refuses to write to these.
    try:
        indices = fields_by_index(engine, target)
        names = list(indices)
        if not any(indices.values()):
            return Destination([], names)
        if backing := [name for name in indices if name.startswith(f".ds-{target}-")]:
            return Destination(indices[max(backing)], names, max(backing))
        if len(indices) == 1:
            return Destination(indices[names[0]], names, target)
        for name, found in engine.call("GET", path(target, "_alias", target)).items():
            if (alias := found["aliases"].get(target, {})).get("is_write_index"):
                return Destination(indices.get(name, []), names, name, alias.get("index_routing"))
    except CbirError as error:
        if not isinstance(error, EngineError) or error.status != 404:
            _log.warning("a write to %s is not described: its mapping cannot be read (%s)", target, error)
            return None
    return Destination([])


def present_sources(
    engine: Engine, writes: Sequence[tuple[Operation, Destination]], most_bytes: int
) -> list[Json | None]:
    """The parts of each document that concern us: empty if it does not exist, None if it was not read.

    Reading stops once about ``most_bytes`` have come, since a document may hold megabytes of descriptors.
    """
    sources: list[Json | None] = [None] * len(writes)
    by_index = defaultdict(list)
    for at, (_, place) in enumerate(writes):
        by_index[place.read_as].append(at)
    for name, waiting in by_index.items():
        count = _FIRST_READ
        while waiting and most_bytes > 0:
            batch, waiting = waiting[:count], waiting[count:]
            try:
                data = engine.call_raw(
                    "POST", path(name, "_mget"), {"docs": [_wanted(*writes[at]) for at in batch]}
                )
                found = load(data)["docs"]
            except (CbirError, ValueError) as error:
                _log.warning("updates to %s stay pending: its documents cannot be read (%s)", name, error)
                break
            for at, each in zip(batch, found, strict=True):
                if "found" in each:
                    sources[at] = {ROOT: None} | each.get("_source", {}) if each["found"] else {}
            most_bytes -= len(data)
            count = max(1, min(8 * count, _BYTES_A_READ * len(batch) // len(data)))
    return sources


def _wanted(operation: Operation, place: Destination) -> Json:
    updated = place.fields if operation.action == "update" else []
    roots = [name for each in updated for name in source_names(each.field)]
    routing = operation.routing or place.routing
    return {"_id": operation.id, "_source": [ROOT, *roots]} | ({"routing": routing} if routing else {})

"""Which indices stand behind the name that a search gives, and which of their fields are enabled."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from cbir_plugin.engine.catalog import Enabled, fields_by_index
from cbir_plugin.engine.connection import Engine, engine_error, path, url_params
from cbir_plugin.engine.metadata import INDEX_OPTIONS
from cbir_plugin.engine.target import Target
from cbir_plugin.errors import EngineError
from cbir_plugin.json_text import Json

_MOST_INDICES = 10_000
_NAMES_IN_A_URL = 3000  # Bytes. The engine's limit on a request line is 4,096.
_REMOTE = re.compile(r"-?[^<:]+:")
_DLS_REFUSAL = "filter level DLS"


@dataclass(frozen=True)
class Scope:
    """``indices`` has every local index, with its enabled fields. ``remotes`` name other clusters."""

    indices: dict[str, list[Enabled]]
    remotes: tuple[str, ...] = ()

    @property
    def enabled(self) -> list[Enabled]:
        return sorted(entry for entries in self.indices.values() for entry in entries)

    @property
    def reachable(self) -> list[str]:
        """Names and patterns that cover every index that the search may meet."""
        return [*self.indices, *(f"{remote.partition(':')[0]}:*" for remote in self.remotes)]

    def without(self, fields: set[str]) -> list[str]:
        """What cannot be searched by picture in all of these fields."""
        lacking = (name for name, found in self.indices.items() if fields - {each.field for each in found})
        return sorted([*lacking, *self.remotes])


def local_part(name: str) -> str:
    """The name without the indices of other clusters, whose mappings cannot be read from here."""
    return ",".join(part for part in name.split(",") if not _REMOTE.match(part))


def index_options(options: Mapping[str, Any]) -> dict[str, str]:
    return url_params({name: options[name] for name in INDEX_OPTIONS if name in options})


def read_scope(engine: Engine, name: str, options: Mapping[str, Any]) -> Scope:
    """The scope of a name, alias or pattern, as it is now."""
    remotes = tuple(part for part in name.split(",") if _REMOTE.match(part))
    if remotes and not local_part(name):
        return Scope({}, remotes)
    return Scope(_read_fields(engine, local_part(name), index_options(options)), remotes)


def read_point_in_time(engine: Engine, pit: Json) -> Scope:
    """The scope of a point in time. One document of each shard tells which indices it holds."""
    body = {
        "size": 0,
        "terminate_after": 1,
        "aggs": {"in": {"terms": {"field": "_index", "size": _MOST_INDICES}}},
    }
    buckets = Target(engine, "", shared={"pit": pit}).search(body)["aggregations"]["in"]["buckets"]
    names = [bucket["key"] for bucket in buckets]
    indices: dict[str, list[Enabled]] = {}
    for some in _joined([name for name in names if not _REMOTE.match(name)]):
        indices |= _read_fields(engine, some, {})
    return Scope(indices, tuple(name for name in names if _REMOTE.match(name)))


def plain_alias_members(engine: Engine, name: str) -> str | None:
    """The indices behind an alias, if searching them is the same as searching it, and the caller may ask."""
    if not name or set(name) & set("*,:"):
        return None
    try:
        members = engine.call("GET", path(name, "_alias", name))
    except EngineError:
        return None
    aliases = [member["aliases"].get(name) for member in members.values()]
    if any(alias is None or "filter" in alias or "search_routing" in alias for alias in aliases):
        return None
    joined = list(_joined(sorted(members)))
    return joined[0] if len(joined) == 1 else None


def _read_fields(engine: Engine, name: str, params: dict[str, str]) -> dict[str, list[Enabled]]:
    try:
        return fields_by_index(engine, name, params)
    except EngineError as error:
        if _DLS_REFUSAL not in str(error):
            raise
        reason = (
            "a visual search reads field mappings, which the security plugin refuses to a role whose "
            "document-level security has a terms lookup; give the role a query without one"
        )
        raise engine_error(403, {"error": {"type": "security_exception", "reason": reason}}) from None


def _joined(names: list[str]) -> Iterator[str]:
    """The names, joined by commas, in pieces that fit a URL."""
    piece, length = [], 0
    for name in names:
        piece.append(name)
        if (length := length + len(path(name))) > _NAMES_IN_A_URL:
            yield ",".join(piece)
            piece, length = [], 0
    if piece:
        yield ",".join(piece)

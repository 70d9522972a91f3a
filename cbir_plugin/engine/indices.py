"""What a backfill must know about an index, and the indices that it refuses."""

from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, NamedTuple

from cbir_plugin.engine.connection import Engine, Json, engine_error, path
from cbir_plugin.engine.mapping import lineage, mapped, stored_fields
from cbir_plugin.engine.metadata import read_metadata
from cbir_plugin.engine.retry import PatientEngine
from cbir_plugin.engine.stored import PARTS, is_stored_key, stored_name
from cbir_plugin.errors import EngineError, IndexStateError, NotFoundError, UsageError

_NO_WRITES = (
    "index.blocks.write",
    "index.blocks.read_only",
    "index.blocks.read_only_allow_delete",
    "index.append_only.enabled",
)
_NUMERIC = {
    *("byte", "short", "integer", "long", "unsigned_long", "half_float", "float", "double", "scaled_float"),
    *("integer_range", "long_range", "float_range", "double_range", "rank_feature", "rank_features"),
    *("geo_point", "geo_shape", "xy_point", "xy_shape", "knn_vector"),
}


class Shard(NamedTuple):
    """A primary shard's sequence numbers: its ``newest``, and the one up to which every copy is ``whole``."""

    number: int
    whole: int
    newest: int
    history: str


@dataclass(frozen=True)
class Index:
    """A concrete index as it was when it was read. ``settings`` are flat."""

    name: str
    settings: dict[str, Any]
    mapping: Json

    @property
    def uuid(self) -> str:
        return self.settings["index.uuid"]

    @property
    def is_closed(self) -> bool:
        return self.settings.get("index.verified_before_close") == "true"

    @property
    def window(self) -> int:
        """The most hits that one search may ask for."""
        return int(self.settings.get("index.max_result_window", 10_000))

    @property
    def final_pipeline(self) -> str | None:
        name = self.settings.get("index.final_pipeline")
        return None if name == "_none" else name

    def shards(self, engine: PatientEngine) -> list[Shard]:
        """The shards as they are now, in order, waiting until each has a primary."""
        return engine.insist(lambda: self._shards(engine.once))

    def _shards(self, engine: Engine) -> list[Shard]:
        reply = engine.call("GET", path(self.name, "_stats", "docs"), params={"level": "shards"})
        shards = {
            int(number): Shard(
                int(number),
                copy["seq_no"]["global_checkpoint"],
                copy["seq_no"]["max_seq_no"],
                copy.get("commit", {}).get("user_data", {}).get("history_uuid", ""),
            )
            for number, copies in reply.get("indices", {}).get(self.name, {}).get("shards", {}).items()
            for copy in copies
            if copy["routing"]["primary"] and "seq_no" in copy
        }
        if len(shards) < int(self.settings["index.number_of_shards"]):
            raise engine_error(503, f"a shard of {self.name} has no primary")
        return sorted(shards.values())

    def indexes_spelling(self, name: str) -> bool:
        """Whether a number in this field is indexed as text, so that 19.90 and 19.9 differ."""
        entry = lineage(self.mapping, name)[-1]
        if entry.get("type", "object") in ("object", "nested"):
            return False
        return entry["type"] not in _NUMERIC or "fields" in entry or "copy_to" in entry

    def check_writable(self) -> None:
        """Raise IndexStateError if the index takes no writes, or would lose data to one."""
        if self.is_closed:
            raise IndexStateError(f"{self.name} is closed; open it, or name the other indices")
        source = self.mapping.get("_source", {})
        if source.get("enabled") is False or source.get("includes") or source.get("excludes"):
            raise IndexStateError(
                f"{self.name} does not keep its whole _source (it is off, or has includes or excludes), so "
                "any write would erase the fields that are left out; use an index that keeps it"
            )
        if self.settings.get("index.derived_source.enabled") == "true":
            raise IndexStateError(f"{self.name} derives its _source, so a write could not put it back whole")
        for name in _NO_WRITES:
            if self.settings.get(name) == "true":
                raise IndexStateError(f"{self.name} takes no writes, because {name} is set")

    def check_field(self, engine: PatientEngine, field: str) -> None:
        """Raise unless the field can hold references, and the place for our values is free."""
        if not all(field.split(".")) or set(field) & set("*,") or is_stored_key(field):
            raise UsageError(f"{field!r} is not the name of one field of a document")
        for part in PARTS:
            entry = mapped(self.mapping, stored_name(field, part))
            if entry and not (entry.get("type") == "long" or entry.get("doc_values")):
                raise IndexStateError(
                    f"{self.name} maps {stored_name(field, part)} as {entry.get('type')}, because documents "
                    "were copied in before it was enabled; make the index again, and enable it while empty"
                )
        entry, parents = mapped(self.mapping, field), lineage(self.mapping, field)
        if children := entry.get("properties"):
            names = ", ".join(f"{field}.{child}" for child in children)
            raise IndexStateError(f"{field} is an object in {self.name}; name one of {names}")
        if entry.get("type") == "alias":
            raise IndexStateError(f"{field} is an alias in {self.name}; name {entry['path']}")
        unmapped_is_usual = parents[-1].get("type") == "flat_object" or any(
            parent.get("enabled") is False or str(parent.get("dynamic")).lower().startswith("false")
            for parent in parents
        )
        if entry or unmapped_is_usual or field in stored_fields(self.mapping):
            return
        if any(shard.newest >= 0 for shard in self.shards(engine)):
            near = get_close_matches(field, _leaves(self.mapping), cutoff=0.4)
            hint = f"did you mean {' or '.join(near)}?" if near else "name the field that holds the pictures"
            raise IndexStateError(f"{self.name} has no field {field}; {hint}")


def _leaves(entry: Json, prefix: str = "") -> list[str]:
    return [
        leaf
        for name, child in entry.get("properties", {}).items()
        if not is_stored_key(prefix + name)
        for leaf in _leaves(child, f"{prefix}{name}.") or [prefix + name]
    ]


def read_indices(engine: Engine, target: str) -> list[Index]:
    """The indices behind a name, alias, pattern or data stream. Raises NotFoundError if there is none."""
    if not target.strip():
        raise UsageError("the name of the index is empty")
    try:
        settings = read_metadata(engine, target, "_settings", params={"flat_settings": "true"})
        mappings = read_metadata(engine, target, "_mapping")
    except EngineError as error:
        if error.status != 404:
            raise
        settings = mappings = {}
    names = sorted(settings.keys() & mappings.keys())
    if not names:
        raise NotFoundError(f"there is no index {target}")
    return [Index(name, settings[name]["settings"], mappings[name]["mappings"]) for name in names]


def check_same(engine: Engine, index: Index) -> Index:
    """The index with its present settings. Raises IndexStateError if it has gone: a write would remake it."""
    try:
        reply = read_metadata(engine, index.name, "_settings", params={"flat_settings": "true"})
    except EngineError as error:
        if error.status != 404:
            raise
        reply = {}
    settings = reply.get(index.name, {}).get("settings", {})
    if settings.get("index.uuid") != index.uuid:
        raise IndexStateError(f"{index.name} was deleted or replaced during the run")
    return Index(index.name, settings, index.mapping)

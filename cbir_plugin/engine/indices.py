"""What a backfill must know about an index, and the indices that it refuses."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from cbir_plugin.engine.connection import Engine, engine_error, path
from cbir_plugin.engine.metadata import read_metadata
from cbir_plugin.engine.retry import PatientEngine
from cbir_plugin.errors import IndexStateError, NotFoundError, UsageError, ignoring
from cbir_plugin.json_text import Json
from cbir_plugin.storage.mapping import lineage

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
    """A shard's sequence numbers: its ``newest``, and the one up to which every replica is ``whole``."""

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
                replica["seq_no"]["global_checkpoint"],
                replica["seq_no"]["max_seq_no"],
                replica.get("commit", {}).get("user_data", {}).get("history_uuid", ""),
            )
            for number, replicas in reply.get("indices", {}).get(self.name, {}).get("shards", {}).items()
            for replica in replicas
            if replica["routing"]["primary"] and "seq_no" in replica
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


def read_indices(engine: Engine, target: str) -> list[Index]:
    """The indices behind a name, alias, pattern or data stream. Raises NotFoundError if there is none."""
    if not target.strip():
        raise UsageError("the name of the index is empty")
    with ignoring(404):
        settings = read_metadata(engine, target, "_settings", params={"flat_settings": "true"})
        mappings = read_metadata(engine, target, "_mapping")
        if names := sorted(settings.keys() & mappings.keys()):
            return [Index(name, settings[name]["settings"], mappings[name]["mappings"]) for name in names]
    raise NotFoundError(f"there is no index {target}")


def check_same(engine: Engine, index: Index) -> Index:
    """The index with its present settings. Raises IndexStateError if it has gone: a write would remake it."""
    with ignoring(404):
        reply = read_metadata(engine, index.name, "_settings", params={"flat_settings": "true"})
        settings = reply.get(index.name, {}).get("settings", {})
        if settings.get("index.uuid") == index.uuid:
            return Index(index.name, settings, index.mapping)
    raise IndexStateError(f"{index.name} was deleted or replaced during the run")

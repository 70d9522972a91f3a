"""What we remember about one field of one index: how far each pass has come, and what it has saved."""

from collections.abc import Iterable

from cbir_plugin.engine.catalog import CATALOG_INDEX, create_catalog
from cbir_plugin.engine.connection import Engine, Json, path
from cbir_plugin.engine.indices import Index
from cbir_plugin.engine.stored import reference_digest
from cbir_plugin.errors import EngineError

WHOLE = "whole"
"""The name of the checkpoint that vouches for all documents."""


class Ledger:
    """One document of the catalogue. Losing it costs a scan, and nothing else."""

    def __init__(self, engine: Engine, index: Index, field: str) -> None:
        self._engine = engine
        self.name = f"ledger-{index.uuid}-{reference_digest(field):x}"

    def checkpoint(self, name: str, goal: str) -> list[int] | None:
        """For each shard, the sequence number up to which every document has met this goal."""
        saved = self._read().get("checkpoints", {}).get(name)
        return saved["shards"] if saved and saved["goal"] == goal else None

    def save_checkpoint(self, name: str, goal: str, shards: list[int] | None) -> None:
        self._merge({"checkpoints": {name: shards and {"goal": goal, "shards": shards}}})

    def saved(self) -> set[str]:
        """The catalogue's documents that this field has ever used."""
        return set(self._read().get("saved", {}))

    def note_saved(self, names: Iterable[str]) -> None:
        self._merge({"saved": dict.fromkeys(names, True)})

    def _read(self) -> Json:
        try:
            return self._engine.call("GET", path(CATALOG_INDEX, "_doc", self.name))["_source"]
        except EngineError as error:
            if error.status != 404:
                raise
        return {}

    def _merge(self, change: Json) -> None:
        create_catalog(self._engine)
        body = {"doc": change, "doc_as_upsert": True}
        self._engine.call(
            "POST", path(CATALOG_INDEX, "_update", self.name), body, {"retry_on_conflict": "50"}
        )

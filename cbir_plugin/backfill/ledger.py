"""What we remember about one field of one index: how far each pass has come, and what it has saved."""

from collections.abc import Iterable

from cbir_plugin.engine.catalog import CATALOG_INDEX, checked_name, create_catalog
from cbir_plugin.engine.connection import Engine, path
from cbir_plugin.engine.indices import Index
from cbir_plugin.engine.retry import PatientEngine
from cbir_plugin.engine.scan import scroll
from cbir_plugin.errors import ignoring
from cbir_plugin.json_text import Json
from cbir_plugin.storage.references import reference_digest

WHOLE = "whole"
"""The name of the checkpoint that covers all documents."""
REBASE = "rebase"
"""The name of the checkpoint of the pass that reads pictures under a new base."""


class Ledger:
    """One document of the catalogue. Losing it costs a scan, and nothing else."""

    def __init__(self, engine: Engine, index: Index, field: str) -> None:
        self._engine = engine
        self._index_name = index.name
        self._checked_name = checked_name(index.name, field)
        self._checked: int | None = None
        self.name = f"ledger-{index.uuid}-{reference_digest(field):x}"

    def checkpoint(self, name: str, goal: str) -> list[int] | None:
        """For each shard, the sequence number up to which every document has met this goal."""
        saved = self._read().get("checkpoints", {}).get(name)
        return saved["shards"] if saved and saved["goal"] == goal else None

    def save_checkpoint(self, name: str, goal: str, shards: list[int] | None) -> None:
        self._merge({"checkpoints": {name: shards and {"goal": goal, "shards": shards}}})

    def save_checked(self, seq_no: int) -> None:
        """Tell searches that no document up to this sequence number, on any shard, is stale."""
        if self._checked is None:
            self.note_saved([self._checked_name])
        if seq_no != self._checked:
            self._update(self._checked_name, {"seq_no": seq_no})
        self._checked = seq_no

    def owes_refetch(self) -> bool:
        """Whether the base has changed, and the pictures under the new one have not all been read yet."""
        return bool(self._read().get("owes_refetch"))

    def note_refetch(self, *, owed: bool) -> None:
        self._merge({"owes_refetch": owed, "checkpoints": {REBASE: None}})

    def saved(self) -> set[str]:
        """The catalogue's documents that this field has ever used."""
        return set(self._read().get("saved", {}))

    def note_saved(self, names: Iterable[str]) -> None:
        self._merge({"saved": dict.fromkeys(names, True)})

    def _read(self) -> Json:
        with ignoring(404):
            return self._engine.call("GET", path(CATALOG_INDEX, "_doc", self.name))["_source"]
        return {}

    def _merge(self, change: Json) -> None:
        create_catalog(self._engine)
        self._update(self.name, change | {"index": self._index_name})

    def _update(self, name: str, change: Json) -> None:
        body = {"doc": change, "doc_as_upsert": True}
        self._engine.call("POST", path(CATALOG_INDEX, "_update", name), body, {"retry_on_conflict": "50"})


def read_ledgers(engine: PatientEngine) -> dict[str, Json]:
    """Every ledger by name, with its ``saved`` documents and, unless 0.1.0 wrote it last, its ``index``."""
    engine.call("POST", path(CATALOG_INDEX, "_refresh"))
    body = {"size": 500, "_source": ["index", "saved"]}
    hits = engine.insist(lambda: [hit for page in scroll(engine.once, CATALOG_INDEX, body) for hit in page])
    return {hit["_id"]: hit["_source"] for hit in hits if hit["_id"].startswith("ledger-")}

"""How much of an index is described, and what to do about the rest."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace

from cbir_plugin.admin.live_field import LiveField, live_fields
from cbir_plugin.engine.catalog import fields_by_index
from cbir_plugin.engine.connection import Client, Json, as_engine
from cbir_plugin.engine.ledger import WHOLE
from cbir_plugin.engine.retry import PatientEngine
from cbir_plugin.engine.scan import Document, ShardScan, refresh
from cbir_plugin.engine.stored import failure_key, field_references, stored_name, stored_value
from cbir_plugin.errors import Cause, UsageError
from cbir_plugin.ingest.state import State, Stored
from cbir_plugin.settings import Settings
from cbir_plugin.sketch import SketchModel

_DEFAULTS = Settings()
MAX_FAILED = "1%"
_PAGE = 5000
_EXAMPLES = 10
_WORTH_A_MODEL = 200
_OUTGROWN = 3


@dataclass
class Counts:
    """Documents by state. The ``corrupt`` are among the stale, the ``partly_failed`` among the described."""

    described: int = 0
    pending: int = 0
    stale: int = 0
    failed: int = 0
    without_picture: int = 0
    partly_failed: int = 0
    corrupt: int = 0
    pictures: int = 0
    bytes: int = 0
    causes: Counter[str] = field(default_factory=Counter)

    @property
    def documents(self) -> int:
        return sum(getattr(self, state) for state in State)

    def __add__(self, other: Counts) -> Counts:
        return Counts(*(getattr(self, each.name) + getattr(other, each.name) for each in fields(self)))

    def to_json(self) -> Json:
        return {"documents": self.documents, **vars(self)}


@dataclass
class FieldStatus:
    """One enabled field of one index. ``examples`` are ids of documents with a failed picture."""

    index: str
    field: str
    base: str | None
    descriptors: Sequence[str]
    model: Json | None
    counts: Counts
    examples: list[str]
    obstacles: list[str]
    advice: list[str]


@dataclass
class Status:
    """The enabled fields behind one name, and the indices behind it that have none."""

    index: str
    fields: list[FieldStatus]
    not_enabled: list[str]
    max_failed: str = MAX_FAILED

    @property
    def counts(self) -> Counts:
        """The sums over the fields."""
        return sum((each.counts for each in self.fields), Counts())

    @property
    def obstacles(self) -> list[str]:
        """Why the index is not ready to take traffic; empty if it is."""
        found = [f"{name} is not enabled; run `cbir enable`" for name in self.not_enabled]
        found += [obstacle for each in self.fields for obstacle in each.obstacles]
        found += [
            f"{each.field} of {each.index}: {each.counts.failed:,} documents failed, above all as "
            f"{each.counts.causes.most_common(1)[0][0]}, and {self.max_failed} may (--max-failed)"
            for each in self.fields
            if each.counts.failed > _allowed(self.max_failed, each.counts)
        ]
        return found or ([] if self.counts.described else ["no document is described"])

    @property
    def advice(self) -> list[str]:
        return self.obstacles + [line for each in self.fields for line in each.advice]

    def to_json(self) -> Json:
        details = [
            {
                name: value
                for name, value in asdict(each).items()
                if name not in ("counts", "obstacles", "advice")
            }
            | each.counts.to_json()
            for each in self.fields
        ]
        verdict = {"ready": not self.obstacles, "advice": self.advice}
        return (
            {"index": self.index, **self.counts.to_json(), "model": self.fields[0].model}
            | verdict
            | {"fields": details}
        )


def status(
    client: Client,
    index: str,
    *,
    field: str | None = None,
    max_failed: str | int = MAX_FAILED,
    settings: Settings = _DEFAULTS,
) -> Status:
    """Count an index's documents by state. It reads only those written since the last backfill.

    The index is ready with at most ``max_failed`` failed documents: a count, or a share such as ``"1%"``.
    """
    _allowed(str(max_failed), Counts())
    engine = PatientEngine(as_engine(client), settings)
    return replace(status_of(index, live_fields(engine, index, field)), max_failed=str(max_failed))


def _allowed(max_failed: str, counts: Counts) -> float:
    """How many documents may fail. A share is one of the documents that have a picture."""
    if not re.fullmatch(r"\d+|\d*\.?\d+%", max_failed):
        raise UsageError(f"--max-failed is a count or a share, such as 20 or 0.5%, not {max_failed!r}")
    if max_failed.endswith("%"):
        return float(max_failed[:-1]) * (counts.documents - counts.without_picture) / 100
    return int(max_failed)


def status_of(target: str, lives: Sequence[LiveField]) -> Status:
    not_enabled = [name for name, found in fields_by_index(lives[0].engine, target).items() if not found]
    return Status(target, [_field_status(live) for live in lives], sorted(not_enabled))


def _field_status(live: LiveField) -> FieldStatus:
    counts = Counts()
    examples: list[str] = []
    shards = live.index.shards(live.engine)
    checkpoint = live.checkpoint(WHOLE, shards)
    if checkpoint != [shard.newest for shard in shards]:
        refresh(live.engine, live.index, if_allowed=True)
    scan = ShardScan(live.engine, live.index, _PAGE)
    for shard, done in zip(shards, checkpoint, strict=True):
        if done >= 0:
            counts += _settled(live, scan, shard.number, done, examples)
        while done < shard.newest:
            documents, done = scan.page(shard.number, done, shard.newest)
            for document in documents:
                _count(live, document, counts, examples)
    counts.bytes = counts.pictures * live.picture_bytes
    model = None
    if live.settings.models:
        builtin = live.model.id == SketchModel.builtin().id
        model = {"id": live.model.id, "builtin": builtin, "cells": len(live.model.cell_shares)}
    settings = live.settings
    notes = examples[:_EXAMPLES], _obstacles(live, counts), _advice(live, counts)
    return FieldStatus(
        live.index.name, live.field, settings.base, settings.descriptors, model, counts, *notes
    )


def _settled(live: LiveField, scan: ShardScan, shard: int, last: int, examples: list[str]) -> Counts:
    """Below a checkpoint no document is pending or stale, so the engine can count them itself."""
    failing = {
        "described": {"filter": live.has("model")},
        "causes": {"terms": {"field": stored_name(live.field, "failure"), "size": len(Cause)}},
        "examples": {"top_hits": {"size": 3, "_source": False}},
    }
    aggregations = {
        "described": {"filter": live.has("model")},
        "pictures": {"value_count": {"field": stored_name(live.field, "cell")}},
        "failing": {"filter": live.has("failure"), "aggs": failing},
    }
    reply = scan.search(shard, -1, last, {"size": 0, "track_total_hits": True, "aggs": aggregations})
    found = reply["aggregations"]
    counts = Counts(described=found["described"]["doc_count"], pictures=found["pictures"]["value"])
    counts.partly_failed = found["failing"]["described"]["doc_count"]
    counts.failed = found["failing"]["doc_count"] - counts.partly_failed
    counts.without_picture = reply["hits"]["total"]["value"] - counts.described - counts.failed
    for bucket in found["failing"]["causes"]["buckets"]:
        counts.causes[Cause(failure_key(bucket["key"])).label] = bucket["doc_count"]
    examples += [hit["_id"] for hit in found["failing"]["examples"]["hits"]["hits"]]
    return counts


def _count(live: LiveField, document: Document, counts: Counts, examples: list[str]) -> None:
    stored = Stored.of(stored_value(document.source, live.field))
    state = stored.state(field_references(document.source, live.field), live.settings)
    setattr(counts, state, getattr(counts, state) + 1)
    counts.corrupt += stored.corrupt
    counts.pictures += len(stored.pictures)
    if stored.causes and state in (State.DESCRIBED, State.FAILED):
        counts.partly_failed += state == State.DESCRIBED
        counts.causes.update(cause.label for cause in stored.causes)
        if len(examples) < _EXAMPLES:
            examples.append(document.id)


def _obstacles(live: LiveField, counts: Counts) -> list[str]:
    name = live.index.name
    found = list(live.faults)
    if counts.pending or counts.stale:
        corrupt = f" ({counts.corrupt} corrupt)" if counts.corrupt else ""
        found.append(
            f"{live}: {counts.pending} pending and {counts.stale} stale{corrupt}; run `cbir sync {name}`"
        )
    if live.ledger.owes_refetch():
        found.append(
            f"{live}: its base has changed, and not every picture was read again; run `cbir sync {name}`"
        )
    return found


def _advice(live: LiveField, counts: Counts) -> list[str]:
    name = live.index.name
    found = []
    if counts.causes[Cause.NOT_ALLOWED.label]:
        found.append(f"{live}: some pictures are outside --allow; give it to `cbir serve` and `cbir sync`")
    if counts.causes:
        found.append(f"{live}: once the causes are mended, run `cbir sync {name} --retry-failed`")
    if len(live.settings.models) > 1 or live.settings.upcoming:
        found.append(f"{live}: a reindex is under way; if it has stopped, `cbir sync {name}` finishes it")
    elif counts.described >= _WORTH_A_MODEL and _is_outgrown(live.model, counts.described):
        found.append(f"{live}: the index has outgrown its model; run `cbir reindex {name} --retrain`")
    return found


def _is_outgrown(model: SketchModel, described: int) -> bool:
    return model.id == SketchModel.builtin().id or described > _OUTGROWN * model.population

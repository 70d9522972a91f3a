"""How much of an index is described, and what to do about the rest."""

from collections.abc import Sequence
from dataclasses import replace

from cbir_plugin.backfill.index_field import IndexField, index_fields
from cbir_plugin.backfill.ledger import WHOLE
from cbir_plugin.backfill.shard_scan import Document, ShardScan
from cbir_plugin.backfill.status import MAX_FAILED, Counts, FieldStatus, Status, allowed_failures
from cbir_plugin.engine.catalog import fields_by_index
from cbir_plugin.engine.connection import Client, as_engine
from cbir_plugin.engine.retry import PatientEngine
from cbir_plugin.engine.scan import refresh
from cbir_plugin.errors import Cause
from cbir_plugin.settings import DEFAULT_SETTINGS, Settings
from cbir_plugin.sketch.model import SketchModel
from cbir_plugin.storage.references import field_references
from cbir_plugin.storage.state import State, Stored
from cbir_plugin.storage.values import failure_key, stored_name, stored_value

_PAGE = 5000
_EXAMPLES = 10
_WORTH_A_MODEL = 200
_OUTGROWN = 3


def status(
    client: Client,
    index: str,
    *,
    field: str | None = None,
    max_failed: str | int = MAX_FAILED,
    settings: Settings = DEFAULT_SETTINGS,
) -> Status:
    """Count an index's documents by state. It reads only those written since the last backfill.

    The index is ready with at most ``max_failed`` failed documents: a count, or a share such as ``"1%"``.
    """
    allowed_failures(str(max_failed), Counts())
    engine = PatientEngine(as_engine(client), settings)
    return replace(status_of(index, index_fields(engine, index, field)), max_failed=str(max_failed))


def status_of(target: str, lives: Sequence[IndexField]) -> Status:
    not_enabled = [name for name, found in fields_by_index(lives[0].engine, target).items() if not found]
    return Status(target, [_field_status(live) for live in lives], sorted(not_enabled))


def _field_status(live: IndexField) -> FieldStatus:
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
    if live.configuration.models:
        builtin = live.model.id == SketchModel.builtin().id
        model = {"id": live.model.id, "builtin": builtin, "cells": len(live.model.cell_shares)}
    configuration = live.configuration
    notes = examples[:_EXAMPLES], _obstacles(live, counts), _advice(live, counts)
    return FieldStatus(
        live.index.name,
        live.field,
        configuration.base,
        configuration.descriptors,
        configuration.encoder,
        model,
        counts,
        *notes,
    )


def _settled(live: IndexField, scan: ShardScan, shard: int, last: int, examples: list[str]) -> Counts:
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


def _count(live: IndexField, document: Document, counts: Counts, examples: list[str]) -> None:
    stored = Stored.of(stored_value(document.source, live.field))
    state = stored.state(field_references(document.source, live.field), live.configuration)
    setattr(counts, state, getattr(counts, state) + 1)
    counts.corrupt += stored.corrupt
    counts.pictures += len(stored.pictures)
    if stored.causes and state in (State.DESCRIBED, State.FAILED):
        counts.partly_failed += state == State.DESCRIBED
        counts.causes.update(cause.label for cause in stored.causes)
        if len(examples) < _EXAMPLES:
            examples.append(document.id)


def _obstacles(live: IndexField, counts: Counts) -> list[str]:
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


def _advice(live: IndexField, counts: Counts) -> list[str]:
    name = live.index.name
    found = []
    if counts.causes[Cause.NOT_ALLOWED.label]:
        found.append(f"{live}: some pictures are outside --allow; give it to `cbir serve` and `cbir sync`")
    if counts.causes:
        found.append(f"{live}: once the causes are mended, run `cbir sync {name} --retry-failed`")
    if len(live.configuration.models) > 1 or live.configuration.upcoming:
        found.append(f"{live}: a reindex is under way; if it has stopped, `cbir sync {name}` finishes it")
    elif counts.described >= _WORTH_A_MODEL and _is_outgrown(live, counts.described):
        found.append(f"{live}: the index has outgrown its model; run `cbir reindex {name} --retrain`")
    return found


def _is_outgrown(live: IndexField, described: int) -> bool:
    model = live.model
    lacks_vectors = bool(live.configuration.needed_encoder) and not model.encoder_key
    return lacks_vectors or model.id == SketchModel.builtin().id or described > _OUTGROWN * model.population

"""What a backfill does with one page of documents: plan, read the pictures, write."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cbir_plugin.backfill.cursor import Cursor
from cbir_plugin.backfill.host_check import HostCheck
from cbir_plugin.backfill.index_field import IndexField
from cbir_plugin.backfill.report import Report
from cbir_plugin.backfill.safe_write import Change, SafeWriter
from cbir_plugin.backfill.shard_scan import Document, Slice, read_now
from cbir_plugin.errors import PictureError
from cbir_plugin.ingest.donors import borrow
from cbir_plugin.ingest.draft import PASSING_CAUSES, FieldDraft, stored_values
from cbir_plugin.ingest.processor import Processor, Session, Started
from cbir_plugin.json_text import Json
from cbir_plugin.neural.encoder import Encoder
from cbir_plugin.sources.references import is_relative
from cbir_plugin.storage.encoder import Checkpoint
from cbir_plugin.storage.mapping import stored_fields
from cbir_plugin.storage.references import field_references
from cbir_plugin.storage.state import Stored
from cbir_plugin.storage.values import ROOT, is_ours, is_stored_key, stored_value, users_key

_ATTEMPTS = 4


@dataclass(frozen=True)
class Pass:
    """Which documents a pass selects, and what it does beyond describing the pending and stale ones.

    A pass with a ``checkpoint`` name saves its position under it, and resumes from there. ``retry`` reads
    failed pictures again; ``second_chance`` does so only where the cause may have been the proxy's own.
    ``refetch`` reads every picture again. ``rebase`` forgets those whose references start from the base.
    """

    step: str
    checkpoint: str | None = None
    only: Json | None = None
    part: Slice | None = None
    retry: bool = False
    second_chance: bool = False
    recode: bool = False
    refetch: bool = False
    rebase: bool = False
    remove: bool = False


class Item(NamedTuple):
    document: Document
    draft: FieldDraft


class Batch(NamedTuple):
    items: list[Item]
    started: list[Started]


class Batches:
    """Takes pages through their steps for one field, and counts what happens in a report."""

    def __init__(self, live: IndexField, processor: Processor, writer: SafeWriter, host: HostCheck) -> None:
        self._live, self._processor, self._writer, self._host = live, processor, writer, host
        self._fields = {live.field, *stored_fields(live.index.mapping)}
        self._not_before = 0.0
        self._loaded: Checkpoint | None = None
        self._refused: set[tuple[str, int]] = set()

    def start(
        self, documents: Sequence[Document], job: Pass, session: Session, cursor: Cursor, report: Report
    ) -> Batch:
        """Pick the documents that need work, and begin to read their pictures."""
        live, items = self._live, []
        for document in documents:
            if (document.id, document.seq_no) in self._refused:
                cursor.leave(document.seq_no)
            elif item := self._plan(document, job):
                items.append(item)
        drafts = [item.draft for item in items]
        if live.configuration.donor and not job.refetch:
            report.pictures_borrowed += _missing(drafts)
            borrow(live.engine, live.configuration.donor, live.field, drafts)
            report.pictures_borrowed -= _missing(drafts)
        self._host.before_reading(drafts)
        if report.dry_run or not items:
            return Batch(items, [])
        self._writer.prepare()
        encoder = live.configuration.needed_encoder
        if encoder and encoder != self._loaded and _missing(drafts):
            Encoder(encoder, self._processor.settings).load()
            self._loaded = encoder
        self._throttle(len(items))
        return Batch(items, session.start(drafts, live.configuration))

    def finish(self, batch: Batch, job: Pass, cursor: Cursor, report: Report) -> None:
        """Write a batch whose pictures have been read. A document that has changed is planned again."""
        items = batch.items
        self._host.after_reading([draft for _, draft in items])
        report.pictures_read += (
            _missing([draft for _, draft in items]) if report.dry_run else len(batch.started)
        )
        for item in items:
            errors = self._foreseen(item.draft) if report.dry_run else item.draft.errors
            report.note_failures(self._named(item), errors)
        for _ in range(_ATTEMPTS):
            if beaten := self._write(items, job, cursor, report):
                items = self._plan_again(beaten, job, report)
            if not beaten or not items:
                break

    def _plan(self, document: Document, job: Pass) -> Item | None:
        live = self._live
        stored = Stored.of(stored_value(document.source, live.field))
        references = {} if job.remove else field_references(document.source, live.field)
        retry = job.retry or (job.second_chance and not stored.causes.isdisjoint(PASSING_CAUSES))
        draft = FieldDraft(
            references, stored, live.configuration, retry=retry or job.rebase, refetch=job.refetch
        )
        if job.rebase:
            draft.forget(at for at, reference in references.items() if is_relative(reference))
        if not references:
            untidy = job.remove and _with_value(document, live.field, {}) != _ours(document)
            return (
                Item(document, draft) if (stored.value or untidy) and not self._in_the_way(document) else None
            )
        current = stored.answers(references) and (not stored.pictures or stored.is_encoded_by(live.model.id))
        return Item(document, draft) if draft.missing or job.recode or not current else None

    def _write(
        self, items: Sequence[Item], job: Pass, cursor: Cursor, report: Report
    ) -> list[tuple[Item, Json]]:
        """Write what differs from what is stored, and give back the items that another writer beat."""
        values = stored_values([draft for _, draft in items], self._live.model)
        chosen = [
            (item, value)
            for item, value in zip(items, values, strict=True)
            if value != item.draft.stored.value or job.remove or item.draft.missing
        ]
        changes = [
            Change(
                item.document,
                _with_value(item.document, self._live.field, value),
                self._in_the_way(item.document),
            )
            for item, value in chosen
        ]
        beaten = []
        for (item, value), outcome in zip(
            chosen, self._writer.write(changes, dry_run=report.dry_run), strict=True
        ):
            if outcome.seq_no is not None:
                cursor.wrote(outcome.seq_no)
                self._note_written(item.draft, report)
            elif outcome.refusal:
                cursor.leave(item.document.seq_no)
                self._refused.add((item.document.id, item.document.seq_no))
                report.note_refusal(self._named(item), outcome.refusal)
            else:
                beaten.append((item, value))
        return beaten

    def _in_the_way(self, document: Document) -> str | None:
        """A key of the user's that a write would replace. Members that stand beside our values are kept."""
        source = document.source
        value = stored_value(source, self._live.field)
        if value and is_ours(ROOT, {self._live.field: value}):
            source = {key: value for key, value in source.items() if key != ROOT}
        return users_key(source, self._fields)

    def _foreseen(self, draft: FieldDraft) -> dict[int, PictureError]:
        """For a dry run: the pictures that would fail because of where they are."""
        errors = {}
        for at, reference in draft.missing.items():
            try:
                self._processor.reader.check(reference, base=self._live.configuration.base)
            except PictureError as error:
                errors[at] = error
        return errors

    def _plan_again(self, beaten: Sequence[tuple[Item, Json]], job: Pass, report: Report) -> list[Item]:
        """The present versions, where no other picture must be read. The rest come later in the scan."""
        live, items = self._live, []
        present = read_now(live.engine, live.index, [item.document for item, _ in beaten])
        for ((_, earlier), value), document in zip(beaten, present, strict=True):
            if document and stored_value(document.source, live.field) == value:
                self._note_written(earlier, report)  # Our own write, whose reply was lost.
                continue
            report.conflicts += 1
            if document and (item := self._plan(document, job)):
                item.draft.follow(earlier)
                items += [] if item.draft.missing else [item]
        return items

    def _throttle(self, documents: int) -> None:
        if rate := self._processor.settings.rate:
            now = time.monotonic()
            time.sleep(max(0, self._not_before - now))
            self._not_before = max(self._not_before, now) + documents / rate

    def _note_written(self, draft: FieldDraft, report: Report) -> None:
        report.written += 1
        pictures = len(draft.blobs.keys() | draft.missing.keys()) - len(draft.stored.pictures)
        report.bytes_added += pictures * self._live.picture_bytes

    def _named(self, item: Item) -> Json:
        return {"_index": self._live.index.name, "_id": item.document.id}


def _missing(drafts: Sequence[FieldDraft]) -> int:
    return sum(len(draft.missing) for draft in drafts)


def _ours(document: Document) -> Json | None:
    """All that the document holds under our name; None if that is not one object with something in it."""
    keys = [key for key in document.source if is_stored_key(key)]
    if not keys:
        return {}
    held = document.source.get(ROOT)
    return held if keys == [ROOT] and held and isinstance(held, dict) else None


def _with_value(document: Document, field: str, value: Json) -> Json:
    """The document's ``_cbir`` with this field's value replaced, and other fields' kept."""
    held = document.source.get(ROOT)
    others = {name: each for name, each in held.items() if each is not None} if isinstance(held, dict) else {}
    others.pop(field, None)
    return others | ({field: value} if value else {})

"""What a backfill does with one page of documents: plan, read the pictures, write."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cbir_plugin.admin.cursor import Cursor
from cbir_plugin.admin.host_check import check_host, trouble
from cbir_plugin.admin.live_field import LiveField
from cbir_plugin.admin.report import LISTED, Report
from cbir_plugin.engine.catalog import FieldSettings
from cbir_plugin.engine.connection import Json
from cbir_plugin.engine.mapping import stored_fields
from cbir_plugin.engine.safe_write import Change, Outcome, SafeWriter
from cbir_plugin.engine.scan import Document, Slice, read_now
from cbir_plugin.engine.stored import ROOT, field_references, is_ours, is_stored_key, stored_value, users_key
from cbir_plugin.errors import Cause, IndexStateError, PictureError
from cbir_plugin.images import is_inline, is_relative
from cbir_plugin.ingest.donors import borrow
from cbir_plugin.ingest.processor import Processor, Session, Started
from cbir_plugin.ingest.state import Stored
from cbir_plugin.ingest.work import PASSING_CAUSES, Work, stored_values

_ATTEMPTS = 4
_MOST_REFUSALS = 10_000
_BASE_MAY_BE_DOWN = {Cause.NOT_ALLOWED, Cause.NOT_FOUND, Cause.UNREACHABLE, Cause.TIMED_OUT}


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
    work: Work


class Batch(NamedTuple):
    items: list[Item]
    started: list[Started]


class Batches:
    """Takes pages through their steps for one field, and counts what happens in a report."""

    def __init__(self, live: LiveField, processor: Processor, report: Report) -> None:
        self.writer = SafeWriter(live.engine, live.index, processor.settings.write_mode)
        self._live = live
        self._processor = processor
        self.report = report
        self._fields = {live.field, *stored_fields(live.index.mapping)}
        self._base_checked = False
        self._not_before = 0.0
        self._refused: set[tuple[str, int]] = set()

    def check_base(self, base: str | None) -> None:
        """Stop the run if the base is refused or unreachable, rather than mark every picture failed."""
        if base:
            try:
                self._processor.reader.check_base(base)
            except PictureError as error:
                raise IndexStateError(f"the base of {self._live} cannot be read: {error}") from None
        self._base_checked = True

    def check_host(self, settings: FieldSettings) -> None:
        """Stop the run if nearly all of the described pictures would fail under these settings."""
        check_host(self._live, settings, self._processor)

    def start(self, documents: Sequence[Document], job: Pass, session: Session, cursor: Cursor) -> Batch:
        """Pick the documents that need work, and begin to read their pictures."""
        live, report = self._live, self.report
        items = []
        for document in documents:
            if (document.id, document.seq_no) in self._refused:
                cursor.leave(document.seq_no)
            elif item := self._plan(document, job):
                items.append(item)
        works = [item.work for item in items]
        if live.settings.donor and not job.refetch:
            report.pictures_borrowed += _missing(works)
            borrow(live.engine, live.settings.donor, live.field, works)
            report.pictures_borrowed -= _missing(works)
        references = (reference for work in works for reference in work.missing.values())
        if not self._base_checked and any(_is_under(live.settings.base, each) for each in references):
            self.check_base(live.settings.base)
        if report.dry_run or not items:
            return Batch(items, [])
        self.writer.prepare()
        self._throttle(len(items))
        return Batch(items, session.start(works, live.settings))

    def finish(self, batch: Batch, job: Pass, cursor: Cursor) -> None:
        """Write a batch whose pictures have been read. A document that has changed is planned again."""
        items, report = batch.items, self.report
        if self._base_checked and any(
            error.cause in _BASE_MAY_BE_DOWN for _, work in items for error in work.errors.values()
        ):
            self.check_base(self._live.settings.base)
        if trouble([work for _, work in items]):
            self.check_host(self._live.settings)
        report.pictures_read += (
            _missing([work for _, work in items]) if report.dry_run else len(batch.started)
        )
        for item in items:
            self._note_failures(item, self._foreseen(item.work) if report.dry_run else item.work.errors)
        for _ in range(_ATTEMPTS):
            if beaten := self._write(items, job, cursor):
                items = self._plan_again(beaten, job)
            if not beaten or not items:
                break

    def _plan(self, document: Document, job: Pass) -> Item | None:
        live = self._live
        stored = Stored.of(stored_value(document.source, live.field))
        references = {} if job.remove else field_references(document.source, live.field)
        retry = job.retry or (job.second_chance and not stored.causes.isdisjoint(PASSING_CAUSES))
        work = Work(references, stored, live.settings, retry=retry or job.rebase, refetch=job.refetch)
        if job.rebase:
            work.forget(at for at, reference in references.items() if is_relative(reference))
        if not references:
            untidy = job.remove and _with_value(document, live.field, {}) != _ours(document)
            return (
                Item(document, work) if (stored.value or untidy) and not self._in_the_way(document) else None
            )
        current = stored.answers(references) and (not stored.pictures or stored.is_encoded_by(live.model.id))
        return Item(document, work) if work.missing or job.recode or not current else None

    def _write(self, items: Sequence[Item], job: Pass, cursor: Cursor) -> list[tuple[Item, Json]]:
        """Write what differs from what is stored, and give back the items that another writer beat."""
        values = stored_values([work for _, work in items], self._live.model)
        chosen = [
            (item, value)
            for item, value in zip(items, values, strict=True)
            if value != item.work.stored.value or job.remove or item.work.missing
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
            chosen, self.writer.write(changes, dry_run=self.report.dry_run), strict=True
        ):
            if outcome.seq_no is not None:
                cursor.wrote(outcome.seq_no)
                self._note_written(item.work)
            elif outcome.refusal:
                cursor.leave(item.document.seq_no)
                self._note_refusal(item, outcome)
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

    def _foreseen(self, work: Work) -> dict[int, PictureError]:
        """For a dry run: the pictures that would fail because of where they are."""
        errors = {}
        for at, reference in work.missing.items():
            try:
                self._processor.reader.check(reference, base=self._live.settings.base)
            except PictureError as error:
                errors[at] = error
        return errors

    def _plan_again(self, beaten: Sequence[tuple[Item, Json]], job: Pass) -> list[Item]:
        """The present versions, where no other picture must be read. The rest come later in the scan."""
        live, items = self._live, []
        present = read_now(live.engine, live.index, [item.document for item, _ in beaten])
        for ((_, earlier), value), document in zip(beaten, present, strict=True):
            if document and stored_value(document.source, live.field) == value:
                self._note_written(earlier)  # Our own write, whose reply was lost.
                continue
            self.report.conflicts += 1
            if document and (item := self._plan(document, job)):
                item.work.follow(earlier)
                items += [] if item.work.missing else [item]
        return items

    def _throttle(self, documents: int) -> None:
        if rate := self._processor.settings.rate:
            now = time.monotonic()
            time.sleep(max(0, self._not_before - now))
            self._not_before = max(self._not_before, now) + documents / rate

    def _note_written(self, work: Work) -> None:
        self.report.written += 1
        pictures = len(work.blobs.keys() | work.missing.keys()) - len(work.stored.pictures)
        self.report.bytes_added += pictures * self._live.picture_bytes

    def _note_failures(self, item: Item, errors: dict[int, PictureError]) -> None:
        report = self.report
        for at, error in errors.items():
            report.pictures_failed += 1
            report.failure_causes[error.cause.label] += 1
            if len(report.failures) < LISTED:
                what = {"picture": at, "cause": error.cause.label, "reason": str(error)}
                report.failures.append(self._named(item) | what)

    def _note_refusal(self, item: Item, outcome: Outcome) -> None:
        self.report.refused += 1
        if len(self.report.refusals) < LISTED:
            self.report.refusals.append(self._named(item) | {"reason": outcome.refusal})
        self._refused.add((item.document.id, item.document.seq_no))
        if len(self._refused) >= _MOST_REFUSALS:
            raise IndexStateError(f"the run has stopped: {self.report.problem}")

    def _named(self, item: Item) -> Json:
        return {"_index": self._live.index.name, "_id": item.document.id}


def _is_under(base: str | None, reference: str) -> bool:
    if base is None or is_inline(reference):
        return False
    return "://" not in reference or reference.startswith(base)


def _missing(works: Sequence[Work]) -> int:
    return sum(len(work.missing) for work in works)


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

"""Describing the pictures of a write request on its way to the engine."""

import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from cbir_plugin.engine.catalog import Catalog, Enabled, FieldSettings
from cbir_plugin.engine.connection import Engine
from cbir_plugin.errors import CbirError
from cbir_plugin.ingest.destinations import Destination, destination, present_sources
from cbir_plugin.ingest.donors import borrow
from cbir_plugin.ingest.edits import Edit, History
from cbir_plugin.ingest.operations import Bulk, Operation, disarmed, may_hold_ours
from cbir_plugin.ingest.processor import Processor, Session
from cbir_plugin.ingest.work import Work, stored_values

_ENGINE_GRACE = 1.0
_WORTH_A_SECOND_LOOK = 0.5

_log = logging.getLogger("cbir")


@dataclass
class Tally:
    """The pictures of one request. Pending ones are left for ``cbir sync``."""

    described: int = 0
    failed: int = 0
    pending: int = 0

    def add(self, work: Work, *, kept: bool) -> None:
        failed = len(work.errors) if kept and not work.missing else 0
        described = len(work.blobs.keys() - work.errors.keys()) if kept else 0
        self.described += described
        self.failed += failed
        self.pending += max(0, len(work.references) - described - failed)


class Rewriter:
    """Adds our values to writes. Whatever goes wrong on our side, the write goes ahead without them."""

    def __init__(self, catalog: Catalog, processor: Processor) -> None:
        self._catalog = catalog
        self._processor = processor

    def bulk(
        self, engine: Engine, body: bytes, target: str | None = None, routing: str | None = None
    ) -> tuple[bytes, Tally | None]:
        """A ``_bulk`` body to send instead. There is no tally if no index in it is known to be enabled."""
        try:
            bulk = Bulk(body, target, routing)
        except ValueError:
            return disarmed(body), None
        tally = self._rewrite(engine, bulk.operations, len(body))
        return bulk.body(), tally

    def single(self, engine: Engine, operation: Operation) -> tuple[bytes, Tally | None]:
        """The same for a request that writes one document."""
        tally = self._rewrite(engine, [operation], len(operation.body))
        return operation.body, tally

    def _rewrite(self, engine: Engine, operations: Sequence[Operation], size: int) -> Tally | None:
        """Replace the bodies of these operations, which are those of one request of ``size`` bytes."""
        settings = self._processor.settings
        start = time.monotonic()
        deadline = start + settings.write_budget
        engine = engine.until(deadline + _ENGINE_GRACE)
        targets = {each.target for each in operations if each.action != "delete"}
        places = {target: destination(engine, target) for target in targets}
        edits = {at: edit for at, each in enumerate(operations) if (edit := _edit(each, places))}
        try:
            groups = self._plan(engine, operations, edits, places)
            self._describe(engine, groups, deadline)
            if time.monotonic() - start > _WORTH_A_SECOND_LOOK:
                groups = _still_enabled(engine, groups)
            self._encode(engine, groups)
        except Exception as error:
            _log.warning("a write goes on undescribed: %s", error, exc_info=not isinstance(error, CbirError))
        tally = _apply(list(edits.values()), settings.max_body_bytes - size)
        return tally if any(place and place.fields for place in places.values()) else None

    def _plan(
        self,
        engine: Engine,
        operations: Sequence[Operation],
        edits: dict[int, Edit],
        places: dict[str, Destination | None],
    ) -> dict[Enabled, list[Edit]]:
        writes = [
            (at, each, place)
            for at, each in enumerate(operations)
            if (place := places.get(each.target)) and place.fields
        ]
        named = {_key(each, place): (each, place) for at, each, place in writes if each.id and at in edits}
        named |= {_key(each, place): (each, place) for _, each, place in writes if each.action == "update"}
        sources = present_sources(engine, list(named.values()))
        histories = {key: History([source]) for key, source in zip(named, sources, strict=True)}
        groups = defaultdict(list)
        for at, each, place in writes:
            history = histories.get(_key(each, place)) or History([{}])
            if each.action == "delete":
                history.sources.append({})
            elif edit := edits.get(at):
                edit.plan({found.field: self._settings(engine, found) for found in place.fields}, history)
                for found in place.fields:
                    if found.field in edit.works:
                        groups[found].append(edit)
        return groups

    def _describe(self, engine: Engine, groups: dict[Enabled, list[Edit]], deadline: float) -> None:
        with Session(self._processor, deadline) as session:
            started = []
            for found, edits in groups.items():
                settings, works = self._settings(engine, found), [edit.works[found.field] for edit in edits]
                if settings.donor:
                    try:
                        borrow(engine, settings.donor, found.field, works)
                    except CbirError as error:
                        _log.warning("nothing was borrowed from %s: %s", settings.donor, error)
                started += session.start(works, settings)
            session.finish(started)

    def _encode(self, engine: Engine, groups: dict[Enabled, list[Edit]]) -> None:
        for found, edits in groups.items():
            model = self._catalog.model(engine, self._settings(engine, found).models[0])
            values = stored_values([edit.works[found.field] for edit in edits], model)
            for edit, value in zip(edits, values, strict=True):
                edit.values[found.field] = value

    def _settings(self, engine: Engine, found: Enabled) -> FieldSettings:
        return self._catalog.settings(engine, found.settings_id)


def _key(operation: Operation, place: Destination) -> tuple[str, str | None, str | None]:
    return place.fields[0].index_name, operation.id, operation.routing


def _edit(operation: Operation, places: dict[str, Destination | None]) -> Edit | None:
    """An edit for a write to an enabled index, and for one that may be and holds a key of ours."""
    if operation.action == "delete":
        return None
    place = places[operation.target]
    if place.fields if place else may_hold_ours(operation.body):
        try:
            return Edit.of(operation, len(place.fields) if place else 0)
        except ValueError:
            operation.body = disarmed(operation.body)
    return None


def _still_enabled(engine: Engine, groups: dict[Enabled, list[Edit]]) -> dict[Enabled, list[Edit]]:
    """The groups under their present settings: a retrain, a rollover or ``disable`` may have come between."""
    targets = {edit.operation.target for edits in groups.values() for edit in edits}
    places = {target: destination(engine, target) for target in targets}
    present = defaultdict(list)
    for old, edits in groups.items():
        for edit in edits:
            for found in (places[edit.operation.target] or Destination([])).fields:
                if found[:2] == old[:2]:
                    present[found].append(edit)
    return present


def _apply(edits: Sequence[Edit], room: int) -> Tally:
    """Put the bodies in place. Our values are left out where they would make the request too large."""
    tally = Tally()
    for edit in edits:
        operation = edit.operation
        try:
            body = edit.body()
            if len(body) - len(operation.body) > room:
                edit.values = {}
                body = edit.body()
        except ValueError, RecursionError:
            edit.values, body = {}, disarmed(operation.body)
        room -= len(body) - len(operation.body)
        operation.body = body
        tally.pending += edit.unseen
        for name, work in edit.works.items():
            tally.add(work, kept=name in edit.values)
    return tally

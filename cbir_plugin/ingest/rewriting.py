"""Describing the pictures of a write request on its way to the engine."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from cbir_plugin.engine.catalog import Catalog, Enabled
from cbir_plugin.engine.connection import Engine
from cbir_plugin.errors import CallerGoneError, CbirError, EncoderError
from cbir_plugin.ingest.destinations import Destination, destination, present_sources
from cbir_plugin.ingest.donors import borrow
from cbir_plugin.ingest.draft import FieldDraft, stored_values
from cbir_plugin.ingest.edits import Edit, History
from cbir_plugin.ingest.operations import Bulk, Operation, disarmed, may_hold_ours
from cbir_plugin.ingest.processor import Processor, Session
from cbir_plugin.json_text import to_bytes
from cbir_plugin.settings import MEGABYTE
from cbir_plugin.storage.configuration import Configuration

_WAITING_SHARE = 0.9
"""The rest of ``write_budget`` is kept for encoding and sending."""
_ENGINE_GRACE = 1.0
_WORTH_A_SECOND_LOOK = 0.5
_MOST_ADDED_BYTES = 32 * MEGABYTE
"""What one request may gain, which is about 14,000 pictures. It bounds our memory and the engine's."""

_log = logging.getLogger("cbir")

type _Groups = dict[Enabled, list[Edit]]


@dataclass
class Tally:
    """The pictures of one request. Reused ones were not read; pending ones are left for ``cbir sync``."""

    described: int = 0
    reused: int = 0
    failed: int = 0
    pending: int = 0

    def add(self, draft: FieldDraft, *, kept: bool) -> None:
        failed = len(draft.errors) if kept and not draft.missing else 0
        stored = draft.blobs.keys() - draft.errors.keys() - draft.missing.keys() if kept else set()
        self.described += len(stored & draft.read)
        self.reused += len(stored - draft.read)
        self.failed += failed
        self.pending += max(0, len(draft.references) - len(stored) - failed)


class Write:
    """One request that writes documents. Whatever goes wrong on our side, it goes ahead without our values.

    ``request`` is a whole ``_bulk`` body, with its URL's ``target`` and ``routing``, or a single operation.
    """

    def __init__(
        self,
        catalog: Catalog,
        processor: Processor,
        engine: Engine,
        request: bytes | Operation,
        target: str | None = None,
        routing: str | None = None,
    ) -> None:
        self._catalog, self._processor = catalog, processor
        self._started = time.monotonic()
        self._deadline = self._started + _WAITING_SHARE * processor.settings.write_budget
        self._engine = engine.until(self._started + processor.settings.write_budget + _ENGINE_GRACE)
        self.edits: dict[int, Edit] = {}
        self._bulk: Bulk | None = None
        if isinstance(request, Operation):
            self._given, self.operations = request.body, [request]
        else:
            try:
                self._bulk = Bulk(request, target, routing)
                self._given, self.operations = request, self._bulk.operations
            except ValueError:
                self._given, self.operations = disarmed(request), []
        self._room = min(_MOST_ADDED_BYTES, processor.settings.max_body_bytes - len(self._given))
        self.added_bytes = 0

    @cached_property
    def _places(self) -> dict[str, Destination | None]:
        targets = {each.target for each in self.operations if each.action != "delete"}
        return {target: destination(self._engine, target) for target in targets}

    @property
    def is_enabled(self) -> bool:
        """Whether any of its documents goes to an index that is known to be enabled."""
        return any(place and place.fields for place in self._places.values())

    def names(self) -> set[str]:
        """The names that it writes to, and the indices behind them."""
        targets = {each.target for each in self.operations}
        places = (self._places.get(target) or destination(self._engine, target) for target in targets)
        return targets.union(*(place.indices for place in places if place))

    def describe(self, *, refetch: bool = False, must_hurry: Callable[[], bool] = lambda: False) -> None:
        """Work out our values, within the time allowed or until ``must_hurry``."""
        self.edits = {at: edit for at, each in enumerate(self.operations) if (edit := self._edit(each))}
        try:
            groups = self._plan(refetch)
            self._read_pictures(groups, refetch, must_hurry)
            if time.monotonic() - self._started > _WORTH_A_SECOND_LOOK:
                groups = self._still_enabled(groups)
            self._encode(groups)
        except CallerGoneError:
            raise
        except Exception as error:
            _log.warning("a write goes on undescribed: %s", error, exc_info=not isinstance(error, CbirError))

    def body(self, room: int | None = None) -> bytes:
        """The request to send. Our values are left out, for good, where they would add more than ``room``."""
        room, self.added_bytes = self._room if room is None else room, 0
        for edit in self.edits.values():
            self.added_bytes += _apply(edit, room - self.added_bytes)
        if not self.operations:
            return self._given
        return self._bulk.body() if self._bulk else self.operations[0].body

    def tally(self) -> Tally:
        tally = Tally()
        for edit in self.edits.values():
            tally.pending += edit.unseen
            for name, draft in edit.drafts.items():
                tally.add(draft, kept=name in edit.values)
        return tally

    def _edit(self, operation: Operation) -> Edit | None:
        """An edit for a write to an enabled index, and for one that may be and holds a key of ours."""
        if operation.action == "delete":
            return None
        place = self._places[operation.target]
        if place.fields if place else may_hold_ours(operation.body):
            try:
                return Edit.of(operation, [each.field for each in place.fields] if place else [])
            except ValueError:
                operation.body = disarmed(operation.body)
        return None

    def _plan(self, refetch: bool) -> _Groups:
        """The edits that need our values, by field, for as many pictures as there is room for."""
        writes = [
            (at, each, place)
            for at, each in enumerate(self.operations)
            if (place := self._places.get(each.target)) and place.fields
        ]
        named = {
            _key(each, place): (each, place) for at, each, place in writes if each.id and at in self.edits
        }
        named |= {_key(each, place): (each, place) for _, each, place in writes if each.action == "update"}
        sources = present_sources(self._engine, list(named.values()), _MOST_ADDED_BYTES)
        histories = {
            key: History(source, [found.field for found in place.fields])
            for (key, (_, place)), source in zip(named.items(), sources, strict=True)
        }
        groups: _Groups = defaultdict(list)
        room = self._room
        for at, each, place in writes:
            fields = {found.field: self._configuration(found) for found in place.fields}
            history = histories.get(_key(each, place)) or History({}, fields)
            if each.action == "delete":
                history.advance({})
            elif edit := self.edits.get(at):
                edit.plan(fields, history, refetch=refetch)
                needed = sum(draft.most_bytes for draft in edit.drafts.values())
                if needed <= room:
                    room -= needed
                    for found in place.fields:
                        groups[found] += [edit] if found.field in edit.drafts else []
        return groups

    def _read_pictures(self, groups: _Groups, refetch: bool, must_hurry: Callable[[], bool]) -> None:
        with Session(self._processor, self._deadline) as session:
            started = []
            for found, edits in groups.items():
                configuration, drafts = (
                    self._configuration(found),
                    [edit.drafts[found.field] for edit in edits],
                )
                if configuration.donor and not refetch:
                    try:
                        borrow(self._engine, configuration.donor, found.field, drafts)
                    except CbirError as error:
                        _log.warning("nothing was borrowed from %s: %s", configuration.donor, error)
                started += session.start(drafts, configuration)
            try:
                session.finish(started, must_hurry)
            except EncoderError as error:
                _log.warning("new pictures stay pending: %s", error)

    def _still_enabled(self, groups: _Groups) -> _Groups:
        """The groups as they are configured now, after any retrain, rollover or ``disable``."""
        targets = {edit.operation.target for edits in groups.values() for edit in edits}
        places = {target: destination(self._engine, target) for target in targets}
        present = defaultdict(list)
        for old, edits in groups.items():
            for edit in edits:
                for found in (places[edit.operation.target] or Destination([])).fields:
                    if found[:2] == old[:2]:
                        present[found].append(edit)
        return present

    def _encode(self, groups: _Groups) -> None:
        for found, edits in groups.items():
            if edits:
                model = self._catalog.model(self._engine, self._configuration(found).models[0])
                values = stored_values([edit.drafts[found.field] for edit in edits], model)
                for edit, value in zip(edits, values, strict=True):
                    edit.values[found.field] = value

    def _configuration(self, found: Enabled) -> Configuration:
        return self._catalog.configuration(self._engine, found.configuration_id)


def _key(operation: Operation, place: Destination) -> tuple[str, str | None, str | None]:
    return place.fields[0].index_name, operation.id, operation.routing


def _apply(edit: Edit, room: int) -> int:
    """Put an edit's body in its operation, with our values if they fit. Returns the bytes that they add."""
    given = to_bytes(edit.text.text)
    try:
        body = edit.body()
        if edit.values and len(body) - len(given) > room:
            edit.values = {}
            body = edit.body()
    except ValueError, RecursionError:
        edit.values, body = {}, disarmed(given)
    edit.operation.body = body
    return max(0, len(body) - len(given)) if edit.values else 0

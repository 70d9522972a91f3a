"""What one write means for our values, and its body with them in place of any that the client sent."""

from dataclasses import dataclass, field
from typing import Any

from cbir_plugin.engine.catalog import FieldSettings
from cbir_plugin.engine.connection import Json
from cbir_plugin.engine.json_text import ObjectText, compact, to_bytes, to_text
from cbir_plugin.engine.stored import PARTS, ROOT, field_references, is_stored_key, stored_value
from cbir_plugin.ingest.operations import Operation
from cbir_plugin.ingest.state import Stored
from cbir_plugin.ingest.work import Work

_TRUE = (True, "true")


@dataclass
class History:
    """One document as the request finds it, and after each of the request's writes so far.

    A source is empty while the document does not exist, and None while it is unknown.
    """

    sources: list[Json | None]

    def stored(self, name: str) -> Stored:
        return Stored.of(stored_value(self.sources[0] or {}, name))


@dataclass
class Edit:
    """One write. ``unseen`` counts the fields whose picture it may change in a way that we cannot follow."""

    operation: Operation
    text: ObjectText
    works: dict[str, Work] = field(default_factory=dict)
    values: dict[str, Json] = field(default_factory=dict)
    unseen: int = 0
    _part: str | None = None

    @classmethod
    def of(cls, operation: Operation, fields: int) -> Edit:
        """All the fields are unseen until it is planned. Raises ValueError unless the body is an object."""
        return cls(operation, ObjectText(to_text(operation.body)), unseen=fields)

    def plan(self, fields: dict[str, FieldSettings], history: History) -> None:
        """Find the fields to describe, and add the document that this write leaves to its history."""
        before, body = history.sources[-1], self.text.value
        self.unseen = 0
        after: Json | None = body or {ROOT: None}
        if self.operation.action == "update":
            self._part, after = _updated(body, before)
        for name, settings in fields.items():
            if after is None:
                self.unseen += _may_touch(body, name)
            elif self._part != "doc" or _surely_changes(name, after, history):
                references = field_references(after, name)
                self.works[name] = Work(references, history.stored(name), settings, retry=True)
            elif not history.stored(name).answers(references := field_references(after, name)):
                self.unseen += bool(references) and _may_touch(body, name)
        history.sources.append(after)

    def body(self) -> bytes:
        """The client's own bytes, less its ``_cbir``, plus ``values``."""
        if self.operation.action != "update":
            return to_bytes(self.text.edited(is_stored_key, self._addition()))
        return to_bytes(self.text.rewritten(self._rewrite_part))

    def _rewrite_part(self, key: str, text: str) -> str:
        if key in ("doc", "upsert"):
            return ObjectText(text).edited(is_stored_key, self._addition() if key == self._part else None)
        return _without_ours(key, text) if key == "script" else text

    def _addition(self) -> Json | None:
        values: Json = {name: value for name, value in self.values.items() if value}
        if self._part == "doc":  # The engine merges objects, so what is no longer true must be overwritten.
            values = {
                name: dict.fromkeys(PARTS) | value if value else None for name, value in self.values.items()
            }
        return {ROOT: values} if values else None


def _updated(body: Json, before: Json | None) -> tuple[str | None, Json | None]:
    """The part of an update that the engine will store, and the source that results, if they can be told."""
    doc, upsert = body.get("doc"), body.get("upsert")
    if before is None:
        return None, None
    if isinstance(doc, dict) and "script" not in body and (before or body.get("doc_as_upsert") in _TRUE):
        return "doc", _merged(before or {ROOT: None}, doc)
    if before or body.get("scripted_upsert") in _TRUE:
        return None, None
    return "upsert", (upsert or {ROOT: None}) if isinstance(upsert, dict) else {}


def _merged(old: Any, new: Any) -> Any:
    if not isinstance(old, dict) or not isinstance(new, dict):
        return new
    return old | {key: _merged(old.get(key), value) for key, value in new.items()}


def _surely_changes(name: str, after: Json, history: History) -> bool:
    """Our value may ride only on an update that changes the references: any other might have been a no-op."""
    references = field_references(after, name)
    return all(
        source is not None and field_references(source, name) != references for source in history.sources
    )


def _may_touch(body: Json, name: str) -> bool:
    script = body.get("script")
    return (isinstance(script, dict) and "id" in script) or name.partition(".")[0] in compact(body)


def _without_ours(_: str, text: str) -> str:
    """A script's parameters may hold a whole document that it copies in."""
    if ROOT[1:] not in text and "\\u" not in text:
        return text
    return ObjectText(ObjectText(text).edited(is_stored_key)).rewritten(_without_ours)

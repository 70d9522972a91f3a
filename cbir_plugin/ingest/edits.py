"""What one write means for our values, and its body with them in place of any that the client sent."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from cbir_plugin.ingest.draft import FieldDraft
from cbir_plugin.ingest.operations import Operation
from cbir_plugin.json_text import Json, ObjectText, compact, to_bytes, to_text
from cbir_plugin.storage.configuration import Configuration
from cbir_plugin.storage.references import field_digest, field_references, source_names
from cbir_plugin.storage.state import Stored
from cbir_plugin.storage.values import PARTS, ROOT, is_ours, stored_value, users_key

_TRUE = (True, "true")


class History:
    """One document as the request finds it, and as the request's writes so far leave it.

    ``source`` is empty while the document does not exist, and None while it is unknown. It holds only the
    members that concern the enabled ``fields``.
    """

    def __init__(self, source: Json | None, fields: Collection[str]) -> None:
        self.stored = {name: Stored.of(stored_value(source or {}, name)) for name in fields}
        self.has_users_key = bool(source and users_key(source, fields))
        self._seen: dict[str, set[int]] = {name: set() for name in fields}
        self._was_unknown = False
        self.advance(source)

    def advance(self, source: Json | None) -> None:
        self.source = source
        if source is None:
            self._was_unknown = True
            return
        for name, digests in self._seen.items():
            digests.add(field_digest(field_references(source, name)))

    def never_held(self, name: str, references: Mapping[int, str]) -> bool:
        """Whether these references are new, whichever of the earlier writes the engine accepts."""
        return not self._was_unknown and field_digest(references) not in self._seen[name]


@dataclass
class Edit:
    """One write. ``unseen`` counts the fields whose picture it may change in a way that we cannot follow."""

    operation: Operation
    text: ObjectText
    fields: Collection[str]
    unseen: int
    drafts: dict[str, FieldDraft] = field(default_factory=dict)
    values: dict[str, Json] = field(default_factory=dict)
    _part: str | None = None

    @classmethod
    def of(cls, operation: Operation, fields: Collection[str]) -> Edit:
        """All the fields are unseen until it is planned. Raises ValueError unless the body is an object."""
        return cls(operation, ObjectText(to_text(operation.body)), fields, len(fields))

    def plan(self, fields: dict[str, Configuration], history: History, *, refetch: bool) -> None:
        """Find the fields to describe, and add the document that this write leaves to its history."""
        body = self.text.value
        written: Any = body
        after: Json | None = self._concerning_us(body)
        if self.operation.action == "update":
            self._part, after = self._updated(body, history.source)
            written = body.get(self._part or "")
        in_the_way = isinstance(written, dict) and users_key(written, fields)
        if in_the_way or (self._part == "doc" and history.has_users_key):
            history.advance(None)
            return
        self.unseen = 0
        for name, configuration in fields.items():
            if after is None:
                self.unseen += _may_touch(body, name)
                continue
            references, stored = field_references(after, name), history.stored[name]
            # Our value would turn an update that changes nothing into a write.
            if self._part != "doc" or history.never_held(name, references) or (refetch and references):
                self.drafts[name] = FieldDraft(references, stored, configuration, retry=True, refetch=refetch)
            elif not stored.answers(references):
                self.unseen += bool(references) and _may_touch(body, name)
        history.advance(after)

    def body(self) -> bytes:
        """The client's own bytes, less any copy of our values, plus ``values``."""
        if self.operation.action != "update":
            return to_bytes(self._edited(self.text, self._addition()))
        return to_bytes(self.text.rewritten(self._rewrite_part))

    def _edited(self, text: ObjectText, addition: Json | None) -> str:
        return text.edited(lambda key: is_ours(key, text.value[key], self.fields), addition)

    def _rewrite_part(self, key: str, text: str) -> str:
        if key in ("doc", "upsert"):
            return self._edited(ObjectText(text), self._addition() if key == self._part else None)
        return self._rewrite_script(key, text) if key == "script" else text

    def _rewrite_script(self, _: str, text: str) -> str:
        """A script's parameters may hold a whole document that it copies in."""
        if ROOT[1:] not in text and "\\u" not in text:
            return text
        return ObjectText(self._edited(ObjectText(text), None)).rewritten(self._rewrite_script)

    def _addition(self) -> Json | None:
        values: Json = {name: value for name, value in self.values.items() if value}
        if self._part == "doc":  # The engine merges objects, so what is no longer true must be overwritten.
            values = {
                name: dict.fromkeys(PARTS) | value if value else None for name, value in self.values.items()
            }
        return {ROOT: values} if values else None

    def _updated(self, body: Json, before: Json | None) -> tuple[str | None, Json | None]:
        """The part of an update that the engine will store, and the resulting source, if they can be told."""
        doc, upsert = body.get("doc"), body.get("upsert")
        if before is None:
            return None, None
        if isinstance(doc, dict) and "script" not in body and (before or body.get("doc_as_upsert") in _TRUE):
            return "doc", _merged(before, self._concerning_us(doc))
        if before or body.get("scripted_upsert") in _TRUE:
            return None, None
        return "upsert", self._concerning_us(upsert) if isinstance(upsert, dict) else {}

    def _concerning_us(self, source: Json) -> Json:
        """The members that may hold references. Our own key keeps an existing document from being empty."""
        roots = {root for name in self.fields for root in source_names(name)}
        return {ROOT: None} | {key: value for key, value in source.items() if key.partition(".")[0] in roots}


def _merged(old: Any, new: Any) -> Any:
    if not isinstance(old, dict) or not isinstance(new, dict):
        return new
    return old | {key: _merged(old.get(key), value) for key, value in new.items()}


def _may_touch(body: Json, name: str) -> bool:
    script = body.get("script")
    return (isinstance(script, dict) and "id" in script) or name.partition(".")[0] in compact(body)

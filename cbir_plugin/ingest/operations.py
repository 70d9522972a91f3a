"""Write requests as the engine reads them, and what to do with one that we cannot read."""

import re
from dataclasses import dataclass
from typing import Any

from cbir_plugin.errors import UsageError
from cbir_plugin.json_text import ObjectText, blank_comments, to_text
from cbir_plugin.storage.values import ROOT

_ACTION = re.compile(r'\{\s*+"(index|create|update|delete)"\s*+:')
_WIDE_ENCODING = re.compile(rb"(?:\A|\n)[^\n]{0,3}\0")
# Our name, with any letter escaped as JSON or YAML allows, and perhaps split as YAML or CBOR allows.
_LETTERS = [rf"(?:{letter}|\\(?:x|u00|U0{{6}})(?i:{ord(letter):x}))" for letter in ROOT]
_JSON_KEY = re.compile(rf'(?<="){"".join(_LETTERS)}(?=["\\.])'.encode())
_ANY_SPELLING = re.compile(r"(?:\\\s++|[`a-d]|[x-{][\x01-\x05]?){0,8}".join(_LETTERS).encode())


@dataclass
class Operation:
    """One write to one document. ``body`` is replaced as the write is rewritten."""

    action: str
    target: str
    id: str | None = None
    routing: str | None = None
    body: bytes = b""
    action_line: bytes = b""


class Bulk:
    """The operations of a ``_bulk`` body. Raises ValueError if an action line cannot be read."""

    def __init__(self, body: bytes, target: str | None = None, routing: str | None = None) -> None:
        self._lines = body.split(b"\n")
        self._body_lines: list[tuple[int, Operation]] = []
        self.operations: list[Operation] = []
        if self._lines[-1]:
            raise ValueError("the last line is not ended")
        lines = enumerate(self._lines[:-1])
        for _, line in lines:
            if not (operation := _operation(line, target, routing)):
                continue
            operation.action_line = line
            if operation.action != "delete":
                at, operation.body = next(lines, (-1, b""))
                if at < 0:
                    break  # The engine ignores a last action that has no source.
                self._body_lines.append((at, operation))
            self.operations.append(operation)

    def body(self) -> bytes:
        """The request with each operation's present body."""
        for at, operation in self._body_lines:
            self._lines[at] = operation.body
        return b"\n".join(self._lines)


def _operation(line: bytes, target: str | None, routing: str | None) -> Operation | None:
    """None for a blank line. Like the engine, it reads no further than the action's own object."""
    text = to_text(line).removeprefix("\ufeff")
    text = (blank_comments(text) if "/" in text else text).lstrip(" \t\r")
    if not text:
        return None
    if not (action := _ACTION.match(text)):
        raise ValueError("not an action line")
    about = ObjectText(text[action.end() :]).value
    named = _name(about.get("_index")) or target or ""
    return Operation(action[1], named, _name(about.get("_id")), _name(about.get("routing")) or routing)


def _name(value: Any) -> str | None:
    if value is not None and type(value) not in (str, int):
        raise ValueError("neither a string nor a whole number")
    return None if value is None else str(value)


def _is_wide(body: bytes) -> bool:
    """Whether the engine may read a line of it as UTF-16 or UTF-32."""
    return b"\0" in body and bool(_WIDE_ENCODING.search(body))


def may_hold_ours(body: bytes) -> bool:
    """Whether JSON could have a key of ours, however it is spelled."""
    return bool(_JSON_KEY.search(body) or _is_wide(body))


def disarmed(body: bytes) -> bytes:
    """JSON that we cannot parse, with any key of ours made invalid, so that the engine surely refuses it."""
    if _is_wide(body):
        refuse_ours(body)
    return _JSON_KEY.sub(rb"\\q\g<0>", body)


def refuse_ours(body: bytes) -> None:
    """Raise UsageError if a body in a format that we do not edit may hold a key of ours."""
    if _ANY_SPELLING.search(body.replace(b"\0", b"")):
        raise UsageError(f"the body mentions {ROOT}, which clients may not write; send it as UTF-8 JSON")

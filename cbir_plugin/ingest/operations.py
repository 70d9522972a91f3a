"""Write requests as the engine reads them, and what to do with one that we cannot read."""

import json
import re
from dataclasses import dataclass
from typing import Any

from cbir_plugin.engine.stored import ROOT
from cbir_plugin.errors import UsageError

_ACTIONS = ("index", "create", "update", "delete")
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


class Bulk:
    """The operations of a ``_bulk`` body. Raises ValueError unless each action line is plainly valid."""

    def __init__(self, body: bytes, target: str | None = None, routing: str | None = None) -> None:
        self._lines = body.split(b"\n")
        self._body_lines: list[tuple[int, Operation]] = []
        self.operations: list[Operation] = []
        if self._lines[-1]:
            raise ValueError("the last line is not ended")
        lines = enumerate(self._lines[:-1])
        for _, line in lines:
            if not line.strip(b" \t\r"):
                continue
            operation = _operation(line, target, routing)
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


def _operation(line: bytes, target: str | None, routing: str | None) -> Operation:
    try:
        ((action, about),) = json.loads(line.decode()).items()
        if action in _ACTIONS:
            named = _name(about.get("_index")) or target or ""
            return Operation(action, named, _name(about.get("_id")), _name(about.get("routing")) or routing)
    except (AttributeError, RecursionError):
        pass
    raise ValueError("not an action line")


def _name(value: Any) -> str | None:
    if value is not None and type(value) not in (str, int):
        raise ValueError("neither a string nor a whole number")
    return None if value is None else str(value)


def may_hold_ours(body: bytes) -> bool:
    """Whether JSON could have a key of ours, however it is spelled."""
    return bool(_JSON_KEY.search(body)) or b"\0" in body


def disarmed(body: bytes) -> bytes:
    """JSON that we cannot parse, with any key of ours made invalid, so that the engine surely refuses it."""
    if b"\0" in body:
        refuse_ours(body)
    return _JSON_KEY.sub(rb"\\q\g<0>", body)


def refuse_ours(body: bytes) -> None:
    """Raise UsageError if a body in a format that we do not edit may hold a key of ours."""
    if _ANY_SPELLING.search(body.replace(b"\0", b"")):
        raise UsageError(f"the body mentions {ROOT}, which clients may not write; send it as UTF-8 JSON")

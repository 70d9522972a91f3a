"""JSON objects as text: change some members and leave every other byte as its author wrote it."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import orjson

type Json = dict[str, Any]

_DECODER = json.JSONDecoder()
_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]++|\\.)*+"?|(//[^\r\n]*+|/\*.*?(?:\*/|\Z))', re.DOTALL)
_OPENING = re.compile(r"\ufeff?[ \t\r\n]*+\{[ \t\r\n]*+")
_COLON = re.compile(r"[ \t\r\n]*+:[ \t\r\n]*+")
_AFTER_VALUE = re.compile(r'[ \t\r\n]*+(?:,[ \t\r\n]*+(?=")|(?=\}))')
_SOURCE_KEY = re.compile(r'[,{]"_source":\s*+')


def to_text(data: bytes) -> str:
    """Bytes as text from which ``to_bytes`` gives the same bytes back, even if they are not UTF-8."""
    return data.decode(errors="surrogateescape")


def to_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def as_list(value: Any) -> list[Any]:
    """One item or a list, as the engine allows everywhere, as a list."""
    return [] if value is None else value if isinstance(value, list) else [value]


def compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def blank_comments(text: str) -> str:
    """The text, at the same length, with spaces for the comments that the engine accepts in JSON."""
    return _STRING_OR_COMMENT.sub(lambda found: " " * len(found[0]) if found[1] else found[0], text)


def load(data: bytes, **options: Any) -> Any:
    """Parse JSON as the engine does, comments included. Raises ValueError, or RecursionError."""
    try:
        return json.loads(data, **options)
    except ValueError:
        return json.loads(blank_comments(to_text(data).removeprefix("\ufeff")), **options)


class _Member(NamedTuple):
    key: str
    value: Any
    start: int
    value_start: int
    end: int


class ObjectText:
    """The JSON object with which a text begins. Raises ValueError if there is none."""

    def __init__(self, text: str) -> None:
        self.text = text
        try:
            self._members, self._close = _members(text)
        except ValueError:
            self._members, self._close = _members(blank_comments(text))
        self.value = {member.key: member.value for member in self._members}

    def edited(self, drop: Callable[[str], bool], add: dict[str, Any] | None = None) -> str:
        """The text without the members whose key ``drop`` picks, and with those in ``add`` at its end."""
        kept = [at for at, member in enumerate(self._members) if not drop(member.key)]
        added = compact(add)[1:-1] if add else ""
        if not self._members:
            return self.text[: self._close] + added + self.text[self._close :]
        parts = [self.text[: self._members[0].start]]
        for at in kept:
            end = self._members[at].end if at == kept[-1] else self._members[at + 1].start
            parts.append(self.text[self._members[at].start : end])
        return "".join([*parts, "," if kept and added else "", added, self.text[self._members[-1].end :]])

    def rewritten(self, rewrite: Callable[[str, str], str]) -> str:
        """The text, with ``rewrite(key, text)`` in place of the text of each value that is an object."""
        parts, done = [], 0
        for key, value, _, start, end in self._members:
            if isinstance(value, dict):
                parts += [self.text[done:start], rewrite(key, self.text[start:end])]
                done = end
        return "".join([*parts, self.text[done:]])


def _members(text: str) -> tuple[list[_Member], int]:
    members = []
    at = _past(_OPENING, text, 0)
    while text.startswith('"', at):
        key, key_end = _value(text, at)
        value_start = _past(_COLON, text, key_end)
        value, end = _value(text, value_start)
        members.append(_Member(key, value, at, value_start, end))
        at = _past(_AFTER_VALUE, text, end)
    if not text.startswith("}", at):
        raise ValueError("not a JSON object")
    return members, at


def _past(pattern: re.Pattern[str], text: str, at: int) -> int:
    if found := pattern.match(text, at):
        return found.end()
    raise ValueError("not a JSON object")


def _value(text: str, at: int) -> tuple[Any, int]:
    try:
        return _DECODER.raw_decode(text, at)
    except RecursionError:
        raise ValueError("nested too deeply") from None


class Source(NamedTuple):
    """A document's source, parsed and as it was written."""

    value: dict[str, Any]
    text: str


def parse_reply(data: bytes) -> tuple[dict[str, Any], list[Source]]:
    """A search or ``_mget`` reply in which each ``_source`` is a position in the list of sources."""
    text = to_text(data)
    try:
        return _split_sources(text, text)
    except ValueError:
        return _split_sources(blank_comments(text), text)


def _split_sources(plain: str, written: str) -> tuple[dict[str, Any], list[Source]]:
    def frame() -> Iterator[str]:
        done = 0
        while key := _SOURCE_KEY.search(plain, done):
            yield plain[done : key.end()] + str(len(sources))
            value, done = _value(plain, key.end())
            sources.append(Source(value, written[key.end() : done]))
        yield plain[done:]

    sources: list[Source] = []
    return json.loads("".join(frame())), sources


def load_exact(data: bytes) -> Any:
    """A reply in which numbers stay as they were written, so that ``dump_exact`` gives 19.90 back."""
    return load(data, parse_float=orjson.Fragment, parse_int=_integer)


def _integer(text: str) -> int | orjson.Fragment:
    return int(text) if len(text) < 19 and text != "-0" else orjson.Fragment(text)


def dump_exact(value: Any, *, pretty: bool = False) -> bytes:
    try:
        return orjson.dumps(value, option=orjson.OPT_INDENT_2 if pretty else None)
    except orjson.JSONEncodeError:  # A document holds an unpaired surrogate.
        return json.dumps(value, default=lambda number: json.loads(orjson.dumps(number))).encode()

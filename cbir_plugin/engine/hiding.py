"""Cut our stored values out of the engine's JSON replies, leaving every other byte as it was.

Asking the engine to exclude them instead would make it parse and rewrite each ``_source``, which
reorders keys and rounds long decimals.
"""

import itertools
import re
from collections.abc import Iterable, Iterator

import numpy as np
import orjson
from numpy.typing import NDArray

from cbir_plugin.jit import kernel
from cbir_plugin.storage.values import PARTS, ROOT, is_ours

_MARK = f'"{ROOT}'.encode()
_SOURCE = b'"_source"'
# The first branch is only a shortcut: a scan for one byte is several times quicker than one for two.
_STRING = rb'(?>"[^"]*+(?<!\\)"|"(?:[^"\\]++|\\.)*+")'
_FLAT = rb'[^"{}]++|' + _STRING
_OBJECT = rb"\{(?:" + _FLAT + rb"|\{(?:" + _FLAT + rb")*+\})*+\}"
_COLON = rb"\s*+:\s*+"
_END = rb"(?P<comma>\s*+,|(?=\s*+\}))"
_IN_A_SOURCE = re.compile(_MARK + b'"' + _COLON + b"(?P<value>" + _OBJECT + b")" + _END)
_PART_NAME = rb'\.(?:[^"\\]|\\.)+?\.(?:' + "|".join(PARTS).encode() + b')"'
_IN_FIELDS = re.compile(_MARK + _PART_NAME + _COLON + rb'\[(?:[^"\[\]{}]++|' + _STRING + rb")*+\]" + _END)
_BLANKS = b" \t\r\n"
_LONGEST_MEMBER = 8 << 20

# The scanner's state: what it is reading, how many objects are open, the depth of the source that it is in
# (0 outside one), and whether the next object is a source.
_MODE, _DEPTH, _SOURCE_DEPTH, _SOURCE_NEXT = range(4)
_JSON, _IN_STRING, _IN_ESCAPE, _AFTER_SLASH, _IN_LINE_COMMENT, _IN_BLOCK_COMMENT, _AFTER_STAR = range(7)
_QUOTE, _BACKSLASH, _OPEN, _CLOSE, _COMMA, _SLASH, _STAR, _NEWLINE = b'"\\{},/*\n'


def hide_stored(chunks: Iterable[bytes], *, is_source: bool = False) -> Iterator[bytes]:
    """A stream of JSON without our member of each ``_source``, and without our parts in ``fields``.

    ``is_source`` says that the whole stream is one source.
    """
    state = np.array([_JSON, 0, 0, is_source], np.int64)
    kept, unread = bytearray(), b""
    for chunk in itertools.chain(chunks, [None]):
        unread = _cut(unread + (chunk or b""), kept, state, is_last=chunk is None)
        # The last token is held back: it may be the comma before a member that goes.
        settled = len(kept) if chunk is None else _last_token(kept)
        if settled > 0:
            yield bytes(kept[:settled])
            del kept[:settled]


def without_stored(data: bytes, *, is_source: bool = False) -> bytes:
    """The same for a whole JSON text."""
    return b"".join(hide_stored([data], is_source=is_source)) if _MARK in data else data


def _cut(data: bytes, kept: bytearray, state: NDArray[np.int64], *, is_last: bool) -> bytes:
    """Add what stays of ``data`` to ``kept``. Returns the bytes that cannot be judged until more come."""
    letters, at = np.frombuffer(data, np.uint8), 0
    stop = len(data) if is_last else len(data) - len(_SOURCE)
    while at < stop:
        start, at = at, _next_mark(letters, at, stop, state)
        kept += data[start:at]
        if at == stop:
            break
        in_source = state[_SOURCE_DEPTH] > 0
        member = (_IN_A_SOURCE if in_source else _IN_FIELDS).match(data, at)
        if not member and not is_last and len(data) - at < _LONGEST_MEMBER:
            break
        if member and (not in_source or _holds_ours(member["value"])):
            if not member["comma"] and kept[before := _last_token(kept)] == _COMMA:
                del kept[before:]
            at = member.end()
        else:
            kept.append(_QUOTE)
            at, state[_MODE] = at + 1, _IN_STRING
    return data[at:]


def _holds_ours(value: bytes) -> bool:
    try:
        return is_ours(ROOT, orjson.loads(value))
    except ValueError:
        return False


def _last_token(data: bytearray) -> int:
    at = len(data) - 1
    while at >= 0 and data[at] in _BLANKS:
        at -= 1
    return at


@kernel
def _next_mark(data: NDArray[np.uint8], start: int, stop: int, state: NDArray[np.int64]) -> int:
    """Where the next string begins with our name, at the top of a source or outside any; else ``stop``."""
    mode, depth, source_depth, source_next = state
    at = start
    while at < stop:
        letter = data[at]
        if mode == _IN_STRING:
            mode = _JSON if letter == _QUOTE else _IN_ESCAPE if letter == _BACKSLASH else mode
        elif mode == _IN_ESCAPE:
            mode = _IN_STRING
        elif mode == _AFTER_SLASH:
            mode = _IN_BLOCK_COMMENT if letter == _STAR else _IN_LINE_COMMENT
        elif mode == _IN_LINE_COMMENT:
            mode = _JSON if letter == _NEWLINE else mode
        elif mode != _JSON:
            closes = mode == _AFTER_STAR and letter == _SLASH
            mode = _JSON if closes else _AFTER_STAR if letter == _STAR else _IN_BLOCK_COMMENT
        elif letter == _QUOTE:
            if source_depth in (0, depth) and _begins(data, at, _MARK):
                break
            mode, source_next = _IN_STRING, not source_depth and _begins(data, at, _SOURCE)
        elif letter == _OPEN:
            depth += 1
            source_depth, source_next = depth if source_next else source_depth, False
        elif letter == _CLOSE:
            source_depth = 0 if depth == source_depth else source_depth
            depth -= 1
        elif letter == _COMMA:
            source_next = False
        elif letter == _SLASH:
            mode = _AFTER_SLASH
        at += 1
    state[_MODE], state[_DEPTH] = mode, depth
    state[_SOURCE_DEPTH], state[_SOURCE_NEXT] = source_depth, source_next
    return at


@kernel
def _begins(data: NDArray[np.uint8], at: int, text: bytes) -> bool:
    matched = 0
    while matched < len(text) and at + matched < len(data) and data[at + matched] == text[matched]:
        matched += 1
    return matched == len(text)

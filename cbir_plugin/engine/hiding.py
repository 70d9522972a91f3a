"""Cut our stored values out of the engine's JSON replies, leaving every other byte as it was.

Asking the engine to exclude them instead would make it parse and rewrite each ``_source``, which
reorders keys and rounds long decimals.
"""

import re
from collections.abc import Iterable, Iterator

from cbir_plugin.engine.stored import ROOT

_MARK = f'"{ROOT}'.encode()
# The first branch is only a shortcut: a scan for one byte is several times quicker than one for two.
_STRING = rb'(?>"[^"]*+(?<!\\)"|"(?:[^"\\]++|\\.)*+")'
_FLAT = rb'[^"{}]++|' + _STRING
_KEY = re.compile(_MARK + rb'(?:\.(?:[^"\\]++|\\.)*+)?"\s*+:\s*+')
_INNER = rb"\{(?:" + _FLAT + rb")*+\}"
_VALUE = rb"null|\{(?:" + _FLAT + b"|" + _INNER + rb')*+\}|\[(?:[^"\[\]{}]++|' + _STRING + rb")*+\]"
_MEMBER = re.compile(_KEY.pattern + rb"(?:" + _VALUE + rb")(?P<after>\s*+,|(?=\s*+\}))")
_BLANKS = b" \t\r\n"
_LONGEST_KEY = 1 << 10
_LONGEST_MEMBER = 8 << 20


def hide_stored(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """A stream of JSON without its ``_cbir`` and ``_cbir.*`` members."""
    held = b""
    for chunk in chunks:
        done, held = _cut(held + chunk, last=False)
        if done:
            yield done
    yield _cut(held, last=True)[0]


def without_stored(data: bytes) -> bytes:
    """A whole JSON text without its ``_cbir`` and ``_cbir.*`` members."""
    return _cut(data, last=True)[0]


def _cut(data: bytes, *, last: bool) -> tuple[bytes, bytes]:
    """The bytes that are settled, and those that must wait for more."""
    kept = bytearray()
    start = 0
    while (at := data.find(_MARK, start)) >= 0:
        kept += data[start:at]
        before = _last_token(kept)
        opens_key = before >= 0 and kept[before] in b"{,"
        if opens_key and (member := _MEMBER.match(data, at)):
            if not member["after"] and kept[before] == ord(","):
                del kept[before:]
            start = member.end()
        elif (
            opens_key
            and not last
            and len(data) - at < (_LONGEST_MEMBER if _KEY.match(data, at) else _LONGEST_KEY)
        ):
            return bytes(kept[:before]), bytes(kept[before:]) + data[at:]
        else:
            kept += _MARK
            start = at + len(_MARK)
    kept += data[start:]
    settled = len(kept) if last else max(0, _last_token(kept, len(kept) - len(_MARK)))
    return bytes(kept[:settled]), bytes(kept[settled:])


def _last_token(data: bytearray, end: int | None = None) -> int:
    at = (len(data) if end is None else end) - 1
    while at >= 0 and data[at] in _BLANKS:
        at -= 1
    return at

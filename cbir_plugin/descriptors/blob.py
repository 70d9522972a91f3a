"""The stored form of a picture's descriptors.

A version byte, a count byte, a tag byte and a 16-bit length for each section, the sections, and a CRC-32 of
all that; little-endian. A reader skips the tags that it does not know.
"""

import struct
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from cbir_plugin.descriptors.base import Bytes
from cbir_plugin.descriptors.table import DEFAULT_DESCRIPTORS, DESCRIPTORS
from cbir_plugin.errors import CorruptDataError

VERSION = 1
_ENTRY = struct.Struct("<BH")
_CHECK_BYTES = 4
_CHECKED = 0x2144DF1C  # The CRC-32 of any bytes followed by their own CRC-32.
_BY_TAG = {descriptor.tag: descriptor for descriptor in DESCRIPTORS.values()}


@dataclass(frozen=True, repr=False)
class Description:
    """A picture's descriptors, by name. ``color`` is set when it stands for a colour and not a picture."""

    sections: Mapping[str, bytes]
    color: tuple[int, int, int] | None = None

    @property
    def names(self) -> tuple[str, ...]:
        """The descriptors that it holds."""
        return tuple(self.sections)

    def __getitem__(self, name: str) -> Bytes:
        return np.frombuffer(self.sections[name], np.uint8)

    def __hash__(self) -> int:
        return hash((frozenset(self.sections.items()), self.color))

    def __repr__(self) -> str:
        return f"<Description of {self.color or 'a picture'}: {', '.join(self.names)}>"

    def pack(self) -> bytes:
        """The blob that is stored."""
        entries = [_ENTRY.pack(DESCRIPTORS[name].tag, len(data)) for name, data in self.sections.items()]
        body = b"".join([bytes([VERSION, len(entries)]), *entries, *self.sections.values()])
        return body + zlib.crc32(body).to_bytes(_CHECK_BYTES, "little")

    @classmethod
    def unpack(cls, blob: bytes) -> Description:
        """Read a stored blob, or raise ``CorruptDataError``."""
        return cls({name: bytes(blob[span]) for name, span in _spans(blob).items()})


@dataclass(frozen=True)
class Batch:
    """Many blobs side by side: for each descriptor, one row a blob, and which blobs hold it."""

    sections: dict[str, Bytes]
    present: dict[str, NDArray[np.bool_]]

    @classmethod
    def unpack(cls, blobs: Sequence[bytes], names: Sequence[str] = DEFAULT_DESCRIPTORS) -> Batch:
        """Read the named sections. A corrupt blob holds none, and its rows are zeros."""
        groups: dict[tuple[bytes, int], list[int]] = {}
        for row, blob in enumerate(blobs):
            if header := _checked_header(blob):
                groups.setdefault((header, len(blob)), []).append(row)
        sections = {name: np.zeros((len(blobs), DESCRIPTORS[name].size), np.uint8) for name in names}
        present = {name: np.zeros(len(blobs), np.bool_) for name in names}
        for (header, length), rows in groups.items():
            if not is_intact(blobs[rows[0]]):  # One speaks for all, because they share their header.
                continue
            table = np.frombuffer(b"".join([blobs[row] for row in rows]), np.uint8).reshape(len(rows), -1)
            at = slice(None) if len(rows) == len(blobs) else np.array(rows)
            for name, span in _layout(header, length).items():
                if name in sections:
                    sections[name][at], present[name][at] = table[:, span], True
        return cls(sections, present)

    def take(self, rows: NDArray[np.intp]) -> Batch:
        """The batch of only these blobs."""
        return Batch(
            {name: table[rows] for name, table in self.sections.items()},
            {name: flags[rows] for name, flags in self.present.items()},
        )

    @property
    def intact(self) -> NDArray[np.bool_]:
        """Which blobs could be read."""
        return self.present[DEFAULT_DESCRIPTORS[0]]


def is_intact(blob: bytes) -> bool:
    """Whether ``Description.unpack`` would accept ``blob``."""
    try:
        _spans(blob)
    except CorruptDataError:
        return False
    return True


def _spans(blob: bytes) -> dict[str, slice]:
    if header := _checked_header(blob):
        return _layout(header, len(blob))
    raise _corrupt("fail their checksum")


def _checked_header(blob: bytes) -> bytes | None:
    if len(blob) < 2 + _CHECK_BYTES or zlib.crc32(blob) != _CHECKED:
        return None
    return bytes(blob[: 2 + _ENTRY.size * blob[1]])


@lru_cache(maxsize=64)
def _layout(header: bytes, length: int) -> dict[str, slice]:
    if header[0] != VERSION:
        raise _corrupt(f"have format {header[0]}, and this release reads format {VERSION}")
    if len(header) != 2 + _ENTRY.size * header[1]:
        raise _corrupt("end inside their header")
    spans, at = {}, len(header)
    for tag, size in _ENTRY.iter_unpack(header[2:]):
        if descriptor := _BY_TAG.get(tag):
            if size != descriptor.size or descriptor.name in spans:
                raise _corrupt(f"have a malformed {descriptor.name!r} section")
            spans[descriptor.name] = slice(at, at + size)
        at += size
    if at + _CHECK_BYTES != length:
        raise _corrupt("are not as long as their header says")
    if missing := [name for name in DEFAULT_DESCRIPTORS if name not in spans]:
        raise _corrupt(f"lack the {missing[0]!r} section")
    return spans


def _corrupt(fault: str) -> CorruptDataError:
    return CorruptDataError(f"the stored descriptors {fault}; `cbir reindex` computes them again")

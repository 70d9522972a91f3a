"""A picture's descriptors, and their stored form: a blob.

A blob is a version byte, a count byte, a tag byte and a length for each section, the sections, and a CRC-32
of all that; little-endian. Lengths take 16 bits in version 1 and 32 in version 2, which is used only where
they must. A reader skips the tags that it does not know.
"""

import struct
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from cbir_plugin.descriptors.base import Bytes
from cbir_plugin.descriptors.table import DESCRIPTORS
from cbir_plugin.errors import CorruptDataError

REQUIRED = ("ltp", "dct", "color", "covariance", "edges", "layout")
"""Every blob has held these since the first release. A default that is added later must not join them."""

_ENTRIES = {1: struct.Struct("<BH"), 2: struct.Struct("<BI")}
_CHECK_BYTES = 4
_CHECKED = 0x2144DF1C  # The CRC-32 of any bytes followed by their own CRC-32.
_BY_TAG = {descriptor.tag: descriptor for descriptor in DESCRIPTORS.values()}


@dataclass(frozen=True, repr=False)
class Description:
    """A picture's descriptors, by name."""

    sections: Mapping[str, bytes]

    @property
    def names(self) -> tuple[str, ...]:
        """The descriptors that it holds."""
        return tuple(self.sections)

    def __getitem__(self, name: str) -> Bytes:
        return np.frombuffer(self.sections[name], np.uint8)

    def __hash__(self) -> int:
        return hash(frozenset(self.sections.items()))

    def __repr__(self) -> str:
        return f"<Description: {', '.join(self.names)}>"

    def pack(self) -> bytes:
        """The blob that is stored."""
        version = 1 if max(map(len, self.sections.values())) < 1 << 16 else 2
        entries = [
            _ENTRIES[version].pack(DESCRIPTORS[name].tag, len(data)) for name, data in self.sections.items()
        ]
        body = b"".join([bytes([version, len(entries)]), *entries, *self.sections.values()])
        return body + zlib.crc32(body).to_bytes(_CHECK_BYTES, "little")

    @classmethod
    def unpack(cls, blob: bytes) -> Description:
        """Read a stored blob, or raise ``CorruptDataError``."""
        return cls({name: bytes(blob[span]) for name, span in _spans(blob).items()})


@dataclass(frozen=True)
class Descriptions:
    """Many blobs side by side: for each descriptor, one row a blob, and which blobs hold it.

    Sections that vary in length are padded with zeros to the longest.
    """

    sections: dict[str, Bytes]
    present: dict[str, NDArray[np.bool_]]

    @classmethod
    def unpack(cls, blobs: Sequence[bytes], names: Sequence[str] = REQUIRED) -> Descriptions:
        """Read the named sections. A corrupt blob holds none, and its rows are zeros."""
        groups: dict[tuple[bytes, int], list[int]] = {}
        for row, blob in enumerate(blobs):
            if header := _checked_header(blob):
                groups.setdefault((header, len(blob)), []).append(row)
        # Blobs that share a header and a length are all sound or all not, so one is checked for each group.
        layouts = {key: _layout(*key) for key, rows in groups.items() if is_intact(blobs[rows[0]])}
        sections, present = {}, {}
        for name in names:
            sizes = [spans[name].stop - spans[name].start for spans in layouts.values() if name in spans]
            sections[name] = np.zeros((len(blobs), max(sizes, default=DESCRIPTORS[name].size)), np.uint8)
            present[name] = np.zeros(len(blobs), np.bool_)
        for key, spans in layouts.items():
            rows = groups[key]
            table = np.frombuffer(b"".join([blobs[row] for row in rows]), np.uint8).reshape(len(rows), -1)
            at = slice(None) if len(rows) == len(blobs) else np.array(rows)
            for name in spans.keys() & sections.keys():
                section = table[:, spans[name]]
                sections[name][at, : section.shape[1]], present[name][at] = section, True
        return cls(sections, present)

    def take(self, rows: NDArray[np.intp]) -> Descriptions:
        """The batch of only these blobs."""
        return Descriptions(
            {name: table[rows] for name, table in self.sections.items()},
            {name: flags[rows] for name, flags in self.present.items()},
        )

    @property
    def intact(self) -> NDArray[np.bool_]:
        """Which blobs could be read."""
        return self.present[REQUIRED[0]]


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
    return bytes(blob[: 2 + _ENTRIES.get(blob[0], _ENTRIES[1]).size * blob[1]])


@lru_cache(maxsize=64)
def _layout(header: bytes, length: int) -> dict[str, slice]:
    if not (entry := _ENTRIES.get(header[0])):
        raise _corrupt(f"have format {header[0]}, which this release does not read")
    if len(header) != 2 + entry.size * header[1]:
        raise _corrupt("end inside their header")
    spans, at = {}, len(header)
    for tag, size in entry.iter_unpack(header[2:]):
        if descriptor := _BY_TAG.get(tag):
            if (size != descriptor.size and not descriptor.varies) or descriptor.name in spans:
                raise _corrupt(f"have a malformed {descriptor.name!r} section")
            spans[descriptor.name] = slice(at, at + size)
        at += size
    if at + _CHECK_BYTES != length:
        raise _corrupt("are not as long as their header says")
    if missing := [name for name in REQUIRED if name not in spans]:
        raise _corrupt(f"lack the {missing[0]!r} section")
    return spans


def _corrupt(fault: str) -> CorruptDataError:
    return CorruptDataError(f"the stored descriptors {fault}; `cbir reindex` computes them again")

"""Texture: histograms of local triplet patterns (He 2010, chapter 2), at two scales."""

import numpy as np
from numpy.typing import NDArray

from cbir_plugin.descriptors.base import Bytes, Floats, Frame, SketchedDescriptor
from cbir_plugin.descriptors.histograms import pack_histograms, roots, symmetric_kl
from cbir_plugin.jit import kernel

_CODES = 3**8


def ltp_histogram(grey: Bytes, levels: int = 32, neighbours: int = 8) -> NDArray[np.uint32]:
    """How often each of the 3 ** ``neighbours`` patterns of Eq. 2.6 occurs in ``grey``, shaped (h, w).

    Grey values are first put into ``levels`` groups. Neighbours count clockwise from the top left.
    """
    counts = np.zeros(_CODES, np.uint32)
    _count_patterns(np.require(grey, np.uint8, ["C", "W"]), levels, counts)
    return counts if neighbours == 8 else counts.reshape(-1, 3**neighbours).sum(axis=0, dtype=np.uint32)


@kernel
def _count_patterns(grey: Bytes, levels: int, counts: NDArray[np.uint32]) -> None:
    height, width = grey.shape
    flat = grey.reshape(-1)
    groups = np.empty(len(flat), np.uint8)
    for i in range(len(flat)):
        groups[i] = np.uint16(flat[i] * np.uint16(levels)) >> 8
    # The picture is treated as one long row; the codes that straddle two rows are not counted.
    # Four digits fit in a byte, and a processor takes more bytes at once than longer numbers.
    halves = np.zeros((2, max(len(flat) - 2 * width - 2, 0)), np.uint8)
    centres = groups[width + 1 :]
    for digit, start in enumerate((width, 2 * width, 2 * width + 1, 2 * width + 2, width + 2, 2, 1, 0)):
        codes, others = halves[digit // 4], groups[start:]
        for i in range(len(codes)):
            codes[i] = 3 * codes[i] + (others[i] >= centres[i]) + (others[i] > centres[i])
    for y in range(height - 2):
        high, low = halves[0, y * width :], halves[1, y * width :]
        for x in range(width - 2):
            counts[np.uint32(81 * high[x] + low[x])] += 1


def _bins(most_changes: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The bin of each code, and the order of the bins in a turned picture.

    A pattern shares a bin with its mirror images. Ragged patterns, which change more than ``most_changes``
    times around the ring, are rare: they are pooled by their numbers of darker and of lighter neighbours.
    """
    powers = 3 ** np.arange(8)
    digits = np.arange(_CODES)[:, None] // powers % 3
    ring = np.arange(8)
    mirrors = [ring, (2 - ring) % 8, (6 - ring) % 8, (ring + 4) % 8]
    folded = np.min([digits[:, order] @ powers for order in mirrors], axis=0)
    ragged = (digits != np.roll(digits, 1, axis=1)).sum(axis=1) > most_changes
    pooled = _CODES + (digits == 0).sum(axis=1) // 2 * 5 + (digits == 2).sum(axis=1) // 2
    _, examples, bins = np.unique(np.where(ragged, pooled, folded), return_index=True, return_inverse=True)
    return bins, bins[np.roll(digits[examples], 2, axis=1) @ powers]


_BINS, _TURNED = _bins(3)
_SCALES = 2


def _extract(frame: Frame) -> Bytes:
    planes = frame.ycc[0], frame.half[0]
    return pack_histograms(np.array([np.bincount(_BINS, ltp_histogram(plane)) for plane in planes]))


def _features(sections: Bytes) -> list[Floats]:
    return [roots(sections[:, : len(_TURNED)]), roots(sections[:, len(_TURNED) :])]


DESCRIPTOR = SketchedDescriptor(
    name="ltp",
    tag=1,
    size=_SCALES * len(_TURNED),
    extract=_extract,
    distance=symmetric_kl,
    typical=0.9,
    features=_features,
    turn=lambda section: section.reshape(_SCALES, -1)[:, _TURNED].reshape(-1),
)

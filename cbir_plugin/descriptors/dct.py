"""Contrast by frequency: histograms of 8x8 DCT coefficients (He 2010, chapter 4), taken from pixels."""

import numpy as np
from numpy.typing import NDArray

from cbir_plugin.descriptors.base import Bytes, Floats, Frame, SketchedDescriptor
from cbir_plugin.descriptors.histograms import pack_histograms, roots, symmetric_kl
from cbir_plugin.jit import kernel

ZIGZAG = np.array(
    sorted(np.ndindex(8, 8), key=lambda at: (at[0] + at[1], at[0] if (at[0] + at[1]) % 2 else at[1]))
)
"""The (row, column) of each coefficient, in the order of the thesis's Table 4.1."""
_BASIS = (np.cos(np.outer(np.arange(8), np.arange(8) + 0.5) * np.pi / 8) / 2).astype(np.float32)
_BASIS[0] /= np.sqrt(2)


def block_dct(planes: Bytes, frequencies: int = 8) -> Floats:
    """Eq. 4.4, with no level shift, for every whole 8x8 block of ``planes``, shaped (count, height, width).

    The result is shaped (count, frequencies, frequencies, height // 8, width // 8): vertical frequency first.
    """
    count, height, width = planes.shape
    out = np.empty((count, frequencies, frequencies, height // 8, width // 8), np.float32)
    _transform(np.require(planes, np.uint8, ["C", "W"]), _BASIS, out)
    return out


@kernel
def _transform(planes: Bytes, basis: Floats, out: Floats) -> None:
    line = np.empty(planes.shape[2], np.float32)
    for plane in range(out.shape[0]):
        for top in range(out.shape[3]):
            for down in range(out.shape[1]):
                for i in range(len(line)):
                    line[i] = 0
                for y in range(8):
                    factor, row = basis[down, y], planes[plane, 8 * top + y]
                    for i in range(len(line)):
                        line[i] += factor * np.float32(row[i])
                for across in range(out.shape[2]):
                    factors, results = basis[across], out[plane, down, across, top]
                    for block in range(len(results)):
                        total = np.float32(0)
                        for x in range(8):
                            total += factors[x] * line[8 * block + x]
                        results[block] = total


@kernel
def _count_softly(positions: Floats, counts: Floats) -> None:
    """Share each position of a row, which is at least 0, between the two bins around it."""
    last = np.float32(counts.shape[1] - 1.001)
    for row in range(len(positions)):
        for position in positions[row]:
            position = min(position, last)
            below = np.uint32(position)
            counts[row, below] += np.float32(below + 1) - position
            counts[row, below + 1] += position - np.float32(below)


_AC = ZIGZAG[1:10]
_BINS = 6
_TURNED: NDArray[np.intp] = np.array([_AC.tolist().index([column, row]) for row, column in _AC])


def _extract(frame: Frame) -> Bytes:
    # Colour is taken at half size, below the detail that a JPEG encoder discards.
    return pack_histograms(np.concatenate([_histograms(frame.ycc[:1]), _histograms(frame.half[1:])]))


def _histograms(planes: Bytes) -> Floats:
    """For each plane and each of the first AC coefficients, its magnitudes in bins of equal ratio."""
    sizes = np.abs(block_dct(planes, 4)[:, _AC[:, 0], _AC[:, 1]]).reshape(len(planes) * len(_AC), -1)
    counts = np.zeros((len(sizes), _BINS), np.float32)
    _count_softly(np.log(1 + sizes / 2), counts)
    return counts


def _features(sections: Bytes) -> list[Floats]:
    return [roots(sections[:, : len(_AC) * _BINS]), roots(sections[:, len(_AC) * _BINS :])]


DESCRIPTOR = SketchedDescriptor(
    name="dct",
    tag=2,
    size=3 * len(_AC) * _BINS,
    extract=_extract,
    distance=symmetric_kl,
    typical=7.0,
    features=_features,
    turn=lambda section: section.reshape(3, -1, _BINS)[:, _TURNED].reshape(-1),
)

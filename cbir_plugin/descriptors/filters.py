"""Operations on planes of pixels that several descriptors share."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from cbir_plugin.jit import kernel

type Pixels = NDArray[np.uint8]
RESPONSES = 5


def halve(planes: Pixels) -> Pixels:
    """The mean of each 2x2 square of ``planes``, shaped (count, height, width)."""
    count, height, width = planes.shape
    halved = np.empty((count, height // 2, width // 2), np.uint8)
    _halve(planes, halved)
    return halved


def padded(plane: Pixels) -> NDArray[np.int16]:
    """``plane`` with its outermost pixels repeated once, in a type that holds their differences."""
    out = np.empty((plane.shape[0] + 2, plane.shape[1] + 2), np.int16)
    out[1:-1, 1:-1] = plane
    out[0], out[-1] = out[1], out[-2]
    out[:, 0], out[:, -1] = out[:, 1], out[:, -2]
    return out


def responses(plane: Pixels, cell: int) -> NDArray[np.float32]:
    """The mean size of five filters' responses in each square of ``cell`` pixels a side.

    The filters are: the slope across, the slope down, saddles, light spots and dark spots.
    """
    out = np.zeros((RESPONSES, plane.shape[0] // cell, plane.shape[1] // cell), np.float32)
    _respond(padded(plane), cell, out)
    return out


def pool(planes: NDArray[np.number], cells: int, blur: float) -> NDArray[np.float32]:
    """Means over a grid on the last two axes, ``cells`` a side. Each is a Gaussian, ``blur`` cells wide."""
    return _bells(planes.shape[-2], cells, blur) @ planes @ _bells(planes.shape[-1], cells, blur).T


def mirror_pairs(mirrored: NDArray[np.intp]) -> NDArray[np.intp]:
    """The pairs of positions that mirroring swaps, from the position to which each goes."""
    pairs = np.array([np.arange(mirrored.size), mirrored.reshape(-1)])
    return pairs[:, pairs[0] < pairs[1]].copy()


def fold(rows: NDArray[np.float32], pairs: NDArray[np.intp]) -> NDArray[np.float32]:
    """Vectors that mirroring leaves unchanged: each pair's mean, then half the size of its difference."""
    out = np.empty((len(rows), 2, pairs.shape[1]), np.float32)
    _fold(rows, pairs.view(np.uintp), out)
    return out.reshape(len(rows), pairs.size)


@lru_cache(maxsize=256)
def _bells(length: int, cells: int, blur: float) -> NDArray[np.float32]:
    offsets = ((np.arange(length) + 0.5) * cells / length - 0.5 - np.arange(cells)[:, None]) / blur
    weights = np.where(np.abs(offsets) < 5, np.exp(-(offsets**2) / 2), 0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


@kernel
def _fold(rows: NDArray[np.float32], pairs: NDArray[np.uintp], out: NDArray[np.float32]) -> None:
    for row in range(len(rows)):
        for pair in range(pairs.shape[1]):
            left, right = rows[row, pairs[0, pair]], rows[row, pairs[1, pair]]
            out[row, 0, pair] = (left + right) * np.float32(0.5)
            out[row, 1, pair] = abs(left - right) * np.float32(0.5)


@kernel
def _halve(planes: Pixels, out: Pixels) -> None:
    for plane in range(out.shape[0]):
        for y in range(out.shape[1]):
            upper, lower, row = planes[plane, 2 * y], planes[plane, 2 * y + 1], out[plane, y]
            for x in range(len(row)):
                row[x] = (
                    np.int32(upper[2 * x]) + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1] + 2
                ) >> 2


@kernel
def _respond(plane: NDArray[np.int16], cell: int, out: NDArray[np.float32]) -> None:
    width = plane.shape[1] - 2
    sums = np.zeros((RESPONSES, width), np.int16)
    across, down, saddles, light, dark = sums[0], sums[1], sums[2], sums[3], sums[4]
    for top in range(out.shape[1]):
        for y in range(top * cell, top * cell + cell):
            above, row, below = plane[y], plane[y + 1], plane[y + 2]
            for x in range(width):  # Short loops, because those become vector instructions.
                across[x] += abs(np.int16(row[x + 2] - row[x]))
                down[x] += abs(np.int16(below[x + 1] - above[x + 1]))
            for x in range(width):
                saddles[x] += abs(np.int16(below[x + 2] + above[x] - below[x] - above[x + 2]))
            for x in range(width):
                peak = np.int16(4 * row[x + 1] - row[x] - row[x + 2] - above[x + 1] - below[x + 1])
                light[x] += max(peak, np.int16(0))
                dark[x] -= min(peak, np.int16(0))
        for response in range(RESPONSES):
            means, share = out[response, top], np.float32(1 / cell**2)
            for start in range(cell):
                column_sums = sums[response, start::cell]
                for x in range(len(means)):
                    means[x] += share * column_sums[x]
            for x in range(width):
                sums[response, x] = 0

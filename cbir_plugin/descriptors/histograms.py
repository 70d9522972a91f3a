"""Histograms as bytes, and the distances between sections.

A bin is stored as the square root of its share, in which sampling noise is the same for every bin.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from cbir_plugin.descriptors.base import Bytes, Floats
from cbir_plugin.jit import kernel

_SMOOTHING = 1e-3  # Added to every share, so that an empty bin is unlikely and not impossible.
_SHARES = (np.arange(256) / 255) ** 2 + _SMOOTHING
_DIVERGENCES = (np.subtract.outer(_SHARES, _SHARES) * np.log(np.divide.outer(_SHARES, _SHARES))).astype("f4")


def pack_histograms(counts: NDArray[np.number]) -> Bytes:
    """One byte a bin, for each histogram along the last axis of ``counts``; flattened."""
    totals = np.maximum(counts.sum(axis=-1, keepdims=True), 1e-9)
    return (np.sqrt(counts * (255**2 / totals)) + 0.5).astype(np.uint8).reshape(-1)


def roots(packed: Bytes) -> Floats:
    """The square roots of the shares."""
    return packed * np.float32(1 / 255)


def symmetric_kl(query: Bytes, candidates: Bytes) -> Floats:
    """KL(q, c) + KL(c, q), summed over all the packed histograms in a row, for each candidate row."""
    distances = np.empty(len(candidates), np.float32)
    _sum_table(_DIVERGENCES, np.array(query), np.require(candidates, requirements=["C", "W"]), distances)
    return distances


def squared_distance(features: Callable[[Bytes], list[Floats]]) -> Callable[[Bytes, Bytes], Floats]:
    """The distance for a descriptor that is one block of plain numbers, not of shares."""

    def distance(query: Bytes, candidates: Bytes) -> Floats:
        offsets = features(candidates)[0] - features(query[None])[0]
        return np.vecdot(offsets, offsets)

    return distance


@kernel
def _sum_table(table: Floats, query: Bytes, candidates: Bytes, out: Floats) -> None:
    for row in range(len(candidates)):
        total = np.float32(0)
        for i in range(len(query)):
            total += table[query[i], candidates[row, i]]
        out[row] = total

"""Near codes, without comparing all pairs.

Each round sorts the codes by a random choice of their bits and compares each with the few that follow it.
Near codes agree on most bits, so in some round they land side by side.
"""

import numpy as np
from numpy.typing import NDArray

from cbir_plugin.descriptors.base import Bytes
from cbir_plugin.jit import kernel

_WINDOW = 32
_KEY_BITS = 32
_LEAST_ROUNDS = 16
_ROUNDS_AT_A_THOUSAND = 24
_GROWTH = 0.3  # Each doubling needs one more bit to agree, which it does about four times in five.


def _rounds_for(count: int) -> int:
    """How many rounds keep the chance of meeting about the same at any size."""
    return max(_LEAST_ROUNDS, round(_ROUNDS_AT_A_THOUSAND * (count / 1000) ** _GROWTH))


def nearest_codes(codes: Bytes, most: int) -> NDArray[np.int32]:
    """For each code, the rows of the nearest others, shaped (n, most). Where there are too few, -1."""
    count, words = len(codes), np.ascontiguousarray(codes).view(np.uint64)
    nearest = np.full((count, most), -1, np.int32)
    distances = np.full((count, most), 8 * codes.shape[1], np.int16)
    rng = np.random.default_rng(0)
    for _ in range(_rounds_for(count)):
        order = np.argsort(_keys(codes, rng.permutation(8 * codes.shape[1])[:_KEY_BITS]), kind="stable")
        _meet(words[order], order, nearest, distances)
    return nearest


@kernel
def _keys(codes: Bytes, bits: NDArray[np.int64]) -> NDArray[np.int64]:
    keys = np.zeros(len(codes), np.int64)
    for row in range(len(codes)):
        for bit in bits:
            keys[row] = keys[row] << 1 | codes[row, bit >> 3] >> (bit & 7) & 1
    return keys


@kernel
def _meet(
    words: NDArray[np.uint64],
    rows: NDArray[np.intp],
    nearest: NDArray[np.int32],
    distances: NDArray[np.int16],
) -> None:
    bounds = distances[:, -1][rows]
    for first in range(len(rows)):
        for second in range(first + 1, min(first + 1 + _WINDOW, len(rows))):
            distance = 0
            for word in range(words.shape[1]):
                distance += _ones(words[first, word] ^ words[second, word])
            for one, other in ((first, second), (second, first)):
                if distance < bounds[one]:
                    bounds[one] = _admit(nearest[rows[one]], distances[rows[one]], rows[other], distance)


@kernel
def _ones(word: np.uint64) -> int:
    count = 0
    while word:  # The compiler knows this loop, and emits one instruction.
        word &= word - np.uint64(1)
        count += 1
    return count


@kernel
def _admit(nearest: NDArray[np.int32], distances: NDArray[np.int16], row: int, distance: int) -> int:
    """Put a row into a sorted list unless it is there. Gives the distance that the next must beat."""
    if row not in nearest:
        at = len(nearest) - 1
        while at and distances[at - 1] > distance:
            nearest[at], distances[at] = nearest[at - 1], distances[at - 1]
            at -= 1
        nearest[at], distances[at] = row, distance
    return distances[-1]

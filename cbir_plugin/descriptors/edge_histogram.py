"""The MPEG-7 edge histogram: how often five kinds of edge occur in each part of a 4x4 grid."""

import math

import numpy as np

from cbir_plugin.descriptors.base import Bytes, Descriptor, Floats, Frame

_GRID = 4
_BLOCKS = 1100
_THRESHOLD = 11
_ROOT2 = math.sqrt(2)
# Vertical, horizontal, 45 degrees, 135 degrees and no direction, over a block's quarters in reading order.
_FILTERS = np.array(
    [[1, -1, 1, -1], [1, 1, -1, -1], [_ROOT2, 0, 0, -_ROOT2], [0, _ROOT2, -_ROOT2, 0], [2, -2, -2, 2]]
)
# The standard's eight levels for the share of each kind.
_LEVELS = np.array(
    [
        [0.010867, 0.057915, 0.099526, 0.144849, 0.195573, 0.260504, 0.358031, 0.530128],
        [0.012266, 0.069934, 0.125879, 0.182307, 0.243396, 0.314563, 0.411728, 0.564319],
        [0.004193, 0.025852, 0.046860, 0.068519, 0.093286, 0.123490, 0.161505, 0.228960],
        [0.004174, 0.025924, 0.046232, 0.067163, 0.089655, 0.115391, 0.151904, 0.217745],
        [0.006778, 0.051667, 0.108650, 0.166257, 0.224226, 0.285691, 0.356375, 0.450972],
    ],
    dtype=np.float32,
)
_KINDS = len(_FILTERS)


def _regions() -> Floats:
    """Averages over the 16 parts: each part, the rows, the columns, five 2x2 squares, and all, times five."""
    parts = np.eye(_GRID**2, dtype=np.float32).reshape(_GRID, _GRID, -1)
    corners = ((0, 0), (0, 2), (2, 0), (2, 2), (1, 1))
    squares = [parts[top : top + 2, left : left + 2].mean(axis=(0, 1)) for top, left in corners]
    return np.vstack([*parts, parts.mean(axis=0), parts.mean(axis=1), *squares, 5 * parts.mean(axis=(0, 1))])


_REGIONS = _regions()


def _extract(frame: Frame) -> Bytes:
    height, width, _ = frame.rgb.shape
    half = int(math.sqrt(height * width / _BLOCKS) / 2)
    side = 2 * half
    rows, columns = height // side, width // side
    strips = (
        frame.rgb[: rows * side, : columns * side].reshape(rows, 2, half, -1).sum(axis=2, dtype=np.float32)
    )
    means = strips.reshape(rows, 2, columns, 2, -1).sum(axis=4) / (3 * half * half)
    strengths = np.abs(means.transpose(0, 2, 1, 3).reshape(-1, 4) @ _FILTERS.T)
    kinds = np.where(strengths.max(axis=1) >= _THRESHOLD, strengths.argmax(axis=1), _KINDS)
    parts = np.add.outer(np.arange(rows) * _GRID // rows * _GRID, np.arange(columns) * _GRID // columns)
    counts = np.zeros((_GRID**2, _KINDS + 1))
    np.add.at(counts, (parts.ravel(), kinds), 1)
    shares = counts[:, :_KINDS] / counts.sum(axis=1, keepdims=True)
    return np.abs(shares[:, :, None] - _LEVELS).argmin(axis=2).astype(np.uint8).ravel()


def _shares(sections: Bytes) -> Floats:
    return _LEVELS[np.arange(_KINDS), sections.reshape(-1, _GRID**2, _KINDS) % _LEVELS.shape[1]]


def _distance(query: Bytes, candidates: Bytes) -> Floats:
    """L1 over the local, semi-global and global histograms, as the standard advises."""
    return np.abs(_REGIONS @ (_shares(candidates) - _shares(query))).sum(axis=(1, 2))


DESCRIPTOR = Descriptor(
    name="edge_histogram", tag=32, size=_GRID**2 * _KINDS, extract=_extract, distance=_distance, typical=14.0
)

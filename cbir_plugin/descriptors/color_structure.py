"""The MPEG-7 colour structure descriptor: the share of 8x8 windows in which each HMMD colour appears.

The working size is below that at which the standard starts to subsample.
"""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cbir_plugin.descriptors.base import Bytes, Descriptor, Floats, Frame

_COLORS = 256
_WINDOW = 8
# Five ranges of max - min, each with its own numbers of hue and brightness levels.
_LEAST_DIFFERENCE = np.array([0, 6, 20, 60, 110])
_HUES = np.array([1, 4, 16, 16, 16])
_BRIGHTNESSES = np.array([32, 8, 4, 4, 4])
# Shares map to bytes along these straight pieces, most finely near zero. Only 0 means absent.
_SHARES = (0, 0.037, 0.08, 0.195, 0.32, 1)
_CODES = (1, 26, 46, 81, 116, 255)


def _color_tables() -> tuple[NDArray[np.uint16], NDArray[np.uint16], NDArray[np.uint16]]:
    """By a pixel's highest and lowest channel: its colour at hue 0, its hue levels and their spacing."""
    high, low = np.indices((256, 256)).reshape(2, -1)
    ring = np.searchsorted(_LEAST_DIFFERENCE, np.abs(high - low), side="right") - 1
    first = np.cumsum(_HUES * _BRIGHTNESSES) - _HUES * _BRIGHTNESSES
    least = _LEAST_DIFFERENCE[ring]
    brightness = (high + low - least) * _BRIGHTNESSES[ring] // (511 - 2 * least)
    start, hues, spacing = np.array([first[ring] + brightness, _HUES[ring], _BRIGHTNESSES[ring]], np.uint16)
    return start, hues, spacing


_START, _HUE_LEVELS, _HUE_SPACING = _color_tables()


def _colors(rgb: Bytes) -> NDArray[np.uint16]:
    hue, _, high = map(np.asarray, Image.fromarray(rgb).convert("HSV").split())
    pair = high.astype(np.intp) * 256 + np.minimum(np.minimum(rgb[..., 0], rgb[..., 1]), rgb[..., 2])
    return _START[pair] + hue * _HUE_LEVELS[pair] // 256 * _HUE_SPACING[pair]


def _window_shares(colors: NDArray[np.uint16]) -> NDArray[np.float64]:
    """Each pixel is a set of colours, one bit each, and a window is the union of its pixels."""
    colors = np.pad(colors, [(0, max(0, _WINDOW - size)) for size in colors.shape], mode="edge")
    sets = np.packbits(np.eye(_COLORS, dtype=bool), axis=1).take(colors, axis=0)
    for step in (1, 2, 4):
        sets = sets[:-step] | sets[step:]
        sets = sets[:, :-step] | sets[:, step:]
    counts = [(sets >> bit & 1).sum(axis=0, dtype=np.uint16).sum(axis=0) for bit in range(7, -1, -1)]
    return np.stack(counts, axis=1).ravel() / (sets.shape[0] * sets.shape[1])


def _extract(frame: Frame) -> Bytes:
    shares = _window_shares(_colors(frame.rgb))
    return np.where(shares > 0, np.interp(shares, _SHARES, _CODES), 0).astype(np.uint8)


def _distance(query: Bytes, candidates: Bytes) -> Floats:
    return np.abs(candidates.astype(np.float32) - query).sum(axis=1) / 255


DESCRIPTOR = Descriptor(name="color_structure", tag=34, size=_COLORS, extract=_extract, distance=_distance)

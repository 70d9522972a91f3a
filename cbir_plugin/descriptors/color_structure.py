"""The MPEG-7 colour structure descriptor: the share of 8x8 windows in which each HMMD colour appears.

The working size is below that at which the standard starts to subsample.
"""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cbir_plugin.descriptors.base import Bytes, Descriptor, Floats, Frame
from cbir_plugin.jit import kernel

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


@kernel
def _count_windows(colors: NDArray[np.uint16], counts: NDArray[np.int64]) -> None:
    """Along each band of rows, a pixel adds the windows that hold it and no earlier pixel of its colour."""
    height, width = colors.shape
    counted = np.empty(len(counts), np.int64)
    for top in range(height - _WINDOW + 1):
        for color in range(len(counts)):
            counted[color] = 0
        for x in range(width):
            start, end = x - _WINDOW + 1, min(x, width - _WINDOW) + 1
            for y in range(top, top + _WINDOW):
                color = colors[y, x]
                if counted[color] < end:
                    counts[color] += end - max(start, counted[color])
                    counted[color] = end


def _extract(frame: Frame) -> Bytes:
    colors = _colors(frame.rgb)
    counts = np.zeros(_COLORS, np.int64)
    _count_windows(colors, counts)
    shares = counts / ((colors.shape[0] - _WINDOW + 1) * (colors.shape[1] - _WINDOW + 1))
    return np.where(shares > 0, np.interp(shares, _SHARES, _CODES), 0).astype(np.uint8)


def _distance(query: Bytes, candidates: Bytes) -> Floats:
    return np.abs(candidates.astype(np.float32) - query).sum(axis=1) / 255


DESCRIPTOR = Descriptor(
    name="color_structure", tag=34, size=_COLORS, extract=_extract, distance=_distance, typical=13.0
)

"""Shape: how strong the edges of each direction are, in each cell of a grid."""

import numpy as np
from numpy.typing import NDArray

from cbir_plugin.descriptors.base import Bytes, Floats, Frame, SketchedDescriptor
from cbir_plugin.descriptors.filters import fold, mirror_pairs, padded, pool
from cbir_plugin.descriptors.histograms import squared_distance
from cbir_plugin.jit import kernel

_CELLS = 6
_DIRECTIONS = 6
_PLACES = np.arange(_DIRECTIONS * _CELLS**2).reshape(_DIRECTIONS, _CELLS, _CELLS)
_TURNED = np.roll(np.rot90(_PLACES, axes=(1, 2)), _DIRECTIONS // 2, axis=0).reshape(-1)
_PAIRS = mirror_pairs(_PLACES[-np.arange(_DIRECTIONS), :, ::-1])
_BLUR = 0.4
_AVERAGE = 80  # The byte of a value that equals the picture's mean.


def _extract(frame: Frame) -> Bytes:
    strengths = np.empty((_DIRECTIONS, *frame.half.shape[1:]), np.float32)
    _orient(padded(frame.half[0]), strengths)
    grid = pool(strengths, _CELLS, _BLUR)
    return np.minimum(_AVERAGE * np.sqrt(grid / (grid.mean() + 0.01)) + 0.5, 255).astype(np.uint8).reshape(-1)


@kernel
def _orient(plane: NDArray[np.int16], out: Floats) -> None:
    """The root of each pixel's slope, shared among the directions near its own.

    Angles are doubled, so that a slope and its opposite are the same direction.
    """
    width = out.shape[2]
    cosines, sines = np.empty(width, np.float32), np.empty(width, np.float32)
    angles = np.arange(_DIRECTIONS) * (2 * np.pi / _DIRECTIONS)
    axes = np.cos(angles), np.sin(angles)
    for y in range(out.shape[1]):
        above, row, below = plane[y], plane[y + 1], plane[y + 2]
        for x in range(width):
            across, down = np.float32(row[x + 2] - row[x]), np.float32(below[x + 1] - above[x + 1])
            square = across * across + down * down + np.float32(1e-6)
            scale = np.sqrt(np.sqrt(np.sqrt(square))) / square
            cosines[x], sines[x] = (across * across - down * down) * scale, (across + across) * down * scale
        for direction in range(_DIRECTIONS):
            cosine, sine = np.float32(axes[0][direction]), np.float32(axes[1][direction])
            strengths = out[direction, y]
            for x in range(width):
                along = cosine * cosines[x] + sine * sines[x]
                strengths[x] = along * along if along > 0 else np.float32(0)


def _features(sections: Bytes) -> list[Floats]:
    return [fold(sections * np.float32(1 / _AVERAGE), _PAIRS)]


DESCRIPTOR = SketchedDescriptor(
    name="edges",
    tag=5,
    size=_PLACES.size,
    extract=_extract,
    distance=squared_distance(_features),
    typical=9.0,
    features=_features,
    turn=lambda section: section[_TURNED],
)

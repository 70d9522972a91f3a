"""How much of a picture has a given colour."""

import numpy as np
from numpy.typing import NDArray

from cbir_plugin.descriptors.base import Bytes, Floats
from cbir_plugin.descriptors.color import mixtures

# Linear sRGB to cone responses, and their cube roots to lightness and two opponent axes (Ottosson's Oklab).
_CONES = np.array([[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.6300]])
_OPPONENTS = np.array([[0.2105, 0.7936, -0.0041], [1.9780, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]])
_LIGHTNESS = 0.11
_HUE = 0.25
_VIVID = 0.04  # Past this chroma a colour's hue is what matters: photos are duller than a screen's colours.
_BACKDROP_LEVEL = 245
_BACKDROP_WEIGHT = 0.1


def prominence(colors: NDArray[np.number], sections: Bytes) -> Floats:
    """The share of each picture that is near each RGB colour, shaped (colours, pictures).

    ``sections`` are those of the ``color`` descriptor. Pure white counts for little, being mostly a backdrop.
    """
    weights, means, _ = mixtures(sections)
    weights = weights * np.where(means.min(axis=-1) > _BACKDROP_LEVEL, _BACKDROP_WEIGHT, 1)
    weights /= weights.sum(axis=-1, keepdims=True)
    parts = _perceived(means)
    shares = np.empty((len(colors), len(sections)), np.float32)
    for row, color in enumerate(_perceived(colors)):
        offsets = parts - color
        shares[row] = np.vecdot(weights, (1 + np.vecdot(offsets, offsets) / 4) ** -2)
    return shares


def _perceived(rgb: NDArray[np.number]) -> Floats:
    """Coordinates in which a distance of 1 is a clearly different shade of the same colour."""
    linear = (rgb / 255) ** 2.2 + 0.002
    lab = np.cbrt(linear @ _CONES.T) @ _OPPONENTS.T
    lab[..., :1] /= _LIGHTNESS
    lab[..., 1:] /= _HUE * (np.hypot(lab[..., 1:2], lab[..., 2:]) + _VIVID)
    return lab.astype(np.float32)

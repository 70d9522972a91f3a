"""Composition: where the picture is light and where it is dark, as a 16x16 grey thumbnail.

The thumbnail is stretched to the range of a byte, so that a faint pattern survives. Its darkest and lightest
greys follow it.
"""

import numpy as np

from cbir_plugin.descriptors.base import Bytes, Floats, Frame, SketchedDescriptor
from cbir_plugin.descriptors.filters import fold, mirror_pairs, pool
from cbir_plugin.descriptors.histograms import squared_distance

SIDE = 16
BLUR = 0.62  # Enough that a shifted picture gives a shifted thumbnail, with little aliasing.
_FAINT = 6  # A standard deviation, in grey levels, below which a pattern counts for little.
_PLACES = np.arange(SIDE**2).reshape(SIDE, SIDE)
_PAIRS = mirror_pairs(_PLACES[:, ::-1])
_TURNED = np.append(np.rot90(_PLACES), (-2, -1))


def thumbnails(sections: Bytes) -> Floats:
    """Grey levels above each picture's darkest, shaped (n, SIDE, SIDE)."""
    steps = (sections[:, -1] - sections[:, -2].astype(np.float32)) / 255
    return np.multiply(sections[:, :-2], steps[:, None], dtype=np.float32).reshape(-1, SIDE, SIDE)


def _extract(frame: Frame) -> Bytes:
    greys = pool(frame.half[0], SIDE, BLUR).reshape(-1).clip(0, 255)
    darkest, lightest = np.floor(greys.min()), np.ceil(greys.max())
    stretched = (greys - darkest) * (255 / max(lightest - darkest, 1)) + 0.5
    return np.append(stretched, (darkest, lightest)).astype(np.uint8)


def _features(sections: Bytes) -> list[Floats]:
    values = thumbnails(sections).reshape(len(sections), SIDE**2)
    values -= values.sum(axis=1, keepdims=True) / SIDE**2
    values /= np.sqrt(np.vecdot(values, values))[:, None] + SIDE * _FAINT
    return [fold(values, _PAIRS)]


DESCRIPTOR = SketchedDescriptor(
    name="layout",
    tag=6,
    size=SIDE**2 + 2,
    extract=_extract,
    distance=squared_distance(_features),
    typical=0.6,
    features=_features,
    turn=lambda section: section[_TURNED],
)

"""Composition: where the picture is light and where it is dark, as a 16x16 grey thumbnail."""

import numpy as np

from cbir_plugin.descriptors.base import Bytes, Floats, Frame, SketchedDescriptor
from cbir_plugin.descriptors.filters import fold, pool
from cbir_plugin.descriptors.histograms import squared_distance

SIDE = 16
_FAINT = 6  # A standard deviation, in grey levels, below which a pattern counts for little.


def _extract(frame: Frame) -> Bytes:
    return (pool(frame.half[0], SIDE) + 0.5).astype(np.uint8).reshape(-1)


def _features(sections: Bytes) -> list[Floats]:
    values = sections.astype(np.float32)
    values -= values.mean(axis=1, keepdims=True)
    values /= np.sqrt(np.vecdot(values, values))[:, None] + SIDE * _FAINT
    grids = values.reshape(-1, SIDE, SIDE)
    return [fold(grids, grids[..., ::-1])]


DESCRIPTOR = SketchedDescriptor(
    name="layout",
    tag=6,
    size=SIDE**2,
    extract=_extract,
    distance=squared_distance(_features),
    typical=0.6,
    features=_features,
    turn=lambda section: np.rot90(section.reshape(SIDE, SIDE)).reshape(-1),
)

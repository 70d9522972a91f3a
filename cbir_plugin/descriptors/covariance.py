"""What goes with what: the covariance of colour, contrast and position over the picture.

It says, for one, that the green is finely textured and lies low. The matrix is stored as its logarithm, in
which Euclidean distance is meaningful, followed by the means.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from cbir_plugin.descriptors.base import Bytes, Floats, Frame, SketchedDescriptor
from cbir_plugin.descriptors.filters import RESPONSES, responses
from cbir_plugin.descriptors.histograms import squared_distance

# The variables: three colours, two colour slopes, the responses at three scales, and three of position.
_FIRST_RESPONSE = 5
_RADIUS, _DOWN, _ACROSS = range(_FIRST_RESPONSE + 3 * RESPONSES, _FIRST_RESPONSE + 3 * RESPONSES + 3)
_VARIABLES = _ACROSS + 1
_ROWS, _COLUMNS = np.triu_indices(_VARIABLES)
_NOISE = 0.02 * np.eye(_VARIABLES)
# Bytes are 128 + value / step. An entry off the diagonal stands for two, and is smaller.
_STEPS = np.r_[np.where(_ROWS == _COLUMNS, 1 / 24, 1 / 64), np.full(_RADIUS, 1 / 8)]
_WEIGHTS = (_STEPS * np.r_[np.where(_ROWS == _COLUMNS, 1, 2**0.5), np.full(_RADIUS, 0.5)]).astype(np.float32)
_SIDED = np.flatnonzero((_COLUMNS == _ACROSS) & (_ROWS != _ACROSS))
_CHROMA = (np.sign(np.arange(256) - 128) * np.abs(np.arange(256) - 128) ** 0.5).astype(np.float32)


def _extract(frame: Frame) -> Bytes:
    _, height, width = frame.quarter.shape
    maps = np.empty((_VARIABLES, height, width), np.float32)
    maps[0] = frame.quarter[0] * np.float32(1 / 32)
    maps[1:3] = _CHROMA.take(frame.quarter[1:])
    for plane in (1, 2):
        across, down = responses(frame.quarter[plane], 1)[:2]
        maps[2 + plane] = np.sqrt(across + down)
    np.sqrt(frame.contrast.reshape(-1, height, width), out=maps[_FIRST_RESPONSE:_RADIUS])
    maps[_RADIUS:] = _positions(height, width)

    samples = maps.reshape(_VARIABLES, -1)
    means = samples.sum(axis=1) / samples.shape[1]
    samples -= means[:, None]
    variances, axes = np.linalg.eigh(samples @ samples.T / samples.shape[1] + _NOISE)
    logarithm = (axes * np.log(variances)) @ axes.T
    values = np.concatenate([logarithm[_ROWS, _COLUMNS], means[:_RADIUS]])
    return (np.rint(values / _STEPS).clip(-127, 127) + 128).astype(np.uint8)


@lru_cache(maxsize=64)
def _positions(height: int, width: int) -> Floats:
    down, across = np.meshgrid(*((np.arange(n) + 0.5) * (6 / n) - 3 for n in (height, width)), indexing="ij")
    return np.array([1.7 * np.hypot(down, across), down, across], np.float32)


def _features(sections: Bytes) -> list[Floats]:
    values = (sections - np.float32(128)) * _WEIGHTS
    values[:, _SIDED] = np.abs(values[:, _SIDED])
    return [values]


def _turning() -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Where each byte of a turned picture comes from, and whether it changes sign."""
    source = np.arange(_VARIABLES)
    for across in (*range(_FIRST_RESPONSE, _RADIUS, RESPONSES), _DOWN):
        source[across], source[across + 1] = across + 1, across
    place = np.zeros((_VARIABLES, _VARIABLES), np.intp)
    place[_ROWS, _COLUMNS] = place[_COLUMNS, _ROWS] = np.arange(len(_ROWS))
    order = np.r_[place[source[_ROWS], source[_COLUMNS]], len(_ROWS) + source[:_RADIUS]]
    return order, np.r_[(_ROWS == _DOWN) != (_COLUMNS == _DOWN), np.zeros(_RADIUS, np.bool_)]


_TURNED, _NEGATED = _turning()

DESCRIPTOR = SketchedDescriptor(
    name="covariance",
    tag=4,
    size=len(_STEPS),
    extract=_extract,
    distance=squared_distance(_features),
    typical=27.0,
    features=_features,
    turn=lambda section: np.where(_NEGATED, -section[_TURNED], section[_TURNED]),
)

"""The MPEG-7 scalable colour descriptor: an HSV histogram, compared by its Haar coefficients.

The histogram's 4-bit levels are stored, from which the coefficients follow exactly.
"""

import numpy as np
from PIL import Image

from cbir_plugin.descriptors.base import Bytes, Descriptor, Floats, Frame

_BINS = 256
_HUE, _SATURATION, _VALUE = 2, 1, 0
_FULL_SHARE = 0.4
_EXPONENT = 0.4


def _haar() -> Floats:
    """The transform as a matrix: differences of neighbouring bins, then the same on their sums, 8 times."""
    sums = np.eye(_BINS, dtype=np.float32).reshape(4, 4, 16, _BINS)
    differences = []
    for axis in (_HUE, _SATURATION, _VALUE, _HUE, _SATURATION, _VALUE, _HUE, _HUE):
        even, odd = (sums.take(np.arange(start, sums.shape[axis], 2), axis) for start in (0, 1))
        differences.append((odd - even).reshape(-1, _BINS))
        sums = even + odd
    return np.vstack([sums.reshape(1, _BINS), *reversed(differences)])


_HAAR = _haar()


def _extract(frame: Frame) -> Bytes:
    hue, saturation, value = map(np.asarray, Image.fromarray(frame.rgb).convert("HSV").split())
    bins = value // 64 * 64 + saturation // 64 * 16 + hue // 16
    shares = np.bincount(bins.ravel(), minlength=_BINS) / bins.size
    return np.rint(15 * np.minimum(shares / _FULL_SHARE, 1) ** _EXPONENT).astype(np.uint8)


def _distance(query: Bytes, candidates: Bytes) -> Floats:
    return np.abs((candidates.astype(np.float32) - query) @ _HAAR.T).sum(axis=1)


DESCRIPTOR = Descriptor(
    name="scalable_color", tag=33, size=_BINS, extract=_extract, distance=_distance, typical=1000.0
)

"""Colour: a histogram."""

import numpy as np

from cbir_plugin.descriptors.base import Bytes, Frame, SketchedDescriptor
from cbir_plugin.descriptors.histograms import pack_histograms, roots, symmetric_kl


def _extract(frame: Frame) -> Bytes:
    cells = frame.rgb[::3, ::3].reshape(-1, 3) // 52
    return pack_histograms(np.bincount(cells @ np.array([25, 5, 1]), minlength=125))


DESCRIPTOR = SketchedDescriptor(
    name="color",
    tag=3,
    size=125,
    extract=_extract,
    distance=symmetric_kl,
    typical=4.0,
    features=lambda sections: [roots(sections)],
    turn=lambda section: section,
)

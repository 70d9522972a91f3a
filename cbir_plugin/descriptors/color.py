"""Colour: a Gaussian mixture of RGB (He 2010, chapter 3), and histograms of the subject and of the rim.

The subject's histogram weighs each pixel by the contrast around it, so a plain background hardly counts.
"""

import numpy as np

from cbir_plugin.descriptors.base import Bytes, Floats, Frame, SketchedDescriptor
from cbir_plugin.descriptors.histograms import pack_histograms, roots, symmetric_kl
from cbir_plugin.jit import kernel
from cbir_plugin.mixtures.emass import emass
from cbir_plugin.mixtures.gaussian import Mixture
from cbir_plugin.mixtures.steps import Reals
from cbir_plugin.mixtures.ut import ut_distance

_LEVELS = 5
_BINS = _LEVELS**3
_HISTOGRAM_BYTES = 2 * _BINS
# Where each value of Y, Cb and Cr lies among the levels. Those of colour crowd towards grey, as photos do.
_CHROMA = 0.5 + 0.5 * np.tanh((np.arange(256) - 128) / 25)
_POSITIONS = (np.array([np.arange(256) / 255, _CHROMA, _CHROMA]) * (_LEVELS - 1.001)).astype(np.float32)

_PARTS = 8
_PART_BYTES = 10  # The root of the weight, the mean, and the lower triangle of the Cholesky factor.
_ROWS, _COLUMNS = np.tril_indices(3)
_ROW_STARTS = (4, 5, 7)
_BLUR = 100.0  # Added to variances before comparing, so that near shades count as near.
_ROUNDING = 1e-3  # The error of UT in single precision.
_FARTHEST = 20  # UT has no bound, and one colour that a candidate lacks must not outweigh all else.


def mixtures(sections: Bytes) -> Mixture:
    """The mixture in a section, or a batch of them, slightly blurred."""
    parts = np.array(sections[..., _HISTOGRAM_BYTES:]).reshape(*sections.shape[:-1], _PARTS, _PART_BYTES)
    weights = parts[..., 0].astype(float) ** 2 + 1e-3
    covariances = np.empty((*weights.shape, 3, 3))
    _square(parts.reshape(-1, _PART_BYTES), covariances.reshape(-1, 3, 3))
    return Mixture(weights / weights.sum(axis=-1, keepdims=True), parts[..., 1:4].astype(float), covariances)


@kernel
def _square(parts: Bytes, covariances: Reals) -> None:
    """Each part's Cholesky factor times its transpose, plus the blur."""
    for at in range(len(parts)):
        for i in range(3):
            for j in range(i + 1):
                total = _BLUR if i == j else 0
                for k in range(j + 1):
                    total += (parts[at, _ROW_STARTS[i] + k] - 128.0) * (parts[at, _ROW_STARTS[j] + k] - 128.0)
                covariances[at, i, j] = covariances[at, j, i] = total


def subject_distance(query: Bytes, candidates: Bytes) -> Floats:
    """The KL divergence of the subjects' histograms alone, which turning and trimming change least."""
    return symmetric_kl(query[:_BINS], candidates[:, :_BINS])


def _extract(frame: Frame) -> Bytes:
    contrast = frame.contrast[1, 0] + frame.contrast[1, 1]
    counts = np.zeros((2, _BINS), np.float32)
    _count_colors(frame.quarter, contrast, _POSITIONS, counts)

    mixture = emass(frame.rgb[4::8, 4::8].reshape(-1, 3).astype(float), _PARTS)
    parts = np.zeros((_PARTS, _PART_BYTES))
    used = parts[: len(mixture.weights)]
    used[:, 0], used[:, 1:4] = 255 * np.sqrt(mixture.weights), mixture.means
    used[:, 4:] = np.linalg.cholesky(mixture.covariances)[:, _ROWS, _COLUMNS] + 128
    return np.concatenate([pack_histograms(counts), np.rint(parts).clip(0, 255).astype(np.uint8).reshape(-1)])


@kernel
def _count_colors(planes: Bytes, contrast: Floats, positions: Floats, counts: Floats) -> None:
    """Share each pixel among the eight bins around its colour, in both histograms."""
    height, width = contrast.shape
    for y in range(height):
        for x in range(width):
            subject = (contrast[y, x] + 0.1) / (contrast[y, x] + 15)
            rim = (((2 * y + 1) / height - 1) ** 2 + ((2 * x + 1) / width - 1) ** 2) ** 2
            rim /= rim + 0.3
            a, b, c = (
                positions[0, planes[0, y, x]],
                positions[1, planes[1, y, x]],
                positions[2, planes[2, y, x]],
            )
            first = (int(a) * _LEVELS + int(b)) * _LEVELS + int(c)
            a, b, c = a - int(a), b - int(b), c - int(c)
            for i in range(2):
                for j in range(2):
                    for k in range(2):
                        share = (a if i else 1 - a) * (b if j else 1 - b) * (c if k else 1 - c)
                        at = np.uint64(first + (i * _LEVELS + j) * _LEVELS + k)
                        counts[0, at] += share * subject
                        counts[1, at] += share * rim


def _distance(query: Bytes, candidates: Bytes) -> Floats:
    histograms = symmetric_kl(query[:_HISTOGRAM_BYTES], candidates[:, :_HISTOGRAM_BYTES])
    parts = ut_distance(mixtures(query), mixtures(candidates)) - _ROUNDING
    return histograms + parts.clip(0, _FARTHEST).astype(np.float32)


DESCRIPTOR = SketchedDescriptor(
    name="color",
    tag=3,
    size=_HISTOGRAM_BYTES + _PARTS * _PART_BYTES,
    extract=_extract,
    distance=_distance,
    typical=8.0,
    features=lambda sections: [roots(sections[:, :_BINS]), roots(sections[:, _BINS:_HISTOGRAM_BYTES])],
    turn=lambda section: section,
)

"""Texture: the thesis's triplet patterns, and as baselines binary and ternary patterns and MRSAR."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from pydantic import Field

from cbir_plugin.descriptors.base import Floats
from cbir_plugin.descriptors.ltp import ltp_histogram
from cbir_plugin.evaluation.extra import require
from cbir_plugin.evaluation.labelled import Positions
from cbir_plugin.evaluation.methods.base import Distances, Levels, Method, Picture
from cbir_plugin.evaluation.methods.histograms import EMPTY_SHARE, EmptyShare, Histograms, kl_divergence

_Threshold = Annotated[int, Field(ge=1, le=255)]
# Clockwise from the top left, as in Figure 2.4. The last four are opposite the first four.
_NEIGHBOURS = ((-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1))
_SAR_REACHES = (2, 3, 4)
_SAR_CELL = 7
_RIDGE = 1e-4


class Gaussian(NamedTuple):
    mean: NDArray[np.float64]
    precision: NDArray[np.floating]


def ltp(
    levels: Levels = 32, neighbours: Annotated[int, Field(ge=1, le=8)] = 8, empty: EmptyShare = EMPTY_SHARE
) -> Method[Histograms]:
    """Local triplet patterns with S levels and N neighbours, by KL."""

    def extract(picture: Picture) -> Histograms:
        return Histograms.of([ltp_histogram(picture.grey(), levels, neighbours)])

    return Method(extract, partial(kl_divergence, empty=empty))


def lbp() -> Method[Histograms]:
    """Local binary patterns on a circle of 8 neighbours, by KL."""

    def extract(picture: Picture) -> Histograms:
        codes = require("skimage.feature").local_binary_pattern(picture.grey(), 8, 1)[1:-1, 1:-1]
        return Histograms.of([np.bincount(codes.astype(np.intp).ravel())])

    return Method(extract, kl_divergence)


def soft_lbp(fuzziness: _Threshold = 4) -> Method[Histograms]:
    """Soft binary patterns (Eq. 2.7 to 2.9), by KL."""

    def extract(picture: Picture) -> Histograms:
        ones = np.clip(0.5 + _differences(picture) / np.float32(2 * fuzziness), 0, 1).reshape(8, -1)
        return Histograms.of([_memberships(ones[4:]) @ _memberships(ones[:4]).T])

    return Method(extract, kl_divergence)


def ternary(threshold: _Threshold = 1) -> Method[Histograms]:
    """Tan and Triggs's upper and lower patterns, by KL."""

    def extract(picture: Picture) -> Histograms:
        differences = _differences(picture)
        weights = 2 ** np.arange(8, dtype=np.float32)
        codes = (np.tensordot(weights, side >= threshold, 1) for side in (differences, -differences))
        return Histograms.of(np.bincount(part.astype(np.intp).ravel(), minlength=256) for part in codes)

    return Method(extract, kl_divergence)


def mrsar() -> Method[Gaussian]:
    """Autoregressive models of 21x21 windows at three scales, by the Mahalanobis distance."""

    def extract(picture: Picture) -> Gaussian:
        grey = picture.grey().astype(np.float32)
        features = np.hstack([_autoregression(grey, reach) for reach in _SAR_REACHES])
        covariance = np.cov(features.T, bias=True) + _RIDGE * np.eye(features.shape[1])
        return Gaussian(features.mean(axis=0), np.linalg.inv(covariance))

    return Method(extract, _mahalanobis)


def _shifted(plane: Floats, down: int, right: int, margin: int) -> Floats:
    height, width = plane.shape
    return plane[margin + down : height - margin + down, margin + right : width - margin + right]


def _differences(picture: Picture) -> Floats:
    """Each inner pixel's eight neighbours, less the pixel."""
    grey = picture.grey().astype(np.float32)
    return np.array([_shifted(grey, *offset, 1) for offset in _NEIGHBOURS]) - _shifted(grey, 0, 0, 1)


def _memberships(ones: Floats) -> Floats:
    """From the chances that each of b bits is set, the chance of each of the 2**b codes."""
    chances = np.ones((1, ones.shape[1]), dtype=np.float32)
    for one in ones:
        chances = np.vstack([chances * (1 - one), chances * one])
    return chances


def _autoregression(grey: Floats, reach: int) -> NDArray[np.float64]:
    """For each window, the least-squares weights of four pairs of opposite neighbours, and the error left."""
    margin = max(_SAR_REACHES)
    around = np.array([_shifted(grey, down * reach, right * reach, margin) for down, right in _NEIGHBOURS])
    centre = _shifted(grey, 0, 0, margin)[None]
    terms = np.concatenate([np.ones_like(centre), around[:4] + around[4:], centre]).astype(np.float64)
    cells = sliding_window_view(terms, (_SAR_CELL, _SAR_CELL), (1, 2))[:, ::_SAR_CELL, ::_SAR_CELL]
    cells = np.moveaxis(cells, 0, 2).reshape(*cells.shape[1:3], len(terms), -1)
    sums = sliding_window_view(cells @ cells.swapaxes(2, 3), (3, 3), (0, 1)).sum(axis=(4, 5))
    moments = sums.reshape(-1, len(terms), len(terms)) / (3 * _SAR_CELL) ** 2
    covariance = moments[:, 1:, 1:] - moments[:, 1:, :1] * moments[:, :1, 1:]
    weights = np.linalg.solve(covariance[:, :4, :4] + _RIDGE * np.eye(4), covariance[:, :4, 4:])[..., 0]
    error = covariance[:, 4, 4] - (weights * covariance[:, 4, :4]).sum(axis=1)
    return np.column_stack([weights, np.sqrt(np.maximum(error, 0))])


def _mahalanobis(collection: Sequence[Gaussian]) -> Distances:
    """From the query's mean to each target's Gaussian."""
    means, precisions = (np.array(part) for part in zip(*collection, strict=True))

    def distances(queries: Positions) -> NDArray[np.float64]:
        offsets = means[None, queries] - means[:, None]
        return ((offsets @ precisions) * offsets).sum(axis=2).T

    return distances

"""The baselines that count levels or colours: histograms and correlograms."""

import math
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from cbir_plugin.evaluation.extra import require
from cbir_plugin.evaluation.methods.base import Levels, Method, Picture
from cbir_plugin.evaluation.methods.histograms import Histograms, kl_divergence, l1_distance

_Reach = Annotated[int, Field(ge=1, le=16)]
_HUANG_DISTANCES = (1, 3, 5, 7)


def grey_histogram(levels: Levels = 256) -> Method[Histograms]:
    """Grey levels, by KL."""

    def extract(picture: Picture) -> Histograms:
        return Histograms.of([np.bincount(picture.grey(levels).ravel())])

    return Method(extract, kl_divergence)


def rgb_histogram() -> Method[Histograms]:
    """A histogram for each of R, G and B, by KL."""

    def extract(picture: Picture) -> Histograms:
        return Histograms.of(np.bincount(plane, minlength=256) for plane in picture.rgb.reshape(-1, 3).T)

    return Method(extract, kl_divergence)


def rgb_3d_histogram(levels: Annotated[int, Field(ge=2, le=32)] = 8) -> Method[Histograms]:
    """One histogram of the RGB cube, by KL."""
    return Method(lambda picture: Histograms.of([np.bincount(picture.colors(levels).ravel())]), kl_divergence)


def correlogram(
    levels: Annotated[int, Field(ge=2, le=64)] = 32, distance: _Reach = 1
) -> Method[NDArray[Any]]:
    """How often each pair of grey levels lies a distance apart, by L1."""
    return Method(lambda picture: _pairs(picture.grey(levels), levels, distance), l1_distance)


def autocorrelogram(levels: Levels = 64, distance: _Reach = 1) -> Method[NDArray[Any]]:
    """The same for pairs of equal levels only, by L1."""
    return Method(
        lambda picture: _pairs(picture.grey(levels), levels, distance).diagonal().copy(), l1_distance
    )


def color_correlogram(levels: Annotated[int, Field(ge=2, le=6)] = 4) -> Method[NDArray[Any]]:
    """Huang's: the chance that a colour recurs 1, 3, 5 and 7 pixels away, by L1."""

    def extract(picture: Picture) -> NDArray[np.float64]:
        colors = picture.colors(levels).astype(np.uint8)
        pairs = np.array([_pairs(colors, levels**3, distance) for distance in _HUANG_DISTANCES])
        return pairs.diagonal(axis1=1, axis2=2) / np.maximum(pairs.sum(axis=2), np.finfo(float).tiny)

    return Method(extract, l1_distance)


def _pairs(labels: NDArray[np.uint8], levels: int, distance: int) -> NDArray[np.float64]:
    """The share of each ordered pair of labels among the pixels that lie ``distance`` king's moves apart."""
    cooccurrence = require("skimage.feature").graycomatrix
    side = range(-distance, distance)
    half_ring = [(distance, step + 1) for step in side] + [(step, distance) for step in side]
    counts = np.zeros((levels, levels))
    for down, right in half_ring:
        counts += cooccurrence(labels, [math.hypot(down, right)], [math.atan2(down, right)], levels)[
            ..., 0, 0
        ]
    return (counts + counts.T) / (2 * counts.sum())

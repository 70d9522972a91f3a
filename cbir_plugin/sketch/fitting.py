"""Learning a projection and cells from a sample of pictures, with no labels."""

import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cbir_plugin.descriptors.base import Bytes, Floats
from cbir_plugin.descriptors.prominence import prominence
from cbir_plugin.sketch.projection import Input, Projection, feature_blocks, unit

_WHITENING = 0.9  # Axes are scaled by their standard deviation to minus this power.
_NOISE = 2e-5  # A variance that rounding to bytes and recompression can explain.
_JOINT_AXES = 160
_JOINT_SAMPLE = 10_000
_VECTOR_AXES = 256
_CELL_ROUNDS = 6
_CHUNK = 512
SWATCH_LEVELS = np.linspace(0, 255, 7)


def fit_blocks(inputs: tuple[Input, ...], sections: Mapping[str, Bytes]) -> Projection:
    """The principal axes of each block, scaled so that a typical picture's vector is about 1 long."""
    means, scaled_axes = [], []
    for (_, count, _), block in zip(inputs, feature_blocks(inputs, sections), strict=True):
        means.append(block.mean(axis=0, dtype=np.float64).astype(np.float32))
        centred = block - means[-1]
        variances, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64) / len(block))
        count = min(count, len(block) // 2)
        variances = variances[-count:] + 1e-4 * variances[-1] + _NOISE
        scales = variances ** (-_WHITENING / 2) / np.sqrt((variances ** (1 - _WHITENING)).sum())
        scaled_axes.append((axes[:, -count:] * scales).astype(np.float32))
    return Projection(inputs, tuple(means), tuple(scaled_axes))


class Discriminant(NamedTuple):
    """How ``fit_joint`` works. The higher ``power`` is, the less the weak directions count."""

    neighbours: int
    rounds: int
    shrinkage: float
    power: float


_FOR_PAPERS = Discriminant(neighbours=4, rounds=2, shrinkage=0.4, power=0.75)
_FOR_VECTORS = Discriminant(neighbours=8, rounds=3, shrinkage=0.2, power=1.5)
"""A network's neighbours are more often of one kind, so more of them can be trusted."""


def fit_vector_axes(centred: Floats) -> Floats:
    """From a network's centred vectors to their part of the sketch. Whitening would ruin them."""
    principal = np.linalg.eigh(centred.T @ centred)[1][:, -min(_VECTOR_AXES, len(centred) // 2) :]
    return principal @ fit_joint(unit(centred @ principal), _FOR_VECTORS)


def fit_joint(sketches: Floats, how: Discriminant = _FOR_PAPERS) -> Floats:
    """The directions in which the pictures differ much, and nearest neighbours differ little.

    This is a discriminant analysis in which a picture's neighbours stand in for its class. Each round
    uses the neighbours that the round before found.
    """
    points = projected = sketches[:_JOINT_SAMPLE]
    count, width = points.shape
    total = (points.T @ points).astype(np.float64) / count
    for _ in range(how.rounds):
        within = np.zeros((width, width))
        for column in _neighbours(projected, how.neighbours).T:
            steps = points - points[column]
            within += steps.T @ steps / (2 * count * how.neighbours)
        within += (how.shrinkage * np.trace(within) + 1e-3) / width * np.eye(width)
        whiten = np.linalg.inv(np.linalg.cholesky(within)).T
        ratios, axes = np.linalg.eigh(whiten.T @ total @ whiten)
        ratios = ratios[-_JOINT_AXES:].clip(1e-3)
        joint = (whiten @ axes[:, -_JOINT_AXES:] * (ratios / (1 + ratios)) ** how.power).astype(np.float32)
        projected = unit(points @ joint)
    return joint


def fit_cells(sketches: Floats, count: int) -> Floats:
    """Spherical k-means, started from the first ``count`` sketches. Returns the centres."""
    centres = sketches[:count]
    for _ in range(_CELL_ROUNDS):
        sums = 1e-3 * centres  # A cell that is left empty stays where it was.
        np.add.at(sums, nearest(sketches, centres), sketches)
        centres = unit(sums)
    return centres


def fit_swatches(sketches: Floats, color_sections: Bytes) -> Floats:
    """For each colour of an RGB grid, the direction in which sketches show more of it."""
    colors = np.array(list(itertools.product(SWATCH_LEVELS, repeat=3)))
    return unit(fit_slopes(sketches, prominence(colors, color_sections) ** 2, 1), 1e-12)


def fit_slopes(sketches: Floats, measures: Floats, ridge: float) -> Floats:
    """For each row of ``measures``, the direction in which sketches have more of it: a ridge regression."""
    centred = sketches - sketches.mean(axis=0)
    scatter = (centred.T @ centred).astype(np.float64)
    scatter += ridge * (np.trace(scatter) + 1e-3) / len(scatter) * np.eye(len(scatter))
    return np.linalg.solve(scatter, (measures @ centred).T).T.astype(np.float32)


def nearest(sketches: Floats, centres: Floats) -> NDArray[np.intp]:
    """The number of the centre nearest to each sketch."""
    numbers = np.empty(len(sketches), np.intp)
    for rows, cosines in _cosines(sketches, centres):
        numbers[rows] = cosines.argmax(axis=1)
    return numbers


def _neighbours(sketches: Floats, count: int) -> NDArray[np.intp]:
    numbers = np.empty((len(sketches), count), np.intp)
    for rows, cosines in _cosines(sketches, sketches):
        each = np.arange(len(cosines))
        cosines[each, rows.start + each] = -np.inf
        for place in range(count):
            numbers[rows, place] = best = cosines.argmax(axis=1)
            cosines[each, best] = -np.inf
    return numbers


def _cosines(sketches: Floats, others: Floats) -> Iterator[tuple[slice, Floats]]:
    for start in range(0, len(sketches), _CHUNK):
        rows = slice(start, start + _CHUNK)
        yield rows, sketches[rows] @ others.T

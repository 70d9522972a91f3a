"""Gaussian mixtures: of colours, by the thesis's three algorithms, and of DCT blocks."""

from collections.abc import Callable, Sequence
from typing import Annotated, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from cbir_plugin.descriptors.block_mixture import block_vectors
from cbir_plugin.descriptors.frame import Frame
from cbir_plugin.evaluation.labelled import Positions
from cbir_plugin.evaluation.methods.base import Distances, Method, Picture
from cbir_plugin.mixtures import em as climbing
from cbir_plugin.mixtures import emass as annealing
from cbir_plugin.mixtures.diagonal import fit_diagonal, log_density, moments
from cbir_plugin.mixtures.gaussian import Mixture
from cbir_plugin.mixtures.steps import Reals
from cbir_plugin.mixtures.ut import sigma_points

_Components = Annotated[int, Field(ge=1, le=64)]
_Count = Annotated[int, Field(ge=1)]
_Floor = Annotated[float, Field(ge=0.1, le=1e6)]
_BETAS = tuple(step / 10 for step in range(1, 10))
_BLOCK_UPDATES = 10
_TARGETS_AT_ONCE = 64


class Density(NamedTuple):
    """A picture as a target, the ``terms`` of its mixture, and as a query, weighted points' ``monomials``."""

    terms: Reals  # (parts, m)
    monomials: Reals  # (m, points)
    weights: Reals  # (points,)


def emass(
    components: _Components = 16,
    pixels: _Count = 2048,
    floor: _Floor = 4,
    start: Annotated[float, Field(ge=0.1)] = annealing.THOROUGH.start,
) -> Method[Density]:
    """An RGB mixture by EMass (Algorithm 1), by the UT distance.

    Cooling begins at the temperature ``start``. Parts that split far above 1 merge again, for good.
    """

    def fit(points: Reals) -> Mixture:
        return annealing.emass(
            points, components, floor=floor, schedule=annealing.THOROUGH._replace(start=start)
        )

    return _color_mixture(fit, pixels)


def em(components: _Components = 16, pixels: _Count = 2048, floor: _Floor = 4) -> Method[Density]:
    """The same by EM, from a seeded random start."""
    return daem(components, pixels, floor, beta=1)


def daem(
    components: _Components = 16,
    pixels: _Count = 2048,
    floor: _Floor = 4,
    beta: Annotated[float, Field(ge=0.01, le=1)] | Literal["best"] = 0.6,
) -> Method[Density]:
    """The same by DAEM. With the first beta "best", the likeliest fit from 0.1, 0.2, ... 0.9."""
    betas = _BETAS if beta == "best" else (beta,)

    def fit(points: Reals) -> Mixture:
        start = climbing.random_mixture(points, components, np.random.default_rng(0), floor=floor)
        fits = [climbing.daem(points, start, first, floor=floor) for first in betas]
        return max(fits, key=lambda mixture: mixture.log_density(points).sum())

    return _color_mixture(fit, pixels)


def block_likelihood(
    coefficients: Annotated[int, Field(ge=1, le=64)] = 16,
    components: _Components = 8,
    blocks: _Count = 256,
    floor: _Floor = 4,
) -> Method[Density]:
    """Vasconcelos and Lippman: the likelihood of the query's DCT blocks under each picture's mixture."""

    def extract(picture: Picture) -> Density:
        vectors = block_vectors(Frame(picture.rgb).ycc, coefficients)
        mixture = fit_diagonal(vectors, components, floor=floor, updates=_BLOCK_UPDATES)
        sample = _sample(vectors, blocks)
        return Density(mixture.terms(), moments(sample), np.full(len(sample), 1 / len(sample)))

    return Method(extract, _lost_likelihood)


def color_density(mixture: Mixture) -> Density:
    """A mixture whose points are its sigma points, so that their likelihood is Eq. 3.31."""
    weights, means, covariances = mixture
    precisions = np.linalg.inv(covariances)
    linear = (precisions @ means[..., None])[..., 0]
    spread = (linear * means).sum(axis=1) + np.linalg.slogdet(2 * np.pi * covariances).logabsdet
    terms = np.column_stack([np.log(weights) - spread / 2, linear, -precisions.reshape(len(means), -1) / 2])
    points = sigma_points(mixture)
    products = (points[:, :, None] * points[:, None, :]).reshape(len(points), -1)
    monomials = np.vstack([np.ones(len(points)), points.T, products.T], dtype=np.float32)
    each = len(points) // len(weights)
    return Density(terms.astype(np.float32), monomials, np.repeat(weights / each, each))


def _color_mixture(fit: Callable[[Reals], Mixture], pixels: int) -> Method[Density]:
    def extract(picture: Picture) -> Density:
        return color_density(fit(_sample(picture.rgb.reshape(-1, 3), pixels) - 128.0))

    return Method(extract, _lost_likelihood)


def _sample(rows: NDArray[np.uint8] | Reals, count: int) -> Reals:
    chosen = np.random.default_rng(0).choice(rows, min(count, len(rows)), replace=False)
    return chosen.astype(np.float64)


def _lost_likelihood(collection: Sequence[Density]) -> Distances:
    """The log-likelihood of the query's points under its own mixture, less that under the target's."""
    parts = max(len(density.terms) for density in collection)
    terms = np.zeros((parts, len(collection), collection[0].terms.shape[1]), np.float32)
    terms[..., 0] = -1e30  # A part that a mixture lacks has no density.
    for at, density in enumerate(collection):
        terms[: len(density.terms), at] = density.terms
    starts = range(0, len(collection), _TARGETS_AT_ONCE)
    groups = [terms[:, start : start + _TARGETS_AT_ONCE].copy() for start in starts]

    def row(query: int) -> Reals:
        _, monomials, weights = collection[query]
        likelihoods = np.concatenate([log_density(group, monomials) @ weights for group in groups])
        return likelihoods[query] - likelihoods

    def distances(queries: Positions) -> Reals:
        return np.array([row(query) for query in queries])

    return distances

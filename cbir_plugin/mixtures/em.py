"""EM and deterministic annealing EM (He 2010, sections 3.2 and 3.3.2), which both need a starting mixture."""

from functools import partial

import numpy as np

from cbir_plugin.mixtures.emass import refine
from cbir_plugin.mixtures.gaussian import Mixture
from cbir_plugin.mixtures.steps import Reals

_GROWTH = 1.1


def starting_mixture(points: Reals, means: Reals, *, floor: float = 4.0) -> Mixture:
    """As in Table 3.2: each mean takes its weight and covariance from the points nearest to it.

    A mean to which no point is nearest is dropped.
    """
    nearest = ((means**2).sum(axis=1) - 2 * points @ means.T).argmin(axis=1)
    used, counts = np.unique(nearest, return_counts=True)
    covariances = np.array([np.atleast_2d(np.cov(points[nearest == part].T, bias=True)) for part in used])
    return Mixture(counts / len(points), means[used], covariances + floor * np.eye(points.shape[1]))


def random_mixture(points: Reals, parts: int, random: np.random.Generator, *, floor: float = 4.0) -> Mixture:
    """A starting mixture whose means are at most ``parts`` of the points."""
    means = random.choice(points, min(parts, len(points)), replace=False)
    return starting_mixture(points, means, floor=floor)


def daem(
    points: Reals,
    start: Mixture,
    beta: float,
    *,
    floor: float = 4.0,
    updates: int = 100,
    tolerance: float = 1e-4,
) -> Mixture:
    """EM with the posteriors raised to ``beta`` (Eq. 3.28), which starts above 0 and grows to 1.

    A ``beta`` of 1 is plain EM. ``updates`` and ``tolerance`` bound the work at each beta.
    """
    settle = partial(refine, points, floor=floor, updates=updates, tolerance=tolerance)
    mixture = start
    while beta < 1:
        mixture = settle(mixture, temperature=1 / beta, weight_power=beta)
        beta *= _GROWTH
    return settle(mixture)

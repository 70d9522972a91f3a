"""Gaussian mixtures with diagonal covariances, for points with too many dimensions for full ones."""

from typing import NamedTuple

import numpy as np

from cbir_plugin.mixtures.emass import SPLIT_OFFSET
from cbir_plugin.mixtures.steps import Reals

_LEAST_EXPONENT = -60
_LEAST_MASS = 1e-6


class DiagonalMixture(NamedTuple):
    """K Gaussians in d dimensions. A batch of mixtures has more axes, after the first."""

    weights: Reals  # (K, ...)
    means: Reals  # (K, ..., d)
    variances: Reals  # (K, ..., d)

    def terms(self) -> Reals:
        """The log of each part's weighted density, as one factor for each row of ``moments``."""
        linear = self.means / self.variances
        spread = (linear * self.means + np.log(2 * np.pi * self.variances)).sum(-1)
        constant = np.log(self.weights) - spread / 2
        return np.concatenate([constant[..., None], linear, -0.5 / self.variances], -1, dtype=np.float32)


def moments(means: Reals, variances: Reals | float = 0.0) -> Reals:
    """1, x and x squared, shaped (2d + 1, n), for n points or on average over each of n groups of points."""
    return np.vstack([np.ones(len(means)), means.T, (means**2 + variances).T], dtype=np.float32)


def log_density(terms: Reals, monomials: Reals) -> Reals:
    """The log of the sum, over the first axis, of exp(``terms`` @ ``monomials``)."""
    shares, peak = _relative_densities(terms, monomials)
    return np.log(shares.sum(axis=0)) + peak


def fit_diagonal(points: Reals, parts: int, *, floor: float, updates: int) -> DiagonalMixture:
    """Grow ``parts`` Gaussians by splitting, with ``updates`` rounds of EM each time that they double.

    The same points give the same mixture. ``floor`` is added to every variance.
    """
    centre = points.mean(axis=0)
    monomials = moments(points - centre)
    mixture = _estimate(monomials[:1], monomials, floor)
    while len(mixture.weights) < parts:
        mixture = _split(mixture, parts - len(mixture.weights), floor)
        for _ in range(updates):
            shares, _peak = _relative_densities(mixture.terms(), monomials)
            mixture = _estimate(shares / shares.sum(axis=0), monomials, floor)
    return mixture._replace(means=mixture.means + centre)


def _relative_densities(terms: Reals, monomials: Reals) -> tuple[Reals, Reals]:
    scores = (terms.reshape(-1, len(monomials)) @ monomials).reshape(*terms.shape[:-1], -1)
    peak = scores.max(axis=0)
    scores -= peak
    np.maximum(scores, _LEAST_EXPONENT, out=scores)  # Subnormal results would be very slow.
    return np.exp(scores, out=scores), peak


def _estimate(shares: Reals, monomials: Reals, floor: float) -> DiagonalMixture:
    sums = shares @ monomials.T
    masses = sums[:, :1] + _LEAST_MASS
    means, squares = np.split(sums[:, 1:] / masses, 2, axis=1)
    return DiagonalMixture(masses[:, 0] / masses.sum(), means, np.maximum(squares - means**2, 0) + floor)


def _split(mixture: DiagonalMixture, most: int, floor: float) -> DiagonalMixture:
    """Halve the widest and heaviest parts, each along its widest axis."""
    weights, means, variances = (array.copy() for array in mixture)
    chosen = np.argsort(-weights * variances.max(axis=1), kind="stable")[:most]
    widest = np.eye(means.shape[1], dtype=np.float32)[variances[chosen].argmax(axis=1)]
    steps = SPLIT_OFFSET * widest * np.sqrt(np.maximum(variances[chosen] - floor, 0))
    weights[chosen] /= 2
    means[chosen] -= steps
    variances[chosen] -= steps**2
    halves = weights[chosen], means[chosen] + 2 * steps, variances[chosen]
    return DiagonalMixture(*map(np.concatenate, zip((weights, means, variances), halves, strict=True)))

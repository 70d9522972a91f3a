"""A Gaussian mixture and its density."""

from typing import NamedTuple

import numpy as np

from cbir_plugin.jit import kernel
from cbir_plugin.mixtures.steps import Reals, associate, log_density_terms, monomials_of

__all__ = ["Mixture", "Reals"]


class Mixture(NamedTuple):
    """K Gaussians in d dimensions. A batch of mixtures has more axes in front; unused parts weigh 0."""

    weights: Reals  # (..., K)
    means: Reals  # (..., K, d)
    covariances: Reals  # (..., K, d, d)

    def log_density(self, points: Reals) -> Reals:
        """The log density at each of ``points``, shaped (..., n, d). The result is shaped (..., n)."""
        *batch, parts, d = self.means.shape
        if not batch and points.ndim > 2:
            return self.log_density(points.reshape(-1, d)).reshape(points.shape[:-1])
        if points.ndim > 2:
            return np.array([Mixture(*one).log_density(own) for *one, own in zip(*self, points, strict=True)])
        centre, monomials = monomials_of(points)
        weights = np.array(self.weights, np.float64).reshape(-1, parts)
        means = (self.means - centre).reshape(-1, parts, d)
        covariances = np.require(self.covariances, np.float64, ["C", "W"]).reshape(-1, parts, d, d)
        best, total = np.empty((2, len(weights), len(points)), np.float32)
        _partition(monomials, weights, means, covariances, best, total)
        return (best - np.log(total) - d / 2 * np.log(2 * np.pi)).reshape(*batch, len(points))


@kernel
def _partition(
    monomials: Reals, weights: Reals, means: Reals, covariances: Reals, best: Reals, total: Reals
) -> None:
    parts = weights.shape[1]
    terms = np.empty((parts, len(monomials)), np.float32)
    shares = np.empty((parts, monomials.shape[1]), np.float32)
    scratch = np.empty(covariances.shape[2:])
    for row in range(len(weights)):
        for k in range(parts):
            log_density_terms(means[row, k], covariances[row, k], 1.0, terms[k], scratch)
            terms[k, 0] += np.log(weights[row, k])
        associate(monomials, terms, shares, best[row], total[row])

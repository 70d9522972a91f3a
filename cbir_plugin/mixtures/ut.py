"""The unscented-transform likeness of two Gaussian mixtures (He 2010, Eq. 3.31 to 3.33)."""

import numpy as np

from cbir_plugin.mixtures.gaussian import Mixture
from cbir_plugin.mixtures.steps import Reals


def sigma_points(f: Mixture) -> Reals:
    """Eq. 3.32 and 3.33: the 2d points of each part in turn, shaped (..., 2dK, d)."""
    *batch, _, d = f.means.shape
    steps = np.linalg.cholesky(d * f.covariances).swapaxes(-1, -2)
    return (f.means[..., None, :] + np.concatenate([steps, -steps], axis=-2)).reshape(*batch, -1, d)


def ut(f: Mixture, g: Mixture) -> Reals:
    """Eq. 3.31: the mean log density of ``g`` at the sigma points of ``f``. Either may be a batch."""
    each = 2 * f.means.shape[-1]
    return np.vecdot(g.log_density(sigma_points(f)), np.repeat(f.weights, each, axis=-1)) / each


def ut_distance(f: Mixture, g: Mixture) -> Reals:
    """UT(f, f) - UT(f, g), which estimates the KL divergence from ``f`` to ``g``. It can be below 0."""
    return ut(f, f) - ut(f, g)

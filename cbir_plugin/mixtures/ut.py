"""The unscented-transform likeness of two Gaussian mixtures (He 2010, Eq. 3.31 to 3.33)."""

import numpy as np

from cbir_plugin.mixtures.gaussian import Mixture, Reals


def ut(f: Mixture, g: Mixture) -> Reals:
    """Eq. 3.31: the mean log density of ``g`` at the sigma points of ``f``. Either may be a batch."""
    d = f.means.shape[-1]
    steps = np.linalg.cholesky(d * f.covariances).swapaxes(-1, -2)
    points = f.means[..., None, :] + np.concatenate([steps, -steps], axis=-2)
    densities = g.log_density(points.reshape(*points.shape[:-3], -1, d))
    return (densities * np.repeat(f.weights, 2 * d, axis=-1)).sum(-1) / (2 * d)


def ut_distance(f: Mixture, g: Mixture) -> Reals:
    """UT(f, f) - UT(f, g), which estimates the KL divergence from ``f`` to ``g``. It can be below 0."""
    return ut(f, f) - ut(f, g)

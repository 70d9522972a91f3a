"""A Gaussian mixture and its density."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Reals = NDArray[np.floating]


class Mixture(NamedTuple):
    """K Gaussians in d dimensions. A batch of mixtures has more axes in front; unused parts weigh 0."""

    weights: Reals  # (..., K)
    means: Reals  # (..., K, d)
    covariances: Reals  # (..., K, d, d)

    def log_density(self, points: Reals) -> Reals:
        """The log density at each of ``points``, shaped (..., n, d). The result is shaped (..., n)."""
        root = np.linalg.cholesky(self.covariances)
        offsets = points[..., None, :, :] - self.means[..., None, :]
        whitened = offsets @ np.linalg.inv(root).swapaxes(-1, -2)
        constant = np.log(np.diagonal(root, axis1=-2, axis2=-1) * (2 * np.pi) ** 0.5).sum(-1)
        with np.errstate(divide="ignore"):
            parts = (np.log(self.weights) - constant)[..., None] - 0.5 * (whitened**2).sum(-1)
        return np.logaddexp.reduce(parts, axis=-2)

"""The two steps that fit a mixture (He 2010, section 3.3.1), for points of a few dimensions.

They work on the monomials 1, x_i and x_i x_j of each point, one row a monomial. A Gaussian's log density is
linear in them and its moments are their weighted sums, so both steps are long vector loops.
"""

import numpy as np
from numpy.typing import NDArray

from cbir_plugin.jit import kernel

type Reals = NDArray[np.floating]


def monomials_of(points: Reals) -> tuple[Reals, Reals]:
    """The points' mean, and the monomials of their offsets from it, which single precision can hold."""
    rows = np.array(points.T, np.float64, order="C")
    centre = rows.mean(axis=1)
    rows = (rows - centre[:, None]).astype(np.float32)
    products = [row * rows[: i + 1] for i, row in enumerate(rows)]
    return centre, np.concatenate([np.ones_like(rows[:1]), rows, *products])


@kernel
def log_density_terms(
    mean: Reals, covariance: Reals, temperature: float, terms: Reals, precision: Reals
) -> float:
    """Write -d_L / T (Eq. 3.13) as a factor a monomial, and return half the log determinant."""
    d = len(mean)
    for i in range(d):
        for j in range(d):
            precision[i, j] = covariance[i, j]
    determinant = 1.0
    for p in range(d):  # Gauss-Jordan inversion, in place.
        pivot = max(precision[p, p], 1e-12)
        determinant *= pivot
        precision[p, p] = 1.0
        for j in range(d):
            precision[p, j] /= pivot
        for i in range(d):
            if i != p:
                factor = precision[i, p]
                precision[i, p] = 0.0
                for j in range(d):
                    precision[i, j] -= factor * precision[p, j]
    half_log_determinant = 0.5 * np.log(determinant)
    constant, at = -half_log_determinant, 1 + d
    for i in range(d):
        linear = 0.0
        for j in range(d):
            linear += precision[i, j] * mean[j]
        constant -= 0.5 * linear * mean[i]
        terms[1 + i] = linear / temperature
        for j in range(i + 1):
            terms[at] = precision[i, j] * (-0.5 if i == j else -1.0) / temperature
            at += 1
    terms[0] = constant / temperature
    return half_log_determinant


@kernel
def associate(monomials: Reals, terms: Reals, shares: Reals, best: Reals, total: Reals) -> None:
    """Eq. 3.22: the share of each point that goes to each part.

    The partition function of Eq. 3.17 is left behind, as exp(``best``) / ``total``.
    """
    count = shares.shape[1]
    for i in range(count):
        best[i], total[i] = -3e38, 0
    for k in range(len(shares)):
        share, constant = shares[k], terms[k, 0]
        for i in range(count):
            share[i] = constant
        for m in range(1, len(monomials)):
            term, monomial = terms[k, m], monomials[m]
            for i in range(count):
                share[i] += term * monomial[i]
        for i in range(count):
            best[i] = share[i] if share[i] > best[i] else best[i]
    for k in range(len(shares)):
        share = shares[k]
        for i in range(count):
            # exp(x) as exp(x / 64) ** 64, from a series: unlike the library's, it runs on vectors.
            x = (share[i] - best[i]) * np.float32(1 / 64)
            x = x if x > np.float32(-0.5) else np.float32(-0.5)
            x = np.float32(1) + x * (np.float32(1) + x * (np.float32(1 / 2) + x * np.float32(1 / 6)))
            for _ in range(6):
                x *= x
            share[i] = x
            total[i] += x
    for i in range(count):
        total[i] = np.float32(1) / total[i]
    for k in range(len(shares)):
        share = shares[k]
        for i in range(count):
            share[i] *= total[i]


@kernel
def estimate(
    monomials: Reals, shares: Reals, floor: float, weights: Reals, means: Reals, covariances: Reals
) -> None:
    """Eq. 3.20, 3.21 and 3.23: each part's moments."""
    count, d = shares.shape[1], means.shape[1]
    sums = np.empty(len(monomials))
    for k in range(len(shares)):
        share = shares[k]
        for m in range(len(monomials)):
            monomial, total = monomials[m], np.float32(0)
            for i in range(count):
                total += share[i] * monomial[i]
            sums[m] = total
        weights[k] = sums[0] / count
        at = 1 + d
        for i in range(d):
            means[k, i] = sums[1 + i] / sums[0]
            for j in range(i + 1):
                value = sums[at] / sums[0] - means[k, i] * means[k, j]
                covariances[k, i, j] = covariances[k, j, i] = max(value, 0.0) + floor if i == j else value
                at += 1

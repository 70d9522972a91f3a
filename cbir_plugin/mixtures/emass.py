"""The extended mass-constraint algorithm, EMass (He 2010, section 3.3): a mixture grown while it cools."""

from typing import NamedTuple

import numpy as np

from cbir_plugin.jit import kernel
from cbir_plugin.mixtures.gaussian import Mixture
from cbir_plugin.mixtures.steps import Reals, associate, estimate, log_density_terms, monomials_of

SPLIT_OFFSET = 0.8
"""How far the halves of a split part move along its main axis, in standard deviations."""
_LEAST_MASS = 1e-7


class Schedule(NamedTuple):
    """How to cool. At each temperature, update until the distortion changes by less than ``tolerance``."""

    start: float  # The first temperature, if that is below the data's own critical one.
    cooling: float
    stop: float
    updates: int  # At most this many at one temperature.
    tolerance: float


THOROUGH = Schedule(start=1.0, cooling=0.9, stop=0.05, updates=100, tolerance=1e-4)
"""Algorithm 1, begun at T = 1: above that, the halves of a split part merge again and never part."""
QUICK = Schedule(start=1.0, cooling=0.95, stop=0.75, updates=2, tolerance=0.0)
"""A few updates at each temperature, stopping while the likelihood is at its best."""


def emass(points: Reals, parts: int, *, floor: float = 4.0, schedule: Schedule = QUICK) -> Mixture:
    """Fit at most ``parts`` Gaussians to ``points``, shaped (n, d). The same points give the same mixture.

    ``floor`` (above 0) is added to every variance. It replaces the thesis's singularity check, which would
    discard a plain background.
    """
    centre, monomials = monomials_of(points)
    d = len(centre)
    state = weights, means, covariances = np.zeros(parts), np.zeros((parts, d)), np.zeros((parts, d, d))
    shares = np.ones((parts, len(points)), np.float32)

    estimate(monomials, shares[:1], floor, *state)
    critical = 2 * _main_axis(covariances[0], np.empty(d))
    temperature, used = max(min(schedule.start, critical), schedule.stop), 1
    while True:
        temperature *= schedule.cooling
        if used < parts:
            used = _split(*state, used, temperature, floor)
        _settle(monomials, shares[:used], temperature, 1.0, floor, *schedule[3:], *state)
        if temperature <= schedule.stop:
            alive = weights > _LEAST_MASS
            return Mixture(weights[alive] / weights[alive].sum(), means[alive] + centre, covariances[alive])


def refine(
    points: Reals,
    mixture: Mixture,
    *,
    temperature: float = 1.0,
    weight_power: float = 1.0,
    floor: float = 4.0,
    updates: int = 100,
    tolerance: float = 1e-4,
) -> Mixture:
    """Update ``mixture`` at one temperature, with its weights raised to ``weight_power`` in Eq. 3.22.

    The defaults are plain EM. DAEM at beta has the temperature 1 / beta and the power beta.
    """
    centre, monomials = monomials_of(points)
    weights, means, covariances = state = [np.array(array, np.float64, order="C") for array in mixture]
    means -= centre
    shares = np.empty((len(weights), len(points)), np.float32)
    _settle(monomials, shares, float(temperature), float(weight_power), floor, updates, tolerance, *state)
    return Mixture(weights, means + centre, covariances)


@kernel
def _settle(
    monomials: Reals,
    shares: Reals,
    temperature: float,
    weight_power: float,
    floor: float,
    updates: int,
    tolerance: float,
    weights: Reals,
    means: Reals,
    covariances: Reals,
) -> None:
    """Alternate Eq. 3.22 with Eq. 3.20, 3.21 and 3.23 at one temperature."""
    terms = np.empty((len(shares), len(monomials)), np.float32)
    best, total = np.empty(shares.shape[1], np.float32), np.empty(shares.shape[1], np.float32)
    scratch = np.empty(covariances.shape[1:])
    before = np.inf
    for _ in range(updates):
        distortion = 0.0  # At the fitted moments Eq. 3.12 is this, plus a constant.
        for k in range(len(shares)):
            distortion += weights[k] * log_density_terms(
                means[k], covariances[k], temperature, terms[k], scratch
            )
            terms[k, 0] += weight_power * np.log(weights[k])
        if abs(before - distortion) < tolerance:
            break
        before = distortion
        associate(monomials, terms, shares, best, total)
        estimate(monomials, shares, floor, weights, means, covariances)


@kernel
def _main_axis(covariance: Reals, axis: Reals) -> float:
    """The largest eigenvalue, by power iteration. Its unit vector is written to ``axis``."""
    d, value = len(axis), 0.0
    image = np.empty(d)
    for i in range(d):
        axis[i] = 1 / (i + 1.7)
    for _ in range(24):
        value = 0.0
        for i in range(d):
            image[i] = 0.0
            for j in range(d):
                image[i] += covariance[i, j] * axis[j]
            value += image[i] ** 2
        value = np.sqrt(value)
        for i in range(d):
            axis[i] = image[i] / value
    return value


@kernel
def _split(
    weights: Reals, means: Reals, covariances: Reals, used: int, temperature: float, floor: float
) -> int:
    """Algorithm 2: halve each part that is below its critical temperature, the widest and heaviest first."""
    d = means.shape[1]
    axes, variances, claims = np.empty((used, d)), np.empty(used), np.empty(used)
    for k in range(used):
        variances[k] = _main_axis(covariances[k], axes[k]) - floor
        claims[k] = weights[k] * variances[k] if temperature <= 2 * variances[k] else 0.0
    while used < len(weights):
        k = 0
        for other in range(len(claims)):
            if claims[other] > claims[k]:
                k = other
        if claims[k] <= 0:
            break
        claims[k] = 0.0
        weights[k] = weights[used] = weights[k] / 2
        step = SPLIT_OFFSET * np.sqrt(variances[k])
        for i in range(d):
            means[used, i] = means[k, i] + step * axes[k, i]
            means[k, i] -= step * axes[k, i]
            for j in range(d):  # The halves together keep the moments of the whole.
                covariances[k, i, j] -= step**2 * axes[k, i] * axes[k, j]
                covariances[used, i, j] = covariances[k, i, j]
        used += 1
    return used

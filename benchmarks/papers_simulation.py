"""The thesis's simulation (section 3.4.1): four known Gaussians, fitted 50 times by each algorithm."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cbir_plugin.mixtures.em import daem, random_mixture, starting_mixture
from cbir_plugin.mixtures.emass import THOROUGH, emass
from cbir_plugin.mixtures.gaussian import Mixture

_TRUTH = Mixture(
    np.array([0.1875, 0.3125, 0.25, 0.25]),
    np.array([[0.0, 0], [0, 5], [2, 7], [4, 0]]),
    np.array([np.diag([0.5, 1])] * 4),
)
_POOR_MEANS = np.array([[-1.0, 0], [0, 0], [2, 6], [1, 0]])
_POINTS = 1600
_RUNS = 50
_BETA = 0.6
_FLOOR = 1e-4
_CONVERGED: dict[str, Any] = {"floor": _FLOOR, "updates": 1000, "tolerance": 1e-6}
_PUBLISHED = {"EM": -6360.6, "DAEM": -6055.8, "EMass": -6056.7}
_PUBLISHED_TRUTH = -6063
_NEAR = 10


def simulation() -> Iterator[list[str]]:
    """Log-likelihoods less that of the true parameters, because our sample is not the thesis's."""
    random = np.random.default_rng(0)
    groups = zip(*_TRUTH, strict=True)
    points = np.vstack([random.multivariate_normal(mean, cov, round(_POINTS * w)) for w, mean, cov in groups])
    starts = [starting_mixture(points, _POOR_MEANS, floor=_FLOOR)]
    starts += [random_mixture(points, 4, random, floor=_FLOOR) for _ in range(_RUNS)]
    fits = {
        "EM": [daem(points, start, 1, **_CONVERGED) for start in starts],
        "DAEM": [daem(points, start, _BETA, **_CONVERGED) for start in starts],
        # EMass takes no start, so its runs differ in the order of the points.
        "EMass": [emass(random.permutation(points), 4, floor=_FLOOR, schedule=THOROUGH) for _ in starts],
    }
    truth = _TRUTH.log_density(points).sum(dtype=np.float64)
    yield [
        "Algorithm",
        "Table 3.3",
        "Same start",
        "50 runs: worst",
        "mean",
        "best",
        f"Within {_NEAR} of truth",
    ]
    for name, mixtures in fits.items():
        gains = np.array([mixture.log_density(points).sum(dtype=np.float64) for mixture in mixtures]) - truth
        first, runs = gains[0], gains[1:]
        figures = _PUBLISHED[name] - _PUBLISHED_TRUTH, first, runs.min(), runs.mean(), runs.max()
        yield [name, *(f"{figure:+.1f}" for figure in figures), f"{np.count_nonzero(runs > -_NEAR)}"]

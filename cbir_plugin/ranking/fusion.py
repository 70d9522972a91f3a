"""Fusion of several queries' scores for one set of candidates."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

type Scores = NDArray[np.float64]

_FLOOR = 1e-3
"""The least normalised score of a match, which keeps it above a document that does not match."""


@dataclass(frozen=True)
class Fusion:
    """How scores are brought to one scale, and how they are then joined."""

    normalization: str = "min_max"
    combination: str = "arithmetic_mean"
    rank_constant: int = 60

    def fuse(self, scores: Scores, weights: Scores) -> Scores:
        """One score in [0, 1] a candidate. ``scores`` has a row a query, with NaN where it does not match."""
        rows = np.zeros_like(scores)
        for row, given in zip(rows, scores, strict=True):
            matched = ~np.isnan(given)
            if matched.any():
                row[matched] = np.maximum(NORMALIZATIONS[self.normalization](given[matched], self), _FLOOR)
        return COMBINATIONS[self.combination](rows, weights[:, None] / weights.sum())


def _min_max(scores: Scores, _: Fusion) -> Scores:
    spread = np.ptp(scores)
    return (scores - scores.min()) / spread if spread else np.ones_like(scores)


def _maximum(scores: Scores, _: Fusion) -> Scores:
    return scores / scores.max() if scores.max() > 0 else np.ones_like(scores)


def _l2(scores: Scores, _: Fusion) -> Scores:
    return scores / (np.linalg.norm(scores) or 1)


def _z_score(scores: Scores, _: Fusion) -> Scores:
    return 1 / (1 + np.exp((scores.mean() - scores) / (scores.std() or 1)))


def _reciprocal_rank(scores: Scores, fusion: Fusion) -> Scores:
    # Equal scores share a rank: their order says nothing, and must not outvote the other query.
    better = np.searchsorted(np.sort(-scores), -scores)
    return (fusion.rank_constant + 1) / (fusion.rank_constant + 1 + better)


def _arithmetic(rows: Scores, weights: Scores) -> Scores:
    return (weights * rows).sum(axis=0)


def _geometric(rows: Scores, weights: Scores) -> Scores:
    return np.exp(_arithmetic(np.log(np.maximum(rows, _FLOOR / 2)), weights))


def _harmonic(rows: Scores, weights: Scores) -> Scores:
    return 1 / _arithmetic(1 / np.maximum(rows, _FLOOR / 2), weights)


NORMALIZATIONS: dict[str, Callable[[Scores, Fusion], Scores]] = {
    "max": _maximum,
    "min_max": _min_max,
    "l2": _l2,
    "z_score": _z_score,
    "rrf": _reciprocal_rank,
}
COMBINATIONS: dict[str, Callable[[Scores, Scores], Scores]] = {
    "arithmetic_mean": _arithmetic,
    "geometric_mean": _geometric,
    "harmonic_mean": _harmonic,
    "rrf": _arithmetic,
}

"""Histograms, and the distances between them (Eq. 1.1 and 1.9 of the thesis)."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy import sparse
from scipy.spatial.distance import cdist

from cbir_plugin.evaluation.labelled import Positions
from cbir_plugin.evaluation.methods.base import Distances

EMPTY_SHARE = 1e-8
"""What stands for an empty bin under a logarithm, as in section 2.3.1."""

EmptyShare = Annotated[float, Field(ge=1e-30, le=0.01)]
_QUERIES_AT_ONCE = 32


class Histograms(NamedTuple):
    """One or more histograms end to end, without their empty bins. The shares of each add up to 1."""

    bins: NDArray[np.int32]
    shares: NDArray[np.float32]

    @classmethod
    def of(cls, counts: Iterable[NDArray[Any]]) -> Histograms:
        """From counts, whose lengths must be the same for every picture."""
        shares = np.concatenate([part.ravel() / part.sum() for part in counts])
        bins = np.flatnonzero(shares)
        return cls(bins.astype(np.int32), shares[bins].astype(np.float32))


def kl_divergence(collection: Sequence[Histograms], empty: float = EMPTY_SHARE) -> Distances:
    """D(query || target), added over a picture's histograms. No share counts as less than ``empty``."""
    shares = _matrix(collection)
    logs = shares.copy()
    logs.data = np.log(np.maximum(logs.data / empty, 1))

    def distances(queries: Positions) -> NDArray[np.float64]:
        fit = np.hstack([logs @ shares[part].T.toarray(order="C") for part in _parts(queries)]).T
        return fit[np.arange(len(queries)), queries, None] - fit

    return distances


def l1_between_histograms(collection: Sequence[Histograms]) -> Distances:
    """The sum of absolute differences, found from the query's bins alone: |p - q| = p + q - 2 min(p, q)."""
    shares = _matrix(collection)
    by_bin, totals = shares.tocsc(), shares.sum(axis=1)

    def row(query: int) -> NDArray[np.float64]:
        own = slice(*shares.indptr[query : query + 2])
        common = by_bin[:, shares.indices[own]]
        least = np.minimum(common.data, np.repeat(shares.data[own], np.diff(common.indptr)))
        return totals[query] + totals - 2 * np.bincount(common.indices, least, len(totals))

    return lambda queries: np.array([row(query) for query in queries])


def l1_distance(collection: Sequence[NDArray[Any]]) -> Distances:
    """The sum of absolute differences."""
    vectors = np.array(collection, dtype=np.float64).reshape(len(collection), -1)
    return lambda queries: cdist(vectors[queries], vectors, "cityblock")


def _matrix(collection: Sequence[Histograms]) -> sparse.csr_array:
    """One row a picture, and one column for each bin that any picture uses."""
    bins = np.concatenate([features.bins for features in collection])
    columns = np.cumsum(np.bincount(bins) > 0, dtype=np.int32)[bins] - 1
    starts = np.cumsum([0, *(len(features.bins) for features in collection)])
    shares = np.concatenate([features.shares for features in collection], dtype=np.float64)
    return sparse.csr_array((shares, columns, starts))


def _parts(queries: Positions) -> list[Positions]:
    return np.array_split(queries, range(_QUERIES_AT_ONCE, len(queries), _QUERIES_AT_ONCE))

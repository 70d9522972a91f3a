"""A Gaussian mixture over 8x8 DCT blocks (Vasconcelos and Lippman 2000), ranked by likelihood.

A section has no room for the query's blocks, so they are scored in groups, one for each part of its
mixture: a group's mean log density under a diagonal Gaussian follows exactly from the stored moments.
"""

import numpy as np

from cbir_plugin.descriptors.base import Bytes, Descriptor, Floats, Frame
from cbir_plugin.descriptors.dct import ZIGZAG, block_dct
from cbir_plugin.mixtures.diagonal import DiagonalMixture, fit_diagonal, log_density, moments

_PARTS = 8
_COEFFICIENTS = 6
_DIMENSIONS = 3 * _COEFFICIENTS
_FLOOR = 256.0  # The variance that two grey levels give a block's first coefficient.
_UPDATES = 4
# Means are stored as signed square roots and variances as logarithms, so that small ones stay precise.
_MEAN_SCALE = 127 / 32
_VARIANCE_SCALE = 30


def block_vectors(planes: Bytes, coefficients: int) -> Floats:
    """One row an 8x8 block: the first ``coefficients`` of each plane in zigzag order, level-shifted."""
    rows, columns = ZIGZAG[:coefficients].T
    vectors = block_dct(planes, int(ZIGZAG[:coefficients].max()) + 1)[:, rows, columns]
    vectors[:, 0] -= 8 * 128
    return vectors.reshape(len(planes) * coefficients, -1).T


def _extract(frame: Frame) -> Bytes:
    blocks = block_vectors(frame.ycc, _COEFFICIENTS)
    weights, means, variances = fit_diagonal(blocks, _PARTS, floor=_FLOOR, updates=_UPDATES)
    codes = (
        255 * np.sqrt(weights),
        128 + _MEAN_SCALE * np.sign(means) * np.sqrt(np.abs(means)),
        _VARIANCE_SCALE * np.log(variances / _FLOOR),
    )
    return np.rint(np.column_stack(codes)).clip(0, 255).astype(np.uint8).ravel()


def _unpack(sections: Bytes) -> DiagonalMixture:
    codes = sections.reshape(-1, _PARTS, 1 + 2 * _DIMENSIONS).swapaxes(0, 1).astype(np.float32)
    weights = codes[..., 0] ** 2 + 0.01
    roots = (codes[..., 1 : 1 + _DIMENSIONS] - 128) / _MEAN_SCALE
    variances = _FLOOR * np.exp(codes[..., 1 + _DIMENSIONS :] / _VARIANCE_SCALE)
    return DiagonalMixture(weights / weights.sum(axis=0), roots * np.abs(roots), variances)


def _distance(query: Bytes, candidates: Bytes) -> Floats:
    """How much less likely the query's blocks are under each candidate than under the query itself."""
    mixtures = _unpack(np.vstack([query, candidates]))
    weights, means, variances = (array[:, 0] for array in mixtures)
    likelihoods = log_density(mixtures.terms(), moments(means, variances)) @ weights
    loss = np.maximum(likelihoods[0] - likelihoods[1:], 0) * (candidates != query).any(axis=1)
    return np.log1p(loss, dtype=np.float32)  # A poor fit is unbounded, and would drown other descriptors.


DESCRIPTOR = Descriptor(
    name="block_mixture",
    tag=35,
    size=_PARTS * (1 + 2 * _DIMENSIONS),
    extract=_extract,
    distance=_distance,
    typical=2.5,
)

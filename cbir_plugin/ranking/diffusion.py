"""Diffusion: a candidate gains when its close neighbours among the candidates rank well too."""

import numpy as np
from numpy.typing import NDArray

from cbir_plugin.descriptors.base import Floats

_NEIGHBOURS = 20
_LINK_DECAY = 5
_SEED_DECAY = 4
_KEPT_DECAY = 3
_DAMPING = 0.95
_ENOUGH = 60  # Among fewer, everything is a neighbour of everything, and the graph says little.


def support(sketches: Floats, places: NDArray[np.intp]) -> Floats:
    """How strongly each sketch is tied to the best ones, from 0 to 1.

    ``places`` are their ranks so far, from 0. The first keeps full support, and the next few keep much of it.
    """
    count = len(sketches)
    distances = -(sketches @ sketches.T)
    np.fill_diagonal(distances, np.inf)
    nearest = np.argsort(distances, axis=1)[:, : min(_NEIGHBOURS, count - 1)]
    links = np.zeros((count, count), np.float32)
    links[np.arange(count)[:, None], nearest] = np.exp(-np.arange(nearest.shape[1]) / (2 * _LINK_DECAY))
    links = links * links.T  # The geometric mean of the two directions: only mutual neighbours are linked.
    scales = 1 / np.sqrt(links.sum(axis=1) + 0.1)
    system = np.eye(count, dtype=np.float32) - _DAMPING * scales * links * scales[:, None]
    spread = np.linalg.solve(system, np.exp(-places / _SEED_DECAY)).clip(0)
    gains = np.maximum(np.sqrt(spread / spread.max()), np.exp(-places / _KEPT_DECAY))
    return (gains * min(count / _ENOUGH, 1) ** 2).astype(np.float32)

"""An index in memory, which picks candidates as the engine does: by cells, then by Hamming distance."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cbir_plugin.ranking import Query
from cbir_plugin.sketch import SketchModel

Rows = NDArray[np.intp]
K = 200


class MemoryIndex:
    """Blobs with their codes and cells. The model is fitted to them unless one is given."""

    def __init__(self, blobs: Sequence[bytes], model: SketchModel | None = None) -> None:
        self.blobs = blobs
        self.model = model or SketchModel.fit(blobs, len(blobs))
        self.rows = np.arange(len(blobs))
        self._codes, self._cells = self.model.encode(blobs)

    def candidates(self, query: Query, allowed: Rows, k: int = K, budget: int | None = None) -> Rows:
        """Of the ``allowed`` rows, those with the nearest codes, among about ``budget`` in the best cells."""
        (probe,) = query.probes()
        if budget and budget < len(allowed):
            enough = (
                np.searchsorted(np.cumsum(self.model.cell_shares[probe.cells]), budget / len(allowed)) + 1
            )
            allowed = allowed[np.isin(self._cells[allowed], probe.cells[:enough])]
        bits = np.bitwise_count(self._codes[allowed].view(np.uint64) ^ probe.codes.view(np.uint64)[:, None])
        return allowed[np.argsort(bits.sum(axis=2).min(axis=0), kind="stable")[: query.candidate_count(k)]]

    def order(self, query: Query, rows: Rows, k: int = K, diffuse: bool = True) -> Rows:
        """The best ``k`` of these rows."""
        scores = query.rank([self.blobs[row] for row in rows], k=k, diffuse=diffuse).score
        return rows[np.argsort(-scores, kind="stable")[:k]]

    def search(self, query: Query, allowed: Rows, k: int = K, diffuse: bool = True) -> Rows:
        """The best ``k``, as an index that scans every code finds them."""
        return self.order(query, self.candidates(query, allowed, k), k, diffuse)

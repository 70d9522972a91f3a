"""An index in memory, which picks candidates as the engine does: by cells, then by Hamming distance."""

from collections.abc import Sequence

import numpy as np

from cbir_plugin.evaluation.labelled import Positions
from cbir_plugin.ranking.probes import Probe
from cbir_plugin.ranking.query import Query
from cbir_plugin.search.clauses import DEFAULT_K
from cbir_plugin.sketch.model import SketchModel


class MemoryIndex:
    """Blobs with their codes and cells. The model is fitted to them unless one is given."""

    def __init__(self, blobs: Sequence[bytes], model: SketchModel | None = None) -> None:
        self.blobs = blobs
        self.model = model or SketchModel.fit(blobs, len(blobs))
        self.rows = np.arange(len(blobs))
        self._codes, self._cells = self.model.encode(blobs)

    def candidates(
        self, query: Query, allowed: Positions, k: int = DEFAULT_K, budget: int | None = None
    ) -> Positions:
        """Of the ``allowed`` rows, those with the nearest codes, among about ``budget`` in the best cells."""
        count = query.candidate_count(k)
        nearest = [self._nearest(probe, allowed, budget)[:count] for probe in query.probes()]
        return np.unique(np.concatenate(nearest))

    def order(self, query: Query, rows: Positions, k: int = DEFAULT_K, diffuse: bool = True) -> Positions:
        """The best ``k`` of these rows."""
        scores = query.rank([self.blobs[row] for row in rows.tolist()], k=k, diffuse=diffuse).score
        return rows[np.argsort(-scores, kind="stable")[:k]]

    def search(self, query: Query, allowed: Positions, k: int = DEFAULT_K, diffuse: bool = True) -> Positions:
        """The best ``k``, as an index that scans every code finds them."""
        return self.order(query, self.candidates(query, allowed, k), k, diffuse)

    def _nearest(self, probe: Probe, allowed: Positions, budget: int | None) -> Positions:
        if budget and budget < len(allowed):
            allowed = allowed[np.isin(self._cells[allowed], probe.leading(self.model, budget / len(allowed)))]
        bits = np.bitwise_count(self._codes[allowed].view(np.uint64) ^ probe.codes.view(np.uint64)[:, None])
        return allowed[np.argsort(bits.sum(axis=2, dtype=np.uint16).min(axis=0), kind="stable")]

"""What to ask the engine for, so that the best matches of an example are among the candidates."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cbir_plugin.descriptors.base import Bytes, Floats
from cbir_plugin.sketch.model import SketchModel

_LEAST_CANDIDATES = 200


@dataclass(frozen=True)
class Probe:
    """The engine scores a document by its least Hamming distance to ``codes``, shaped (m, ``CODE_BYTES``).

    ``cells`` is every cell's number, the most promising first.
    """

    codes: Bytes
    cells: NDArray[np.intp]

    @classmethod
    def of(cls, model: SketchModel, sketches: Floats) -> Probe:
        """The cells near the first sketch lead. The nearest cell of each other sketch comes early too."""
        cosines = model.cell_cosines(sketches)
        order = np.argsort(-cosines[0])
        early = np.array(list(dict.fromkeys([*order[:2], *cosines.argmax(axis=1)])))
        late = np.ones(len(order), np.bool_)
        late[early] = False
        return cls(model.codes(sketches), np.concatenate([early, order[late[order]]]))

    def leading(self, model: SketchModel, share: float) -> NDArray[np.intp]:
        """The first cells, which together hold about this share of the documents."""
        return self.cells[: np.searchsorted(np.cumsum(model.cell_shares[self.cells]), share) + 1]


def candidate_count(k: int) -> int:
    """How many documents to fetch by Hamming distance, for each probe, to find the best ``k``."""
    return max(k, _LEAST_CANDIDATES)

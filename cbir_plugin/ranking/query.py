"""A visual query."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cbir_plugin.descriptors import DEFAULT_DESCRIPTORS, DESCRIPTORS, Batch, Description, look_up
from cbir_plugin.descriptors.base import Bytes
from cbir_plugin.sketch import SketchModel


@dataclass(frozen=True)
class Probe:
    codes: Bytes
    cells: NDArray[np.intp]


@dataclass(frozen=True)
class Ranking:
    score: NDArray[np.float64]
    similarity: NDArray[np.float64]
    usable: NDArray[np.bool_]
    breakdown: dict[str, NDArray[np.float64]]


def candidate_count(k: int) -> int:
    return max(k, 200)


class Query:
    def __init__(
        self,
        model: SketchModel,
        like: Sequence[Description],
        unlike: Sequence[Description] = (),
        weights: Mapping[str, float] | None = None,
    ) -> None:
        self._model, self._like, self._unlike = model, like, unlike
        self._weights = {n: w for n, w in (weights or dict.fromkeys(DEFAULT_DESCRIPTORS, 1)).items() if w}
        look_up(self._weights)

    def probes(self) -> list[Probe]:
        sketches = self._model.project(Batch.unpack([e.pack() for e in self._like]).sections)
        orders = np.argsort(-self._model.cell_cosines(sketches))
        return [Probe(c[None], o) for c, o in zip(self._model.codes(sketches), orders, strict=True)]

    def rank(
        self, blobs: Sequence[bytes], *, k: int, diffuse: bool = True, breakdown: bool = False
    ) -> Ranking:
        batch = Batch.unpack(blobs, [*DEFAULT_DESCRIPTORS, *self._weights])

        def likeness(examples: Sequence[Description]) -> dict[str, NDArray[np.float64]]:
            return {
                name: np.exp(
                    -np.min([DESCRIPTORS[name].distance(e[name], batch.sections[name]) for e in examples], 0)
                    / DESCRIPTORS[name].typical
                ).astype(float)
                for name in self._weights
            }

        parts = likeness(self._like)
        score = similarity = np.average(list(parts.values()), 0, list(self._weights.values()))
        if self._unlike:
            against = np.mean(list(likeness(self._unlike).values()), 0)
            score = np.where(against > score, score / 2, score)
        return Ranking(
            score.clip(1e-9, 1), similarity * batch.intact, batch.intact, parts if breakdown else {}
        )

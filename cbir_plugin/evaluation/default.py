"""The product's own ranking, in memory: the steps of a search, without the engine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from cbir_plugin.descriptors import DEFAULT_DESCRIPTORS, DESCRIPTORS, Description
from cbir_plugin.errors import UsageError
from cbir_plugin.evaluation.labelled import Positions, Topic
from cbir_plugin.evaluation.methods.table import call_checked, split_parameters
from cbir_plugin.ranking import Query
from cbir_plugin.sketch import SketchModel


@dataclass(frozen=True)
class DefaultRanking:
    """The options of a ``visual`` clause that change its order."""

    diffuse: bool = True
    weights: dict[str, float] | None = None

    @classmethod
    def parse(cls, method: str) -> "DefaultRanking | None":
        """From text such as ``default:diffuse=no,edge_histogram=2``. None if it names another method."""

        def make(
            diffuse: bool = True, **given: Annotated[float, Field(ge=0, allow_inf_nan=False)]
        ) -> DefaultRanking:
            weights = {name: weight for name, weight in (defaults | given).items() if weight}
            if not weights:
                raise UsageError("default: at least one descriptor needs a weight above 0")
            return cls(diffuse, weights if given else None)

        if "+" in method or (parsed := split_parameters(method))[0] != "default":
            return None
        defaults = dict.fromkeys(DEFAULT_DESCRIPTORS, 1.0)
        return call_checked("default", make, parsed[1], ["diffuse", *DESCRIPTORS])

    def rank(
        self, blobs: Sequence[bytes], topics: Sequence[Topic], *, k: int, count_query: bool
    ) -> Iterator[Positions]:
        """Each topic's best ``k``, as an index of these pictures gives them when it scans every code."""
        model = SketchModel.fit(blobs, len(blobs))
        codes = np.ascontiguousarray(model.encode(blobs)[0]).view(np.uint64)
        for topic in topics:
            query = Query(model, [Description.unpack(blobs[at]) for at in topic.examples], (), self.weights)
            allowed = np.delete(np.arange(len(blobs)), [] if count_query else topic.examples)
            chosen = np.zeros(len(blobs), dtype=bool)
            for probe in query.probes():
                forms = np.ascontiguousarray(probe.codes).view(np.uint64)[:, None]
                bits = np.bitwise_count(codes ^ forms).sum(axis=2, dtype=np.uint16).min(axis=0)
                chosen[allowed[np.argsort(bits[allowed], kind="stable")[: query.candidate_count(k)]]] = True
            candidates = np.flatnonzero(chosen)
            if len(candidates):
                chosen_blobs = [blobs[at] for at in candidates.tolist()]
                scores = query.rank(chosen_blobs, k=k, diffuse=self.diffuse).score
                candidates = candidates[np.argsort(-scores, kind="stable")[:k]]
            yield candidates

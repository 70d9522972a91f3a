"""The product's own ranking, in memory: the steps of a search, without the engine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from cbir_plugin.descriptors.table import DEFAULT_DESCRIPTORS, DESCRIPTORS, default_weights
from cbir_plugin.errors import UsageError
from cbir_plugin.evaluation.labelled import Positions, Topic
from cbir_plugin.evaluation.memory_index import MemoryIndex
from cbir_plugin.evaluation.methods.table import call_checked, split_parameters
from cbir_plugin.neural.encoder import Encoder
from cbir_plugin.ranking.examples import Example, PictureExample, WordsExample
from cbir_plugin.ranking.query import Query
from cbir_plugin.sketch.model import SketchModel
from cbir_plugin.storage.description import Description


@dataclass(frozen=True)
class DefaultRanking:
    """The options of a ``visual`` clause that change its order."""

    diffuse: bool = True
    weights: dict[str, float] | None = None

    @classmethod
    def parse(cls, method: str, descriptors: Sequence[str] = DEFAULT_DESCRIPTORS) -> DefaultRanking | None:
        """From text such as ``default:diffuse=no,edge_histogram=2``. None if it names another method."""

        def make(
            diffuse: bool = True, **given: Annotated[float, Field(ge=0, allow_inf_nan=False)]
        ) -> DefaultRanking:
            weights = {name: weight for name, weight in (defaults | given).items() if weight}
            if not weights:
                raise UsageError("default: at least one descriptor needs a weight above 0")
            return cls(diffuse, weights if given or descriptors != DEFAULT_DESCRIPTORS else None)

        if "+" in method or (parsed := split_parameters(method))[0] != "default":
            return None
        defaults = default_weights(descriptors)
        return call_checked("default", make, parsed[1], ["diffuse", *DESCRIPTORS])

    def rank(
        self,
        blobs: Sequence[bytes],
        topics: Sequence[Topic],
        encoder: Encoder | None = None,
        *,
        k: int,
        count_query: bool,
    ) -> Iterator[Positions]:
        """Each topic's best ``k``, as an index of these pictures gives them when it scans every code."""
        index = MemoryIndex(
            blobs, SketchModel.fit(blobs, len(blobs), encoder=encoder.checkpoint if encoder else None)
        )
        for topic in topics:
            examples: list[Example] = [PictureExample(Description.unpack(blobs[at])) for at in topic.examples]
            if topic.words and encoder:
                examples.append(WordsExample(encoder.words(topic.words), encoder.checkpoint))
            allowed = np.delete(index.rows, [] if count_query else topic.examples)
            yield index.search(Query(index.model, examples, (), self.weights), allowed, k, self.diffuse)

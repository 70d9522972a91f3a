"""Several methods as one (Eq. 5.1 of the thesis)."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from cbir_plugin.evaluation.methods.base import Distances, Method
from cbir_plugin.mixtures.steps import Reals


def add_normalised(distances: Iterable[Reals]) -> Reals:
    """The sum of each method's distances, shaped (queries, targets), over its largest for that query."""
    return np.sum([part / np.maximum(part.max(axis=1, keepdims=True), 1e-12) for part in distances], axis=0)


def combined(methods: Sequence[Method[Any]]) -> Method[list[Any]]:
    """The methods, with equal weights."""

    def compare(collection: Sequence[list[Any]]) -> Distances:
        parts = [method.compare([each[at] for each in collection]) for at, method in enumerate(methods)]
        return lambda queries: add_normalised(part(queries) for part in parts)

    return Method(lambda picture: [method.extract(picture) for method in methods], compare)

"""A plain query that matches chosen documents with chosen scores."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from cbir_plugin.engine.documents import DocKey, keys_filter
from cbir_plugin.json_text import Json

_LEAST_SCORE = 1e-9


def best_first(scores: Mapping[DocKey, float]) -> list[DocKey]:
    """The documents by falling score. Ties go by key, so every page and every replica agrees."""
    return sorted(scores, key=lambda key: (-scores[key], key))


def pin(
    scores: Mapping[DocKey, float],
    *,
    shown: int | None = None,
    silent: Sequence[Json] = (),
    filters: Sequence[Json] = (),
) -> Json:
    """Match exactly these documents, each with its score in (0, 1]; equal scores are set one float apart.

    Each score costs the engine a function, so when only the best ``shown`` can appear, the rest share one.
    ``silent`` queries add nothing to a score, but give highlights, names and inner hits. A document that
    fails one of ``filters`` does not match.
    """
    if not scores:
        return {"match_none": {}}
    keys = best_first(scores)
    weights = _strictly_falling([scores[key] for key in keys])
    apart = len(keys) - 1 if shown is None else min(shown, len(keys) - 1)
    namesakes = Counter(key.id for key in keys)
    functions: list[Json] = [
        {
            "filter": keys_filter([key]) if namesakes[key.id] > 1 else {"term": {"_id": key.id}},
            "weight": weight,
        }
        for key, weight in zip(keys[:apart], weights, strict=False)
    ]
    functions.append({"weight": weights[apart]})
    chosen = {"bool": {"filter": [keys_filter(keys), *filters]}} if filters else keys_filter(keys)
    members: Json = {"constant_score": {"filter": chosen}}
    if silent:
        members = {"bool": {"must": members, "should": {"bool": {"should": list(silent), "boost": 0}}}}
    # Multiplying a constant 1, rather than replacing it, lets the boost of an enclosing query through.
    return {"function_score": {"query": members, "functions": functions, "score_mode": "first"}}


def _strictly_falling(scores: list[float]) -> list[float]:
    # Neighbouring positive floats have neighbouring bit patterns.
    bits = np.clip(scores, _LEAST_SCORE, 1).astype(np.float32).view(np.int32)
    steps = np.arange(len(bits), dtype=np.int32)
    return (np.minimum.accumulate(bits + steps) - steps).view(np.float32).tolist()

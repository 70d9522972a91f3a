"""Retrieval measures. Those that trec_eval defines come from it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from cbir_plugin.errors import UsageError
from cbir_plugin.evaluation.extra import require
from cbir_plugin.evaluation.labelled import OUTSIDE, LabelledSet, Positions, Topic

CUTOFFS = (1, 10, 20, 100)
RECALL_LEVELS = tuple(step / 10 for step in range(11))

_RELEVANT, _IRRELEVANT, _UNJUDGED, _LEFT_OUT = 1, 0, -1, -2
type _Grades = NDArray[np.int8]


@dataclass(frozen=True, kw_only=True)
class Measures:
    """Means over the topics that have something to find, as fractions. docs/evaluation.md defines each."""

    topics: int
    query_counted: bool
    map: float
    gmap: float
    bpref: float
    error_rate: float
    reciprocal_rank: float
    amp: float
    precision: dict[int, float]
    recall: dict[int, float]
    f_beta: dict[int, float]
    beta: float
    relevant: int
    relevant_retrieved: int
    knn_accuracy: float | None
    precision_recall: tuple[float, ...]


def measure(
    labelled: LabelledSet,
    rankings: Iterable[Positions],
    *,
    count_query: bool = False,
    cutoffs: Sequence[int] = CUTOFFS,
    beta: float = 1.0,
    outside: int = 0,
) -> Measures:
    """Score one ranking a topic: positions in ``labelled.pictures``, best first, of any length.

    Unless ``count_query``, a topic's examples are taken out of its ranking and of its judgements. The
    collection that was searched may hold ``outside`` more pictures than the set, which are unjudged.
    """
    trec = require("pytrec_eval")
    wanted = {"map", "gm_map", "bpref", "recip_rank", "num_rel", "num_rel_ret", "iprec_at_recall", "P.1"}
    wanted |= {f"{name}.{k}" for name in ("P", "recall") for k in cutoffs}
    values: dict[str, list[float]] = defaultdict(list)
    for topic, ranking in zip(labelled.topics, rankings, strict=True):
        if np.isin(topic.relevant, topic.examples).all():
            continue
        grades = _grades(topic, len(labelled.pictures), count_query)
        ranking = ranking[grades[ranking] != _LEFT_OUT]
        qrels, run = _in_trec_form(grades[ranking], grades)
        scores = trec.RelevanceEvaluator({"": qrels}, wanted).evaluate({"": run})[""]
        scores["amp"] = _match_percentile(grades[ranking], grades, outside)
        for k in cutoffs:
            scores[f"F_{k}"] = _f_beta(scores[f"P_{k}"], scores[f"recall_{k}"], beta)
        if labelled.classes is not None:
            votes = Counter(None if at == OUTSIDE else labelled.classes[at] for at in ranking[:3])
            scores["knn"] = (
                max(votes, key=votes.__getitem__, default=None) == labelled.classes[topic.examples[0]]
            )
        for name, score in scores.items():
            values[name].append(score)
    if not values:
        raise UsageError(
            "no topic has a relevant picture besides its own examples; a class needs two pictures"
        )
    return Measures(
        topics=len(values["map"]),
        query_counted=count_query,
        map=fmean(values["map"]),
        gmap=trec.compute_aggregated_measure("gm_map", values["gm_map"]),
        bpref=fmean(values["bpref"]),
        error_rate=1 - fmean(values["P_1"]),
        reciprocal_rank=fmean(values["recip_rank"]),
        amp=fmean(values["amp"]),
        precision={k: fmean(values[f"P_{k}"]) for k in cutoffs},
        recall={k: fmean(values[f"recall_{k}"]) for k in cutoffs},
        f_beta={k: fmean(values[f"F_{k}"]) for k in cutoffs},
        beta=beta,
        relevant=round(sum(values["num_rel"])),
        relevant_retrieved=round(sum(values["num_rel_ret"])),
        knn_accuracy=None if labelled.classes is None else fmean(values["knn"]),
        precision_recall=tuple(fmean(values[f"iprec_at_recall_{level:.2f}"]) for level in RECALL_LEVELS),
    )


def _grades(topic: Topic, pictures: int, count_query: bool) -> _Grades:
    """A grade for each picture, then one for ``OUTSIDE``."""
    grades = np.full(pictures + 1, _IRRELEVANT if topic.irrelevant is None else _UNJUDGED, np.int8)
    if topic.irrelevant is not None:
        grades[topic.irrelevant] = _IRRELEVANT
    grades[topic.relevant] = _RELEVANT
    grades[OUTSIDE] = _UNJUDGED
    if not count_query:
        grades[topic.examples] = _LEFT_OUT
    return grades


def _in_trec_form(ranked: _Grades, grades: _Grades) -> tuple[dict[str, int], dict[str, int]]:
    """One topic's judgements and run, in a size that does not grow with the collection.

    The run ends at its last relevant picture, and of the irrelevant pictures beyond it only as many are
    named as there are relevant ones, which is where bpref stops counting them. Neither changes a measure.
    """
    length = np.trim_zeros(ranked == _RELEVANT, "b").size
    listed = ranked[:length].tolist() or [_UNJUDGED]
    relevant, irrelevant = (np.count_nonzero(grades == grade) for grade in (_RELEVANT, _IRRELEVANT))
    rest = [_RELEVANT] * (relevant - listed.count(_RELEVANT))
    rest += [_IRRELEVANT] * min(relevant, irrelevant - listed.count(_IRRELEVANT))
    names = list(map(str, range(len(listed) + len(rest))))
    scores = range(len(listed), 0, -1)
    return dict(zip(names, listed + rest, strict=True)), dict(zip(names, scores, strict=False))


def _match_percentile(ranked: _Grades, grades: _Grades, outside: int) -> float:
    """The mean of (N - rank of the i-th relevant picture) / (N - i). One that was not retrieved gives 0."""
    size = np.count_nonzero(grades[:OUTSIDE] != _LEFT_OUT) + outside
    ranks = np.flatnonzero(ranked == _RELEVANT) + 1
    ideal = np.arange(1, len(ranks) + 1)
    percentiles = 1 - (ranks - ideal) / np.maximum(size - ideal, 1)
    return float(percentiles.sum() / np.count_nonzero(grades == _RELEVANT))


def _f_beta(precision: float, recall: float, beta: float) -> float:
    return (1 + beta**2) * precision * recall / (beta**2 * precision + recall) if recall else 0.0

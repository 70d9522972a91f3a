import sys

import numpy as np
import pytest
import pytrec_eval

from cbir_plugin.errors import CbirError, UsageError
from cbir_plugin.evaluation import LabelledSet, Topic, measure


def one_topic(size, examples, relevant, irrelevant=None):
    judged = None if irrelevant is None else np.array(irrelevant, dtype=int)
    topic = Topic("t", np.array(examples), np.array(relevant, dtype=int), judged)
    return LabelledSet(tuple(map(str, range(size))), (topic,))


def test_each_measure_equals_its_value_worked_out_on_paper():
    # Without the example, the ranking reads: no, yes, no, yes, no.
    result = measure(one_topic(6, [0], [0, 2, 4]), [np.arange(6)], cutoffs=(2, 4), beta=2)
    assert [result.map, result.gmap] == pytest.approx([(1 / 2 + 2 / 4) / 2] * 2)
    assert (result.error_rate, result.reciprocal_rank) == (1, 0.5)
    assert result.precision == {2: 0.5, 4: 0.5}
    assert result.recall == {2: 0.5, 4: 1}
    assert result.f_beta[4] == pytest.approx(5 * 0.5 / (4 * 0.5 + 1))
    assert result.bpref == pytest.approx((1 / 2 + 0) / 2)
    assert result.amp == pytest.approx(((5 - 2) / (5 - 1) + (5 - 4) / (5 - 2)) / 2)
    assert (result.relevant, result.relevant_retrieved, result.knn_accuracy) == (2, 2, None)


def test_a_counted_query_is_its_own_first_hit():
    result = measure(one_topic(6, [0], [0, 2, 4]), [np.arange(6)], count_query=True)
    assert result.query_counted
    assert result.error_rate == 0
    assert result.map == pytest.approx((1 + 2 / 3 + 3 / 5) / 3)


@pytest.mark.parametrize("seed", range(40))
def test_measures_equal_trec_eval_on_the_whole_run(seed):
    random = np.random.default_rng(seed)
    grades = random.choice([-1, 0, 1], 40, p=random.dirichlet([1, 1, 1]))
    grades[1] = 1
    ranking = random.permutation(np.arange(1, 40))[: random.integers(1, 40)]
    qrels = {str(at): int(grade) for at, grade in enumerate(grades) if at and grade >= 0}
    run = {str(at): -float(rank) for rank, at in enumerate(ranking)}
    names = {"map", "bpref", "P.10", "num_rel_ret", "iprec_at_recall"}
    expected = pytrec_eval.RelevanceEvaluator({"t": qrels}, names).evaluate({"t": run})["t"]

    result = measure(one_topic(40, [0], np.flatnonzero(grades == 1), np.flatnonzero(grades == 0)), [ranking])
    assert result.map == pytest.approx(expected["map"])
    assert result.bpref == pytest.approx(expected["bpref"])
    assert result.precision[10] == pytest.approx(expected["P_10"])
    assert result.relevant_retrieved == expected["num_rel_ret"]
    assert result.precision_recall[5] == pytest.approx(expected["iprec_at_recall_0.50"])


def test_a_search_with_no_hits_scores_zero():
    result = measure(one_topic(3, [0], [1]), [np.array([], dtype=int)])
    assert (result.topics, result.map, result.amp, result.error_rate, result.f_beta[10]) == (1, 0, 0, 1, 0)


@pytest.mark.parametrize(
    ("ranking", "right"), [([3, 1, 2], 1), ([1, 3, 4], 0), ([1, 3, 5], 1), ([5, 1, 3], 0)]
)
def test_three_neighbours_vote_and_the_nearest_breaks_a_tie(ranking, right):
    labelled = LabelledSet.from_classes(list("012345"), list("aaabbc")).sample(1)
    assert measure(labelled, [np.array(ranking)]).knn_accuracy == right


def test_a_picture_alone_in_its_class_is_no_topic():
    assert measure(LabelledSet.from_classes(list("012"), list("aab")), [np.arange(3)] * 3).topics == 2
    with pytest.raises(UsageError, match="a class needs two pictures"):
        measure(LabelledSet.from_classes(list("01"), list("ab")), [np.arange(2)] * 2)


def test_a_missing_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pytrec_eval", None)
    with pytest.raises(CbirError, match=r"\.\[evaluate\]"):
        measure(one_topic(3, [0], [1]), [np.arange(3)])

"""Measure the quality of a ranking on labelled pictures."""

from cbir_plugin.evaluation.labelled import LabelledSet, Topic
from cbir_plugin.evaluation.measures import Measures, measure
from cbir_plugin.evaluation.offline import read_classes
from cbir_plugin.evaluation.plot import plot_precision_recall
from cbir_plugin.evaluation.running import Evaluation, evaluate

__all__ = [
    "Evaluation",
    "LabelledSet",
    "Measures",
    "Topic",
    "evaluate",
    "measure",
    "plot_precision_recall",
    "read_classes",
]

"""Measure the quality of a ranking on labelled pictures."""

from cbir_plugin.evaluation.labelled import LabelledSet, Topic
from cbir_plugin.evaluation.measures import Measures, measure

__all__ = ["LabelledSet", "Measures", "Topic", "measure"]

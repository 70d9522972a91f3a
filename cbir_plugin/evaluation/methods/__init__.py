"""The papers' methods and their baselines, at the pictures' own size. They are for evaluation only."""

from cbir_plugin.evaluation.methods.base import Method, Picture
from cbir_plugin.evaluation.methods.table import METHODS, parse_method

__all__ = ["METHODS", "Method", "Picture", "parse_method"]

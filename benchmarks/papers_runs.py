"""Every method's distances and measures on a labelled folder, each computed once."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from joblib import Memory

from cbir_plugin.evaluation import LabelledSet, Measures, measure, read_classes
from cbir_plugin.evaluation.methods import parse_method
from cbir_plugin.evaluation.methods.combined import add_normalised
from cbir_plugin.evaluation.offline import FolderRanker, rank_by_distance
from cbir_plugin.mixtures.steps import Reals
from cbir_plugin.settings import Settings


class Runs:
    """The methods on one folder of classes. Results are kept in ``cache``, by the folder and method."""

    def __init__(self, folder: Path, cache: Path) -> None:
        self.folder = folder
        self.labelled = read_classes(folder)
        memory = Memory(cache, verbose=0)
        self._all_pairs: Callable[..., Reals] = memory.cache(_all_pairs)
        self._measures: Callable[..., Measures] = memory.cache(_measures, ignore=["labelled"])

    def distances(self, method: str) -> Reals:
        """From each picture (a row) to every picture, for a method as ``--method`` takes it."""
        parts = [self._all_pairs(self.folder, part) for part in method.split("+")]
        return parts[0] if len(parts) == 1 else add_normalised(parts)

    def measures(self, method: str | Reals, *, counted: bool = False) -> Measures:
        """Of a method or of a matrix of distances, with every picture ranked."""
        distances = self.distances(method) if isinstance(method, str) else method
        return self._measures(self.labelled, distances, counted)


def percent(share: float) -> str:
    return f"{100 * share:.1f}"


def _all_pairs(folder: Path, method: str) -> Reals:
    names = read_classes(folder).pictures
    pictures = FolderRanker(folder, method, Settings(jobs=1))
    if failed := pictures.load(names):
        raise SystemExit(f"unreadable pictures: {failed}")
    return parse_method(method).compare(pictures.features)(np.arange(len(names))).astype(np.float32)


def _measures(labelled: LabelledSet, distances: Reals, counted: bool) -> Measures:
    k = len(labelled.pictures)
    rankings = rank_by_distance(distances.__getitem__, labelled.topics, k=k, count_query=counted)
    return measure(labelled, rankings, count_query=counted)

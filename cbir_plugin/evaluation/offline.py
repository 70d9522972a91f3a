"""Ranking a folder's pictures with no engine."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from cbir_plugin.admin.choosing import Choice
from cbir_plugin.describing import describe_with
from cbir_plugin.descriptors import neural
from cbir_plugin.descriptors.table import DEFAULT_DESCRIPTORS
from cbir_plugin.errors import PictureError, UsageError
from cbir_plugin.evaluation.default import DefaultRanking
from cbir_plugin.evaluation.labelled import LabelledSet, Positions, Topic
from cbir_plugin.evaluation.methods import Picture, parse_method
from cbir_plugin.evaluation.methods.base import Distances
from cbir_plugin.images.limits import check_bytes
from cbir_plugin.importing.folder import list_pictures
from cbir_plugin.neural.encoder import Encoder
from cbir_plugin.progress import OnProgress, tracked
from cbir_plugin.settings import Settings
from cbir_plugin.storage.configuration import Configuration

_TOPICS_AT_ONCE = 64
_THREADS_A_CORE_FOR_A_NETWORK = 16


def read_classes(folder: Path | str) -> LabelledSet:
    """A folder in which each sub-folder is a class. Pictures are named as ``cbir import`` names them."""
    return classes_of(list_pictures(Path(folder)).pictures)


def classes_of(pictures: Sequence[str]) -> LabelledSet:
    """The class of ``shoes/red/1.jpg`` is ``shoes``. A picture in no sub-folder is a class of its own."""
    classes = [name.partition("/")[0] for name in pictures]
    if len(set(classes).difference(pictures)) < 2:
        raise UsageError(
            f"found {len(pictures)} pictures, in fewer than two classes; "
            "give a folder with one sub-folder a class, or judgements with --qrels"
        )
    return LabelledSet.from_classes(pictures, classes)


class FolderRanker:
    """A method and the features of a folder's pictures."""

    def __init__(
        self,
        folder: Path,
        method: str,
        settings: Settings,
        progress: OnProgress | None = None,
        choice: Choice | None = None,
    ) -> None:
        self._folder, self._settings, self._progress = folder, settings, progress
        choice = choice or Choice(None, None, settings)
        ranking, checkpoint = choice.resolve(Configuration(None, DEFAULT_DESCRIPTORS, ()))
        self._method = DefaultRanking.parse(method, ranking) or parse_method(method)
        weights = self._method.weights if isinstance(self._method, DefaultRanking) else None
        if not weights and ranking != DEFAULT_DESCRIPTORS:
            raise UsageError("--descriptors and --encoder go with the method 'default'")
        if not checkpoint and neural.NAME in (weights or ()):
            raise UsageError("a weight for neural needs --descriptors default,neural")
        self.encoder = Encoder(checkpoint, choice.settings) if checkpoint else None
        self._threads = settings.cores * (_THREADS_A_CORE_FOR_A_NETWORK if checkpoint else 1)
        self.features: list[Any] = []

    @property
    def size(self) -> int:
        return len(self.features)

    def load(self, names: Sequence[str]) -> dict[str, str]:
        """Describe these files, and give the reason for each that cannot be used."""
        failed = {}
        pool = ThreadPoolExecutor(self._threads)
        try:
            results = tracked(pool.map(self._attempt, names), "describing", len(names), self._progress)
            for (features, reason), name in zip(results, names, strict=True):
                if reason:
                    failed[name] = reason
                else:
                    self.features.append(features)
        finally:
            pool.shutdown(cancel_futures=True)
        return failed

    def rank(self, labelled: LabelledSet, *, k: int, count_query: bool) -> Iterator[Positions]:
        """Each topic's best ``k``. The set's pictures must be those that were loaded."""
        if isinstance(self._method, DefaultRanking):
            return self._method.rank(
                self.features, labelled.topics, self.encoder, k=k, count_query=count_query
            )
        distances = self._method.compare(self.features)
        return rank_by_distance(distances, labelled.topics, k=k, count_query=count_query)

    def _attempt(self, name: str) -> tuple[Any, str | None]:
        try:
            check_bytes((self._folder / name).stat().st_size, self._settings)
            return self._extract((self._folder / name).read_bytes()), None
        except OSError as error:
            return None, f"the file cannot be read: {error.strerror}"
        except PictureError as error:
            return None, str(error)

    def _extract(self, data: bytes) -> Any:
        if isinstance(self._method, DefaultRanking):
            return describe_with(self.encoder, data, tuple(self._method.weights or ()), self._settings).pack()
        return self._method.extract(Picture(data, self._settings))


def rank_by_distance(
    distances: Distances, topics: Sequence[Topic], *, k: int, count_query: bool
) -> Iterator[Positions]:
    """Each topic's nearest ``k``. A picture's distance is the least over the examples (section 5.3.2)."""
    for start in range(0, len(topics), _TOPICS_AT_ONCE):
        group = [topic.examples for topic in topics[start : start + _TOPICS_AT_ONCE]]
        rows = np.split(
            distances(np.concatenate(group)), np.cumsum([len(each) for each in group[:-1]], dtype=int)
        )
        for examples, own in zip(group, rows, strict=True):
            order = np.argsort(own.min(axis=0), kind="stable")
            yield (order if count_query else order[~np.isin(order, examples)])[:k]

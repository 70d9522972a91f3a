"""Ranking through an index, with the searches that an application would send."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cbir_plugin.descriptors import neural
from cbir_plugin.descriptors.table import chosen_descriptors, default_weights
from cbir_plugin.engine.catalog import Catalog, choose_fields, enabled_fields
from cbir_plugin.engine.connection import Client, as_engine
from cbir_plugin.errors import UsageError
from cbir_plugin.evaluation.default import DefaultRanking
from cbir_plugin.evaluation.labelled import OUTSIDE, LabelledSet, Positions, Topic
from cbir_plugin.json_text import Json
from cbir_plugin.search.client import VisualSearch
from cbir_plugin.settings import Settings
from cbir_plugin.storage.values import PICTURES_PART, stored_name

_PAGE = 10
_PROBED_TOPICS = 100
_EXACT_DOCUMENTS = 2_000_000  # In all the exact searches together.
_IDS_AT_ONCE = 1000


@dataclass(frozen=True)
class Service:
    """How the index serves a first page of ten with the default ``k``, over ``searches`` of the topics.

    ``recall_against_exact`` is None where the index is larger than ``exact_limit``.
    """

    searches: int
    recall_against_exact: float | None
    median_ms: float
    p95_ms: float


class IndexRanker:
    """One enabled field of an index or an alias, whose document ids are the pictures' names."""

    def __init__(
        self,
        client: Client,
        name: str,
        field: str | None,
        method: str,
        settings: Settings,
        descriptors: Sequence[str] | None = None,
    ) -> None:
        enabled = enabled_fields(as_engine(client), name)
        (field,) = choose_fields((each.field for each in enabled), name, field, only_one=True)
        first = next(each for each in enabled if each.field == field)
        usual = Catalog().configuration(as_engine(client), first.configuration_id).descriptors
        # As with no index, the method's weights change those of the defaults, and of the network.
        chosen = chosen_descriptors(descriptors or ["default", *{neural.NAME}.intersection(usual)])
        ranking, plain = DefaultRanking.parse(method, chosen), DefaultRanking.parse("default", chosen)
        if ranking is None or plain is None:
            raise UsageError(
                "an index ranks by 'default' only; weigh descriptors as in default:edge_histogram=1"
            )
        self._name, self._settings = name, settings
        self._searches = VisualSearch(client, settings)
        self._options: Json = {"field": field, "diffuse": ranking.diffuse}
        if descriptors or ranking.weights != plain.weights:
            self._options["weights"] = ranking.weights or default_weights(chosen)
        self._is_described = {"exists": {"field": stored_name(field, PICTURES_PART)}}
        self.size: int = self._searches.count(name, {"query": self._is_described})["count"]

    def load(self, ids: Sequence[str]) -> dict[str, str]:
        """Give the reason for each of these ids that cannot be used."""
        found: set[str] = set()
        for start in range(0, len(ids), _IDS_AT_ONCE):
            wanted = [self._is_described, {"ids": {"values": ids[start : start + _IDS_AT_ONCE]}}]
            found.update(self._ids({"bool": {"filter": wanted}}, 10 * _IDS_AT_ONCE))
        reason = f"no described document of {self._name} has this _id"
        return {name: reason for name in ids if name not in found}

    def rank(self, labelled: LabelledSet, *, k: int, count_query: bool) -> Iterator[Positions]:
        """Each topic's best ``k``. Where the indices of an alias share an id, its first hit counts."""
        positions = {name: at for at, name in enumerate(labelled.pictures)}
        for topic in labelled.topics:
            ids = dict.fromkeys(self._search(labelled, topic, k, {"k": k, "include": count_query}))
            yield np.array([positions.get(name, OUTSIDE) for name in ids], dtype=np.intp)

    def service(self, labelled: LabelledSet) -> Service:
        """Call it after ``rank``, so that the model is loaded and the kernels are compiled."""
        seconds, recalls = [], []
        compared = self.size <= self._settings.exact_limit
        affordable = max(_PAGE, _EXACT_DOCUMENTS // self.size) if compared else _PROBED_TOPICS
        for topic in labelled.sample(min(_PROBED_TOPICS, affordable)).topics:
            start = time.perf_counter()
            page = self._search(labelled, topic, _PAGE, {})
            seconds.append(time.perf_counter() - start)
            if compared:
                exact = set(self._search(labelled, topic, _PAGE, {"exact": True}))
                recalls.append(len(exact.intersection(page)) / len(exact) if exact else 1.0)
        median, p95 = (1000 * np.percentile(seconds, [50, 95])).tolist()
        return Service(len(seconds), float(np.mean(recalls)) if recalls else None, median, p95)

    def _search(self, labelled: LabelledSet, topic: Topic, size: int, options: Json) -> list[str]:
        like = [{"_id": labelled.pictures[at]} for at in topic.examples]
        like += [{"text": topic.words}] if topic.words else []
        return self._ids({"visual": {"like": like, **self._options, **options}}, size)

    def _ids(self, query: Json, size: int) -> list[str]:
        reply = self._searches.search(self._name, {"query": query, "size": size, "_source": False})
        return [hit["_id"] for hit in reply["hits"]["hits"]]

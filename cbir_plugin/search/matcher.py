"""One ``visual`` clause at work: its candidates, their scores, and its best k."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from cbir_plugin.descriptors import DEFAULT_DESCRIPTORS
from cbir_plugin.engine.candidates import Candidate, Pool
from cbir_plugin.engine.connection import Json
from cbir_plugin.engine.documents import DocKey, keys_filter
from cbir_plugin.engine.pins import best_first
from cbir_plugin.engine.stored import unpack_pictures
from cbir_plugin.errors import CorruptDataError, IndexStateError, LimitError, UsageError
from cbir_plugin.ranking import Query
from cbir_plugin.search.clauses import Visual
from cbir_plugin.search.context import Context, LiveField
from cbir_plugin.search.examples import Examples
from cbir_plugin.search.tree import Place, holds_visual, misplaced, only_matching
from cbir_plugin.sketch import SketchModel


class Match(NamedTuple):
    """How a document's best picture compares with the examples."""

    similarity: float
    picture: int
    breakdown: Mapping[str, float]


class Matcher:
    def __init__(self, context: Context, clause: Visual, place: Place, default_k: int) -> None:
        if holds_visual(clause.filter):
            raise misplaced("visual.filter")
        self.clause = clause
        self.k = context.check_k("visual.k", clause.k) if clause.k else default_k
        context.count_examples(len(clause.like) + len(clause.unlike))
        self._context = context
        self.field = context.field(clause.field)
        self.filters: list[Json] = only_matching(clause.filter)
        # During a retrain, a count that was taken early could miss documents that have changed model since.
        if len(self.field.models) == 1 and not clause.exact and not place.window:
            context.target.expect(self._pool_in(place, []).counting(self.field.models[0]))
        weights = _weights(clause, self.field)
        examples = Examples(context, self.field, [name for name, weight in weights.items() if weight])
        like, unlike = examples.describe("like", clause.like), examples.describe("unlike", clause.unlike)
        self._like, self._unlike, self._weights = like, unlike, weights
        self._query = self._query_in(self.field.models[0] if self.field.models else SketchModel.builtin())
        self.left_out = [] if clause.include or not examples.keys else [keys_filter(examples.keys)]
        self.matches: dict[DocKey, Match] = {}
        """Every document scored so far."""

    def candidates(self, place: Place, left_out: list[Json]) -> list[Candidate]:
        """The documents worth scoring among those that the place and the clause's own filter allow."""
        settings = self._context.settings
        pool = self._pool_in(place, left_out)
        if self.clause.exact or place.window:
            return pool.everything(settings.exact_limit)
        if self.field.damage:
            try:
                return pool.everything(settings.exact_limit)
            except LimitError:
                raise IndexStateError(self.field.damage) from None
        found: list[Candidate] = []
        # A retrain moves documents from the later models to the first, so none can slip between requests.
        for model in reversed(self.field.models):
            query = self._query if model is self.field.models[0] else self._query_in(model)
            size = query.candidate_count(self.k)
            found += pool.nearest(
                model, query.probes(), size=size, budget=settings.scan_budget, groups=self.k
            )
        return found

    def score(self, candidates: Iterable[Candidate], *, diffuse: bool = True) -> dict[DocKey, float]:
        """The scores of those candidates that have a sound picture which is similar enough."""
        stored = {candidate.key: candidate.stored for candidate in candidates if candidate.stored}
        pictures = []
        for key in sorted(stored):
            with suppress(CorruptDataError):
                pictures += [(key, picture) for picture in unpack_pictures(stored[key])]
        if not pictures:
            return {}
        ranking = self._query.rank(
            [picture.blob for _, picture in pictures],
            k=min(self._context.settings.max_k, round(self.k * len(pictures) / len(stored)) or 1),
            diffuse=diffuse and self.clause.diffuse,
            breakdown=self.clause.breakdown,
        )
        score, similarity = ranking.score.tolist(), ranking.similarity.tolist()
        parts = {name: values.tolist() for name, values in ranking.breakdown.items()}
        scores: dict[DocKey, float] = {}
        matches: dict[DocKey, Match] = {}
        least = self.clause.min_similarity
        for at in np.flatnonzero(ranking.usable).tolist():
            key, picture = pictures[at]
            if similarity[at] >= least:
                scores[key] = max(score[at], scores.get(key, 0))
            if key not in matches or similarity[at] > matches[key].similarity:
                breakdown = {name: values[at] for name, values in parts.items()} if parts else {}
                matches[key] = Match(similarity[at], picture.position, breakdown)
        self.matches |= matches
        return scores

    def best(self, place: Place) -> dict[DocKey, float]:
        """The documents that the clause matches in this place, with their scores."""
        candidates = self.candidates(place, self.left_out)
        return choose(self.score(candidates), candidates, self.k, place)

    def learn(self, keys: Sequence[DocKey]) -> None:
        """Score hits that another part of the query brought, so that they too can show a similarity."""
        unknown = [key for key in keys if key not in self.matches and key.index_name in self.field.indices]
        if unknown:
            self.score(self._pool([keys_filter(unknown)], [], None).everything(len(unknown)), diffuse=False)

    def _pool_in(self, place: Place, left_out: list[Json]) -> Pool:
        return self._pool([*place.required, *self.filters], left_out, place.collapse)

    def _pool(self, filters: list[Json], left_out: list[Json], collapse: str | None) -> Pool:
        enabled = {"terms": {"_index": list(self.field.indices)}}
        return Pool(self._context.target, self.field.name, [enabled, *filters], left_out, collapse)

    def _query_in(self, model: SketchModel) -> Query:
        return Query(model, self._like, self._unlike, self._weights)


def choose(
    scores: Mapping[DocKey, float], candidates: Iterable[Candidate], k: int, place: Place
) -> dict[DocKey, float]:
    """The best k; when hits are collapsed, also the best document of each further group, up to k groups."""
    order = best_first(scores)
    chosen = order[:k]
    if place.collapse:
        groups: dict[DocKey, Any] = {candidate.key: candidate.group for candidate in candidates}
        leaders = {groups[key]: key for key in reversed(order)}
        chosen += [key for key in order if leaders[groups[key]] == key][:k]
    return {key: scores[key] for key in chosen}


def _weights(clause: Visual, field: LiveField) -> dict[str, float]:
    sets = [set(stored.descriptors) for stored in field.indices.values() if stored]
    ranking = set.intersection(*sets) if sets else set()
    if clause.weights is None:
        return dict.fromkeys(sorted(ranking) or DEFAULT_DESCRIPTORS, 1.0)
    stored = sorted(ranking.union(DEFAULT_DESCRIPTORS))
    if unknown := [name for name in clause.weights if name not in stored]:
        raise UsageError(
            f"[visual.weights] [{unknown[0][:100]}] is not stored here; these are: {', '.join(stored)}"
        )
    if not any(clause.weights.values()):
        raise UsageError("[visual.weights] needs at least one weight above 0")
    return clause.weights

"""One ``visual`` clause at work: its candidates, their scores, and its best k."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np

from cbir_plugin.descriptors.table import DEFAULT_DESCRIPTORS, default_weights
from cbir_plugin.engine.documents import DocKey, keys_filter
from cbir_plugin.errors import ChangedError, CorruptDataError, IndexStateError, LimitError, UsageError
from cbir_plugin.json_text import Json
from cbir_plugin.ranking.examples import WordsExample
from cbir_plugin.ranking.query import Query
from cbir_plugin.search.candidates import Candidate, EligibleDocuments
from cbir_plugin.search.clauses import Visual
from cbir_plugin.search.context import Context, SearchedField
from cbir_plugin.search.examples import ExampleReader
from cbir_plugin.search.freshness import Digests, digests_of, read_digests, still_held
from cbir_plugin.search.pins import best_first
from cbir_plugin.search.tree import ClausePosition, holds_visual, misplaced, only_matching
from cbir_plugin.sketch.model import SketchModel
from cbir_plugin.storage.values import StoredPicture, unpack_pictures

_REFILLS = 3
"""How often stale candidates are replaced by the next nearest."""


class Match(NamedTuple):
    """How a document's best picture compares with the examples."""

    similarity: float
    picture: int
    digest: int
    breakdown: Mapping[str, float]


class Matcher:
    def __init__(self, context: Context, clause: Visual, place: ClausePosition, default_k: int) -> None:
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
            context.target.prefetch(self._eligible_in(place, []).counting(self.field.models[0]))
        weights = _weights(clause, self.field)
        examples = ExampleReader(context, self.field, [name for name, weight in weights.items() if weight])
        like, unlike = examples.describe("like", clause.like), examples.describe("unlike", clause.unlike)
        context.check_access()
        self._like, self._unlike, self._weights = like, unlike, weights
        self._query = self._query_in(self.field.models[0] if self.field.models else SketchModel.builtin())
        self.left_out = [] if clause.include or not examples.keys else [keys_filter(examples.keys)]
        self.matches: dict[DocKey, Match] = {}
        """Every document scored so far."""
        self._stale: set[DocKey] = set()

    def candidates(self, place: ClausePosition, left_out: list[Json]) -> list[Candidate]:
        """The documents worth scoring among those that the place and the clause's own filter allow."""
        settings = self._context.settings
        eligible = self._eligible_in(place, left_out)
        if self.clause.exact or place.window:
            return eligible.everything(settings.exact_limit)
        damage = self.field.damage
        if (
            not damage
            and "pit" in self._context.target.shared
            and eligible.has_other_models(self.field.models)
        ):
            damage = "the index has been retrained since this point in time was opened; open a new one"
        blind = any(model.encoder_key is None for model in self.field.models)
        if not damage and blind and all(isinstance(example, WordsExample) for example in self._like):
            damage = (
                "the index's model was fitted without the network's vectors; run `cbir reindex --retrain`"
            )
        if damage:
            try:
                return eligible.everything(settings.exact_limit)
            except LimitError:
                raise IndexStateError(damage) from None
        found: list[Candidate] = []
        # A retrain moves documents from the later models to the first, so none can slip between requests.
        for model in reversed(self.field.models):
            query = self._query if model is self.field.models[0] else self._query_in(model)
            size = query.candidate_count(self.k)
            found += eligible.nearest(
                model, query.probes(), size=size, budget=settings.scan_budget, groups=self.k
            )
        return found

    def score(self, candidates: Iterable[Candidate], *, diffuse: bool = True) -> dict[DocKey, float]:
        """The scores of those candidates that have a sound picture which is similar enough."""
        stored = self._current_pictures(candidates)
        pictures = [(key, picture) for key in sorted(stored) for picture in stored[key]]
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
                matches[key] = Match(similarity[at], picture.position, picture.digest, breakdown)
        self.matches |= matches
        return scores

    def best(self, place: ClausePosition) -> dict[DocKey, float]:
        """The documents that the clause matches in this place, with their scores."""
        candidates = self.candidates(place, self.left_out)
        scores = self.score(candidates)
        fetched_all = self.clause.exact or place.window
        for _ in range(0 if fetched_all else _REFILLS):
            keys = {candidate.key for candidate in candidates}
            if keys.isdisjoint(self._stale) or len(keys - self._stale) >= self.k:
                break
            candidates = self.candidates(place, [*self.left_out, keys_filter(self._stale)])
            scores = self.score(candidates)
        else:
            if not fetched_all and sum(each.key in self._stale for each in candidates) > self.k / 2:
                raise IndexStateError("most documents near this picture have a new picture; run `cbir sync`")
        return choose(scores, candidates, self.k, place)

    def confirm(self, hits: Mapping[DocKey, Json]) -> None:
        """Raise ChangedError unless each hit still has the picture that matched."""

        def has_match(key: DocKey, digests: Digests) -> bool:
            return digests.get(self.matches[key].picture) == self.matches[key].digest

        name = self.field.name
        # A hit's own source usually shows it. One that the request has trimmed is read again.
        unsure = [
            key for key in hits if key in self.matches and not has_match(key, digests_of(hits[key], name))
        ]
        if not all(starmap(has_match, read_digests(self._context.target, name, unsure).items())):
            raise ChangedError("the picture of a hit changed")

    def learn(self, keys: Sequence[DocKey]) -> None:
        """Score hits that another part of the query brought, so that they too can show a similarity."""
        unknown = [key for key in keys if key not in self.matches and key.index_name in self.field.indices]
        if unknown:
            self.score(
                self._eligible([keys_filter(unknown)], [], None).everything(len(unknown)), diffuse=False
            )

    def _current_pictures(self, candidates: Iterable[Candidate]) -> dict[DocKey, list[StoredPicture]]:
        """The stored pictures of each candidate, less those that it no longer refers to."""
        context, name = self._context, self.field.name
        described = {candidate.key: candidate for candidate in candidates if candidate.stored}
        pictures = {}
        for key, candidate in described.items():
            with suppress(CorruptDataError):
                pictures[key] = unpack_pictures(candidate.stored)
        doubtful = list(pictures)
        if not context.checks_every_candidate:
            sound = [described[key] for key in pictures]
            doubtful = context.resources.checkpoints.doubtful(context.target.engine, name, sound)
        for key, digests in read_digests(context.target, name, doubtful).items():
            pictures[key] = still_held(pictures[key], digests)
            if not pictures[key]:
                self._stale.add(key)
                del pictures[key]
        return pictures

    def _eligible_in(self, place: ClausePosition, left_out: list[Json]) -> EligibleDocuments:
        return self._eligible([*place.required, *self.filters], left_out, place.collapse)

    def _eligible(self, filters: list[Json], left_out: list[Json], collapse: str | None) -> EligibleDocuments:
        enabled = {"terms": {"_index": list(self.field.indices)}}
        return EligibleDocuments(
            self._context.target, self.field.name, [enabled, *filters], left_out, collapse
        )

    def _query_in(self, model: SketchModel) -> Query:
        return Query(model, self._like, self._unlike, self._weights)


def choose(
    scores: Mapping[DocKey, float], candidates: Iterable[Candidate], k: int, place: ClausePosition
) -> dict[DocKey, float]:
    """The best k; when hits are collapsed, also the best document of each further group, up to k groups."""
    order = best_first(scores)
    chosen = order[:k]
    if place.collapse:
        groups: dict[DocKey, Any] = {candidate.key: candidate.group for candidate in candidates}
        leaders = {groups[key]: key for key in reversed(order)}
        chosen += [key for key in order if leaders[groups[key]] == key][:k]
    return {key: scores[key] for key in chosen}


def _weights(clause: Visual, field: SearchedField) -> dict[str, float]:
    if clause.weights is None:
        return default_weights(field.descriptors)
    stored = sorted({*field.descriptors, *DEFAULT_DESCRIPTORS})
    if unknown := [name for name in clause.weights if name not in stored]:
        raise UsageError(
            f"[visual.weights] [{unknown[0][:100]}] is not stored here; these are: {', '.join(stored)}"
        )
    if not any(clause.weights.values()):
        raise UsageError("[visual.weights] needs at least one weight above 0")
    return clause.weights

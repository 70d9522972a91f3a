"""A ``hybrid`` clause: the union of several queries' best documents, each scored by all the queries."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from cbir_plugin.engine.documents import DocKey, keys_filter
from cbir_plugin.engine.target import Target
from cbir_plugin.json_text import Json
from cbir_plugin.search.candidates import Candidate, candidate_body
from cbir_plugin.search.clauses import Hybrid
from cbir_plugin.search.matcher import Matcher, choose
from cbir_plugin.search.tree import ClausePosition, only_matching

_MOST_HITS = 10_000


class _TextArm:
    """A query that the engine scores."""

    def __init__(
        self, target: Target, query: Json, place: ClausePosition, matchers: Sequence[Matcher], depth: int
    ) -> None:
        self._target, self._query, self._place, self._depth = target, only_matching(query), place, depth
        self._matchers = matchers
        self.hits: dict[DocKey, Json] = {}
        self._complete = False

    def fetch(self) -> None:
        """Its best documents, with their blobs, marked where they pass a visual query's own filter."""
        passes = [
            {"bool": {"filter": matcher.filters, "_name": _filter_name(at), "boost": 0}}
            for at, matcher in enumerate(self._matchers)
            if matcher.filters
        ]
        query = {"bool": {"must": self._query, "filter": list(self._place.required), "should": passes}}
        fields = {matcher.field.name for matcher in self._matchers}
        body = candidate_body(query, self._depth, fields, self._place.collapse) | {"track_total_hits": False}
        bodies = (
            [body, body | {"collapse": {"field": self._place.collapse}}] if self._place.collapse else [body]
        )
        replies = self._target.search_many(bodies)
        self.hits = {DocKey.of(hit): hit for reply in replies for hit in reply["hits"]["hits"]}
        self._complete = len(replies[0]["hits"]["hits"]) < self._depth

    def scores(self, keys: Sequence[DocKey]) -> dict[DocKey, float]:
        """The score of each of these that it matches."""
        hits = dict(self.hits)
        others = [] if self._complete else [key for key in keys if key not in hits]
        for start in range(0, len(others), _MOST_HITS):
            batch = others[start : start + _MOST_HITS]
            query = {"bool": {"must": self._query, "filter": keys_filter(batch)}}
            reply = self._target.search({"size": len(batch), "_source": False, "query": query})
            hits |= {DocKey.of(hit): hit for hit in reply["hits"]["hits"]}
        return {key: hit["_score"] for key, hit in hits.items()}


def _filter_name(at: int) -> str:
    return f"cbir.filter.{at}"


def fuse(
    target: Target, clause: Hybrid, arms: Sequence[Matcher | Json], place: ClausePosition
) -> dict[DocKey, float]:
    """The documents that the clause matches, with their fused scores."""
    matchers = [arm for arm in arms if isinstance(arm, Matcher)]
    if left_out := [query for matcher in matchers for query in matcher.left_out]:
        text_place = replace(place, required=(*place.required, {"bool": {"must_not": left_out}}))
    else:
        text_place = place
    texts = [
        _TextArm(target, arm, text_place, matchers, clause.depth) for arm in arms if isinstance(arm, dict)
    ]

    with ThreadPoolExecutor(len(arms)) as threads:
        fetching = [threads.submit(text.fetch) for text in texts]
        nearest = [matcher.candidates(place, left_out) for matcher in matchers]
        for fetch in fetching:
            fetch.result()
        brought = {key: hit for text in texts for key, hit in text.hits.items()}
        seen = sorted({*brought, *(candidate.key for found in nearest for candidate in found)})
        text_scores = [threads.submit(text.scores, seen) for text in texts]
        visuals = [
            _visual_scores(at, matcher, nearest, brought, text_place) for at, matcher in enumerate(matchers)
        ]
        by_text = iter([scores.result() for scores in text_scores])

    union = sorted({*brought, *(key for _, best in visuals for key in best)})
    by_picture = (scores for scores, _ in visuals)
    rows = [next(by_picture if isinstance(arm, Matcher) else by_text) for arm in arms]
    table = np.array([[row.get(key, np.nan) for key in union] for row in rows], dtype=np.float64)
    fused = clause.fusion.method.fuse(table, np.array(clause.shares, dtype=np.float64))
    return dict(zip(union, fused.tolist(), strict=True))


def _visual_scores(
    at: int,
    matcher: Matcher,
    nearest: Sequence[list[Candidate]],
    brought: dict[DocKey, Json],
    place: ClausePosition,
) -> tuple[dict[DocKey, float], dict[DocKey, float]]:
    """One visual query's scores for everything that any query brought, and its own best."""
    from_text = [
        Candidate.of(hit, matcher.field.name, place.collapse)
        for hit in brought.values()
        if not matcher.filters or _filter_name(at) in hit.get("matched_queries", ())
    ]
    candidates = [*nearest[at], *from_text]
    known = {candidate.key for candidate in candidates}
    if rest := [entry.key for found in nearest for entry in found if entry.key not in known]:
        candidates += matcher.candidates(replace(place.requiring(keys_filter(rest)), window=len(rest)), [])
    scores = matcher.score(candidates)
    best = choose(scores, candidates, matcher.k, place)
    if not matcher.clause.min_similarity:
        # A document that is not described yet is neither favoured nor buried.
        described = [scores[entry.key] for entry in from_text if entry.key in scores] or list(scores.values())
        typical = float(np.median(described)) if described else np.nan
        scores |= {entry.key: typical for entry in from_text if entry.key not in scores}
    return scores, best

"""A search that holds our clauses, turned into one that the engine can answer by itself."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

from cbir_plugin.engine.documents import DocKey, keys_filter
from cbir_plugin.engine.shards import is_short
from cbir_plugin.errors import ChangedError, UsageError
from cbir_plugin.json_text import Json, as_list
from cbir_plugin.search import hybrid
from cbir_plugin.search.clauses import DEFAULT_K, Clause, Hybrid, Visual, parse
from cbir_plugin.search.context import Context
from cbir_plugin.search.matcher import Matcher
from cbir_plugin.search.pins import best_first, pin
from cbir_plugin.search.tree import (
    ClausePosition,
    holds_visual,
    mentions,
    misplaced,
    only_matching,
    rewrite,
    unwrap,
)
from cbir_plugin.settings import Settings

_AGGREGATIONS = ("aggs", "aggregations")
_BLIND_TO_LOW_SCORES = frozenset(
    {"query", "from", "size", "highlight", "fields", "docvalue_fields", "stored_fields", "version", "pit"}
    | {
        "_source",
        "_source_includes",
        "_source_excludes",
        "seq_no_primary_term",
        "track_total_hits",
        "timeout",
    }
    | {"routing", "preference", "pretty", "filter_path", "typed_keys", "rest_total_hits_as_int", "index"}
    | set(_AGGREGATIONS)
)
"""Options under which no score but the page's can change the reply."""
_SCORE_READERS = ("top_hits", "sampler", "diversified_sampler", "script", "scripted_metric")
_SPARE_SCORES = 10
"""Hits deleted during a search are replaced by the next best, which need their own scores."""
_MOST_HITS = 10_000


def checked_request(body: Json, options: Mapping[str, Any], settings: Settings) -> Json:
    """The body with its wrappers opened. Raises UsageError if a clause of ours stands where it cannot."""
    if "q" in options:
        raise UsageError("[visual] cannot be used with the parameter [q], which replaces the body's query")
    body = unwrap(body, settings.max_depth)
    for key, value in body.items():
        if key not in ("query", "rescore") and holds_visual(value, key):
            raise misplaced(key)
    if body.get("rescore") and body.get("collapse"):
        raise UsageError("[rescore] cannot be used with [collapse]")
    return body


class _Pinned(NamedTuple):
    """The documents that a clause chose, best first; what they matched; and how many have their own score."""

    keys: list[DocKey]
    required: list[Json]
    shown: int | None


class Rewritten:
    """``body`` is the plain request to send to the caller's target; ``complete`` finishes its reply."""

    def __init__(self, context: Context, body: Json) -> None:
        self._context = context
        self._matchers: list[Matcher] = []
        self._fields: set[str] = set()
        self._pinned: list[_Pinned] = []
        self._highlights = "highlight" in body
        given = {**body, **context.target.options}
        self._start, self._size = _whole(given.get("from", 0)), _whole(given.get("size", 10))
        self.body = dict(body)
        if "query" in body:
            self.body["query"] = rewrite(body["query"], self._place(given), self._resolve)
        if holds_visual(body.get("rescore"), "rescore"):
            self.body["rescore"] = deepcopy(body["rescore"])
            self._rewrite_rescore()
        query = self.body.get("query", {"match_all": {}})
        if isinstance(query, dict) and "hybrid" not in query:  # The engine's own must stay at the top.
            self.body["query"] = context.target.guarded(query)

    def complete(self, reply: Json) -> None:
        """Give each described hit its similarity and its picture's position, and name what was not searched.

        Raises ChangedError if the page is not the one that was ranked, and EngineError if a shard's hits are
        missing, unless the caller allowed partial results.
        """
        hits = {DocKey.of(hit): hit for hit in reply.get("hits", {}).get("hits", ()) if "_id" in hit}
        for matcher in self._matchers:
            matcher.learn(list(hits))
        self._context.target.check(reply)
        for matcher in self._matchers:
            matcher.confirm(hits)
        if "hits" in reply:
            for pinned in self._pinned:
                self._confirm(pinned, list(hits))
        for key, hit in hits.items():
            if matches := [matcher.matches[key] for matcher in self._matchers if key in matcher.matches]:
                best = max(matches, key=lambda match: match.similarity)
                hit.setdefault("fields", {}).update(
                    {"cbir.similarity": [best.similarity], "cbir.picture": [best.picture]},
                    **{f"cbir.similarity.{name}": [value] for name, value in best.breakdown.items()},
                )
        if skipped := self._context.scope.without(self._fields):
            reply["cbir"] = {"not_searched": skipped}

    def _confirm(self, pinned: _Pinned, hits: list[DocKey]) -> None:
        """A page that is short, or reaches past the scores, may have lost documents since the ranking."""
        expected = min(self._size or 0, len(pinned.keys) - (self._start or 0))
        unscored = set(pinned.keys[pinned.shown :]) if pinned.shown else set()
        if len(hits) >= expected and unscored.isdisjoint(hits):
            return
        query = {"bool": {"filter": [keys_filter(pinned.keys), *pinned.required]}}
        reply = self._context.target.search({"size": 0, "track_total_hits": True, "query": query})
        if reply["hits"]["total"]["value"] < len(pinned.keys) and not is_short(reply):
            raise ChangedError("its best matches were deleted or changed")

    def _place(self, given: Mapping[str, Any]) -> ClausePosition:
        aggregations = [given[key] for key in _AGGREGATIONS if given.get(key)]
        collapse = given["collapse"].get("field") if isinstance(given.get("collapse"), dict) else None
        place = ClausePosition(collapse=collapse if isinstance(collapse, str) else None)
        plain = given.keys() <= _BLIND_TO_LOW_SCORES and not mentions(aggregations, _SCORE_READERS)
        if plain and self._start is not None and self._size is not None:
            return replace(place, shown=self._start + self._size + _SPARE_SCORES)
        return place

    def _resolve(self, kind: str, options: Any, place: ClausePosition) -> Json:
        if kind == "visual":
            matcher = self._matcher(options, place, place.window or DEFAULT_K)
            return self._pin(matcher.clause, matcher.best, place, [])
        clause = parse(Hybrid, options)
        if holds_visual(clause.filter):
            raise misplaced("hybrid.filter")
        depth = self._context.check_k("hybrid.pagination_depth", clause.depth)
        place = replace(place, required=(*place.required, *only_matching(clause.filter)))
        arms: list[Matcher | Json] = [
            self._matcher(query["visual"], place, depth)
            if list(query) == ["visual"]
            else rewrite(query, place.shared, self._resolve)
            for query in clause.queries
        ]
        texts = [arm for arm in arms if isinstance(arm, dict)]
        silent = texts if self._highlights or mentions(texts, ("_name", "inner_hits")) else []
        return self._pin(
            clause, lambda at: hybrid.fuse(self._context.target, clause, arms, at), place, silent
        )

    def _pin(
        self,
        clause: Clause,
        best: Callable[[ClausePosition], dict[DocKey, float]],
        place: ClausePosition,
        silent: list[Json],
    ) -> Json:
        """The plain query that stands for a clause."""
        with self._context.ranking():
            scores = best(place)
        # A search pipeline may ask for more hits than the request does.
        shown = None if self._context.target.has_pipeline else place.shown
        # The filter is applied again, for a document that has just changed, unless it would be highlighted.
        filters = [] if self._highlights else only_matching(clause.filter)
        if not place.negated and not place.window:
            self._pinned.append(_Pinned(best_first(scores), [*place.required, *filters], shown))
        query = pin(scores, shown=shown, silent=silent, filters=filters)
        if clause.boost == 1 and clause.name is None:
            return query
        named = {"_name": clause.name} if clause.name else {}
        return {"bool": {"must": query, "boost": clause.boost, **named}}

    def _matcher(self, options: Any, place: ClausePosition, default_k: int) -> Matcher:
        matcher = Matcher(self._context, parse(Visual, options), place, default_k)
        self._fields.add(matcher.field.name)
        if not place.negated:
            self._matchers.append(matcher)
        return matcher

    def _rewrite_rescore(self) -> None:
        """A rescorer's candidates are the documents that it will be shown: each shard's best so far."""
        target = self._context.target
        first = {key: self.body[key] for key in ("query", "post_filter", "min_score") if key in self.body}
        shards = target.shards
        done: list[Json] = []
        for rescorer in as_list(self.body["rescore"]):
            if holds_visual(rescorer, "rescore"):
                options = rescorer.get("query") if isinstance(rescorer, dict) else None
                if not isinstance(options, dict) or not holds_visual(options.get("rescore_query")):
                    raise UsageError("in [rescore], [visual] belongs under [query.rescore_query]")
                window = _whole(rescorer.get("window_size", 10))
                if window is None:
                    raise UsageError("[rescore.window_size] must be a whole number")
                search = {**only_matching(first), "size": min(window * shards, _MOST_HITS), "_source": False}
                hits = target.search(search | ({"rescore": done} if done else {}))["hits"]["hits"]
                place = ClausePosition((keys_filter(map(DocKey.of, hits)),), window=max(1, len(hits)))
                options["rescore_query"] = rewrite(options["rescore_query"], place, self._resolve)
            done.append(rescorer)


def _whole(value: Any) -> int | None:
    text = str(value)
    return int(text) if text.isdecimal() and len(text) < 10 else None

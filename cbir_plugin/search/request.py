"""A search that holds our clauses, turned into one that the engine can answer by itself."""

import hashlib
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from cbir_plugin.engine.connection import Engine, Json
from cbir_plugin.engine.documents import DocKey, Target, any_of, keys_filter
from cbir_plugin.engine.pins import pin
from cbir_plugin.errors import UsageError
from cbir_plugin.search import hybrid
from cbir_plugin.search.clauses import DEFAULT_K, Clause, Hybrid, Visual, as_list, parse
from cbir_plugin.search.context import Context, Resources
from cbir_plugin.search.matcher import Matcher
from cbir_plugin.search.tree import Place, holds_visual, mentions, misplaced, only_matching, rewrite, unwrap

_SHARED = ("pit", "derived")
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
    | {"post_filter", *_AGGREGATIONS}
)
"""Options under which no score but the page's can change the reply."""
_SCORE_READERS = ("top_hits", "sampler", "diversified_sampler", "script", "scripted_metric")
_SPARE_SCORES = 10
"""Hits deleted during a search are replaced by the next best, which need their own scores."""
_MOST_HITS = 10_000


class Rewritten:
    """``body`` is the plain request to send to the caller's target; ``annotate`` completes its reply.

    ``options`` are the URL's parameters, or an ``_msearch`` header.
    """

    def __init__(
        self,
        resources: Resources,
        engine: Engine,
        name: str,
        body: Json,
        options: Mapping[str, Any],
        deadline: float | None = None,
    ) -> None:
        if "q" in options:
            raise UsageError(
                "[visual] cannot be used with the parameter [q], which replaces the body's query"
            )
        body = unwrap(body, resources.settings.max_depth)
        for key, value in body.items():
            if key not in ("query", "rescore") and holds_visual(value, key):
                raise misplaced(key)
        if body.get("rescore") and body.get("collapse"):
            raise UsageError("[rescore] cannot be used with [collapse]")
        deadline = deadline or time.monotonic() + resources.settings.search_timeout
        target = Target(
            engine.until(deadline),
            name,
            options if "pit" in body else {"preference": _preference(body), **options},
            {key: body[key] for key in _SHARED if key in body},
        )
        self._context = Context(resources, target, deadline)
        self._matchers: list[Matcher] = []
        self._highlights = "highlight" in body
        self.body = body
        if "query" in body:
            body["query"] = rewrite(body["query"], _place(body, options), self._resolve)
        if holds_visual(body.get("rescore"), "rescore"):
            self._rewrite_rescore()

    def annotate(self, reply: Json) -> None:
        """Give each described hit its similarity, and the place of the picture that matched.

        Raises EngineError if a shard's hits are missing, unless the caller allowed partial results.
        """
        hits = [(DocKey.of(hit), hit) for hit in reply.get("hits", {}).get("hits", ()) if "_id" in hit]
        for matcher in self._matchers:
            matcher.learn([key for key, _ in hits])
        self._context.target.vouch_for(reply)
        for key, hit in hits:
            if matches := [matcher.matches[key] for matcher in self._matchers if key in matcher.matches]:
                similarity, picture, breakdown = max(matches, key=lambda match: match.similarity)
                hit.setdefault("fields", {}).update(
                    {"cbir.similarity": [similarity], "cbir.picture": [picture]},
                    **{f"cbir.similarity.{name}": [value] for name, value in breakdown.items()},
                )

    def _resolve(self, kind: str, options: Any, place: Place) -> Json:
        if kind == "visual":
            matcher = self._matcher(options, place, place.window or DEFAULT_K)
            return _pinned(matcher.clause, matcher.best, place, [])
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
        return _pinned(clause, lambda at: hybrid.fuse(self._context.target, clause, arms, at), place, silent)

    def _matcher(self, options: Any, place: Place, default_k: int) -> Matcher:
        matcher = Matcher(self._context, parse(Visual, options), place, default_k)
        if not place.negated:
            self._matchers.append(matcher)
        return matcher

    def _rewrite_rescore(self) -> None:
        """A rescorer's candidates are the documents that it will be shown: each shard's best so far."""
        target = self._context.target
        first = {key: self.body[key] for key in ("query", "post_filter", "min_score") if key in self.body}
        shards = self._context.shards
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
                place = Place((keys_filter(map(DocKey.of, hits)),), window=max(1, len(hits)))
                options["rescore_query"] = rewrite(options["rescore_query"], place, self._resolve)
            done.append(rescorer)


def _pinned(
    clause: Clause, best: Callable[[Place], dict[DocKey, float]], place: Place, silent: list[Json]
) -> Json:
    if place.afterwards is None:
        query = pin(best(place), shown=place.shown, silent=silent)
    else:
        # Hits are the best that pass the post filter; aggregations also count the best that fail it.
        hits = pin(best(place.requiring(place.afterwards)), shown=place.shown, silent=silent)
        rest = {"bool": {"must": pin(best(place), shown=place.shown), "must_not": place.afterwards}}
        query = any_of([hits, rest])
    if clause.boost == 1 and clause.name is None:
        return query
    return {"bool": {"must": query, "boost": clause.boost, **({"_name": clause.name} if clause.name else {})}}


def _place(body: Json, options: Mapping[str, Any]) -> Place:
    aggregations = [body[key] for key in _AGGREGATIONS if body.get(key)]
    collapse = body["collapse"].get("field") if isinstance(body.get("collapse"), dict) else None
    place = Place(collapse=collapse if isinstance(collapse, str) else None)
    given = {**body, **options}
    start, size = _whole(given.get("from", 0)), _whole(given.get("size", 10))
    plain = given.keys() <= _BLIND_TO_LOW_SCORES and not mentions(aggregations, _SCORE_READERS)
    if plain and start is not None and size is not None:
        place = replace(place, shown=start + size + _SPARE_SCORES)
    if not body.get("post_filter"):
        return place
    if aggregations:
        return replace(place, afterwards=only_matching(body["post_filter"]))
    return place.requiring(body["post_filter"])


def _whole(value: Any) -> int | None:
    text = str(value)
    return int(text) if text.isdecimal() and len(text) < 10 else None


def _preference(body: Json) -> str:
    """Every page of one query reads the same replicas, and different queries spread over them."""
    return "cbir" + hashlib.sha256(repr(body.get("query")).encode(errors="replace")).hexdigest()[:8]

"""Find ``visual`` clauses in a request, and replace each, knowing what its hits must also satisfy."""

import base64
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from cbir_plugin.errors import LimitError, UsageError
from cbir_plugin.json_text import Json, as_list, load

_QUERY_SLOTS = frozenset(
    {"query", "queries", "must", "filter", "should", "must_not", "positive", "negative"}
    | {"post_filter", "rescore_query"}
)
_PLAIN_SLOTS = {
    "dis_max": ("queries",),
    "function_score": ("query",),
    "script_score": ("query",),
    "constant_score": ("filter",),
    "boosting": ("positive", "negative"),
}
_TOO_DEEP = "the request is nested more deeply than a visual search may be (max_depth)"
_VISUAL_KEY = re.compile(rb'"visual"\s*+:\s*+\{')
_JOINS = ("nested", "has_child", "has_parent")
_WRAPPED = re.compile(rb'"wrapper"\s*+:\s*+\{\s*+"query"\s*+:\s*+"([^"]*+)"')


def may_hold_visual(data: bytes) -> bool:
    """A quick test that lets nearly every other request pass unparsed."""
    return b'"visual"' in data or b'"wrapper"' in data


def visual_request(data: bytes, max_nodes: int) -> Json | None:
    """A request's body, parsed, if a clause of ours is in it. Raises LimitError before parsing a huge one."""
    if not may_hold_visual(data):
        return None
    nodes, has_key = _survey(data, max_nodes)
    if nodes > max_nodes:
        if has_key:
            raise LimitError(f"the request has more than {max_nodes} JSON values (max_nodes)")
        return None
    try:
        body = load(data)
    except RecursionError:
        raise LimitError(_TOO_DEEP) from None
    except ValueError as error:
        if _VISUAL_KEY.search(data):
            raise UsageError(f"the request is not valid JSON: {error}") from None
        return None
    return body if isinstance(body, dict) and holds_visual(body, "") else None


def _survey(data: bytes, most: int) -> tuple[int, bool]:
    """About how many values a JSON text holds, wrappers included, and whether ``visual`` is a key in it."""
    nodes, has_key, texts = 0, False, [data]
    while texts and not (has_key and nodes > most):
        text = texts.pop()
        nodes += text.count(b",") + text.count(b"[") + text.count(b"{")
        has_key = has_key or bool(_VISUAL_KEY.search(text))
        for wrapper in islice(_WRAPPED.finditer(text), max(0, most - nodes)):
            with suppress(ValueError):
                texts.append(base64.b64decode(wrapper[1] + b"=="))
    return nodes, has_key


def _wrapped(key: str, value: Any) -> Any:
    """What a ``wrapper`` query holds; None for anything else, which is left for the engine to judge."""
    if key != "wrapper":
        return None
    try:
        return load(base64.b64decode(value["query"] + "=="))
    except TypeError, KeyError, ValueError, RecursionError:
        return None


def _members(node: Any, parent: str = "query") -> Iterator[tuple[str, str, Any]]:
    """Every (parent key, key, value) below a node, through wrappers, without recursion."""
    stack = [(parent, node)]
    while stack:
        parent, node = stack.pop()
        if isinstance(node, list):
            stack += [(parent, item) for item in node if isinstance(item, dict | list)]
        elif isinstance(node, dict):
            for key, value in node.items():
                yield parent, key, value
                inner = _wrapped(key, value)
                stack.append((key, value) if inner is None else ("query", inner))


def holds_visual(node: Any, parent: str = "query") -> bool:
    """Whether a clause of ours is in there. A field or an aggregation named ``visual`` is not one."""
    return any(
        key == "visual" and isinstance(value, dict) and (slot in _QUERY_SLOTS or "like" in value)
        for slot, key, value in _members(node, parent)
    )


def mentions(node: Any, keys: Collection[str]) -> bool:
    """Whether any of these keys occurs in there."""
    return any(key in keys for _, key, _ in _members(node))


def unwrap(node: Any, depth: int) -> Any:
    """A copy in which wrappers are opened. Raises LimitError when nesting goes past ``depth``."""
    if not isinstance(node, dict | list):
        return node
    if depth <= 0:
        raise LimitError(_TOO_DEEP)
    if isinstance(node, list):
        return [unwrap(item, depth - 1) for item in node]
    if len(node) == 1 and isinstance(inner := _wrapped(*next(iter(node.items()))), dict):
        return unwrap(inner, depth - 1)
    return {key: unwrap(value, depth - 1) for key, value in node.items()}


def only_matching(node: Any, parent: str = "") -> Any:
    """A query without its inner hits, which a request for candidates has no use for."""
    if isinstance(node, list):
        return [only_matching(item, parent) for item in node]
    if not isinstance(node, dict):
        return node
    unwanted = "inner_hits" if parent in _JOINS else None
    return {key: only_matching(value, key) for key, value in node.items() if key != unwanted}


@dataclass(frozen=True)
class ClausePosition:
    """What a clause's place in the request says about its hits."""

    required: tuple[Json, ...] = ()
    """Queries that a hit must also satisfy."""
    collapse: str | None = None
    shown: int | None = None
    """Where the clause alone orders the hits: how many of its best can appear."""
    window: int | None = None
    """In a rescore: how many documents ``required`` leaves, which are all candidates."""
    negated: bool = False

    def requiring(self, *queries: Json) -> ClausePosition:
        return (
            self if self.negated else replace(self, required=(*self.required, *only_matching(list(queries))))
        )

    @property
    def shared(self) -> ClausePosition:
        """The same place, where other scores count too."""
        return replace(self, shown=None)


type Resolver = Callable[[str, Any, ClausePosition], Json]
"""Gives the plain query that stands for a ``visual`` or ``hybrid`` clause."""


def rewrite(query: Any, place: ClausePosition, resolve: Resolver) -> Any:
    """The query with each of our clauses replaced."""
    if not holds_visual(query):
        return query
    if not isinstance(query, dict) or len(query) != 1:
        raise UsageError("[visual] must be the only key of its query; join it to others with [bool]")
    [(kind, options)] = query.items()
    if kind in ("visual", "hybrid"):
        return resolve(kind, options, place)
    if (kind != "bool" and kind not in _PLAIN_SLOTS) or not isinstance(options, dict):
        raise misplaced(kind)
    if kind == "bool":
        places = _bool_places(options, place)
    else:
        places = dict.fromkeys(_PLAIN_SLOTS[kind], place.shared)
    rewritten = {}
    for slot, value in options.items():
        if slot not in places and holds_visual(value, slot):
            raise misplaced(f"{kind}.{slot}")
        if slot in places and isinstance(value, list):
            rewritten[slot] = [rewrite(item, places[slot], resolve) for item in value]
        else:
            rewritten[slot] = rewrite(value, places[slot], resolve) if slot in places else value
    return {kind: rewritten}


def _bool_places(options: Json, place: ClausePosition) -> dict[str, ClausePosition]:
    must, filters, should, must_not = (
        as_list(options.get(slot)) for slot in ("must", "filter", "should", "must_not")
    )
    required = [query for query in must + filters if not holds_visual(query)]
    unwanted = [query for query in must_not if not holds_visual(query)]
    others = len(must + filters + must_not) - len(required + unwanted)
    if should or len(must) != 1 or others != 1 or not holds_visual(must):
        place = place.shared
    inside = place.requiring(*required, *([{"bool": {"must_not": unwanted}}] if unwanted else []))
    outside_should = inside
    if should and "minimum_should_match" in options and not holds_visual(should):
        # With match_all beside it, a minimum of 0 requires nothing here, as in the user's query.
        group = {"should": should, "minimum_should_match": options["minimum_should_match"]}
        outside_should = inside.requiring({"bool": {"filter": {"match_all": {}}, **group}})
    return {
        "must": outside_should,
        "filter": outside_should,
        "should": inside,
        "must_not": ClausePosition(negated=True),
    }


def misplaced(where: str) -> UsageError:
    """The error for a clause in a place where its best k documents have no meaning."""
    return UsageError(
        f"[visual] cannot be used in [{where[:100]}]: it ranks whole documents, so it belongs in a search's "
        "query or rescore, alone or inside bool, dis_max, function_score, constant_score, boosting or hybrid"
    )

"""An ``_msearch`` in which some searches hold our clauses."""

import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from cbir_plugin.engine.connection import Engine, Json, ndjson
from cbir_plugin.errors import CbirError, EngineError, EngineUnavailableError, LimitError, UsageError
from cbir_plugin.search.clauses import as_list
from cbir_plugin.search.context import Resources
from cbir_plugin.search.replies import error_reply
from cbir_plugin.search.request import Rewritten
from cbir_plugin.search.tree import load, may_hold_visual, visual_request

_INHERITED = ("routing", "search_type", "allow_no_indices", "expand_wildcards", "ignore_unavailable")
_AT_ONCE = 3  # While one search waits for the engine, another is scored.
_MOST_SEARCHES = 10_000
_PLACEHOLDER = {"size": 0, "query": {"match_none": {}}}


class RewrittenMany:
    """``body`` is the plain ``_msearch`` to send; ``annotate`` completes its reply.

    Other searches keep their bytes, and a search that fails takes only its own place in the reply.
    """

    def __init__(
        self, resources: Resources, engine: Engine, name: str, body: bytes, params: Mapping[str, Any]
    ) -> None:
        deadline = time.monotonic() + resources.settings.search_timeout
        inherited = {key: params[key] for key in _INHERITED if key in params}
        lines = body.split(b"\n")

        def resolve(at: int) -> Rewritten | CbirError | None:
            try:
                if (search := visual_request(lines[at])) is None:
                    return None
                header = _header(lines[at - 1])
                target = ",".join(map(str, as_list(header.get("index", header.get("indices"))))) or name
                return Rewritten(resources, engine, target, search, inherited | header, deadline)
            except CbirError as error:
                if isinstance(error, EngineUnavailableError) or (
                    isinstance(error, EngineError) and error.status == 401
                ):
                    raise
                return error

        places = [at for at in range(1, len(lines), 2) if may_hold_visual(lines[at])]
        if len(places) > _MOST_SEARCHES:
            raise LimitError(f"an _msearch may hold at most {_MOST_SEARCHES} visual or wrapper searches")
        with ThreadPoolExecutor(_AT_ONCE) as threads:
            outcomes = zip(places, threads.map(resolve, places), strict=True)
            self._outcomes = {at // 2: outcome for at, outcome in outcomes if outcome is not None}
        for number, outcome in self._outcomes.items():
            plain = outcome.body if isinstance(outcome, Rewritten) else _PLACEHOLDER
            lines[2 * number + 1] = ndjson([plain]).rstrip()
        self.body = b"\n".join(lines)

    @property
    def untouched(self) -> bool:
        return not self._outcomes

    def annotate(self, reply: Json) -> None:
        responses = reply["responses"]
        for number, outcome in self._outcomes.items():
            if isinstance(outcome, CbirError):
                responses[number] = error_reply(outcome)
            elif "error" not in responses[number]:
                try:
                    outcome.annotate(responses[number])
                except EngineError as error:
                    responses[number] = error_reply(error)


def _header(line: bytes) -> Json:
    try:
        header = load(line.strip() or b"{}")
    except ValueError, RecursionError:
        header = None
    if not isinstance(header, dict):
        raise UsageError("the line before each search of an _msearch must be a JSON object")
    return header

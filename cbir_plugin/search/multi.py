"""An ``_msearch`` in which some searches hold our clauses."""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from cbir_plugin.engine.connection import Engine, engine_error, ndjson
from cbir_plugin.engine.metadata import INDEX_OPTIONS, NOTHING
from cbir_plugin.errors import CbirError, EngineError, EngineUnavailableError, LimitError, UsageError
from cbir_plugin.json_text import Json, as_list, load
from cbir_plugin.search.context import Resources
from cbir_plugin.search.replies import error_reply
from cbir_plugin.search.running import answer
from cbir_plugin.search.tree import may_hold_visual, visual_request

type SendMany = Callable[[str, bytes], Json]
"""Sends an ``_msearch`` body to the named indices, with the caller's own options; gives the parsed reply."""

_INHERITED = ("routing", "search_type", *INDEX_OPTIONS)
_INDEX_KEYS = ("index", "indices")
_AT_ONCE = 3  # While one search waits for the engine, another is scored.
_MOST_SEARCHES = 10_000
_MOST_LINES = 1_000_000
_PLACEHOLDER = ndjson([NOTHING | {"search_pipeline": "_none"}]).rstrip()


def answer_many(
    resources: Resources, engine: Engine, name: str, body: bytes, params: Mapping[str, Any], send: SendMany
) -> Json | None:
    """The reply, or None if no search holds a clause of ours.

    The other searches keep their bytes, and a search that fails takes only its own place in the reply.
    """
    if not may_hold_visual(body):
        return None
    deadline = time.monotonic() + resources.settings.search_timeout
    lines = body.split(b"\n", _MOST_LINES)
    places = [at for at in range(1, len(lines), 2) if may_hold_visual(lines[at])]
    if len(places) > _MOST_SEARCHES:
        raise LimitError(f"an _msearch may hold at most {_MOST_SEARCHES} visual or wrapper searches")
    inherited = {key: params[key] for key in _INHERITED if key in params}

    def answer_line(at: int) -> Json | None:
        engine.until(deadline).seconds_left()
        if (search := visual_request(lines[at], resources.settings.max_nodes)) is None:
            return None
        header = _header(lines[at - 1])
        named = ",".join(str(index) for key in _INDEX_KEYS for index in as_list(header.get(key)))
        rest = {key: value for key, value in header.items() if key not in _INDEX_KEYS}

        def send_one(target: str, plain: Json) -> Json:
            request = [rest | {"index": target} if named else rest, plain]
            (reply,) = send(name if named else target, ndjson(request))["responses"]
            if "error" in reply:
                raise engine_error(reply["status"], reply)
            return reply

        return answer(resources, engine, named or name, search, inherited | header, send_one, deadline)

    def outcome(at: int) -> Json | None:
        try:
            return answer_line(at)
        except CbirError as error:
            if isinstance(error, EngineUnavailableError) or (
                isinstance(error, EngineError) and error.status == 401
            ):
                raise
            return error_reply(error)

    with ThreadPoolExecutor(_AT_ONCE) as threads:
        ours = {at: reply for at, reply in zip(places, threads.map(outcome, places), strict=True) if reply}
    if not ours:
        return None
    reply = send(name, b"\n".join(_PLACEHOLDER if at in ours else line for at, line in enumerate(lines)))
    for at, each in ours.items():
        reply["responses"][at // 2] = each
    return reply


def _header(line: bytes) -> Json:
    try:
        header = load(line.strip() or b"{}")
    except ValueError, RecursionError:
        header = None
    if not isinstance(header, dict):
        raise UsageError("the line before each search of an _msearch must be a JSON object")
    return header

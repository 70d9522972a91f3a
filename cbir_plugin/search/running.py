"""Answering one visual search: rewrite it, send it, and make sure that nothing changed meanwhile."""

import time
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from typing import Any

from cbir_plugin.engine.connection import Engine
from cbir_plugin.engine.shards import with_second_try
from cbir_plugin.engine.target import Target, raise_if_moved
from cbir_plugin.errors import CbirError, ChangedError, EngineError, EngineUnavailableError, TimeLimitError
from cbir_plugin.json_text import Json
from cbir_plugin.search.context import Context, Resources
from cbir_plugin.search.request import Rewritten, checked_request
from cbir_plugin.search.scope import (
    Scope,
    index_options,
    local_part,
    plain_alias_members,
    read_point_in_time,
    read_scope,
)

type Send = Callable[[str, Json], Json]
"""Sends a plain search to the named indices, with the caller's own options, and gives the parsed reply."""

_TRIES = 8
_TRIES_BY_ALIAS = 2


def answer(
    resources: Resources,
    engine: Engine,
    name: str,
    body: Json,
    options: Mapping[str, Any],
    send: Send,
    deadline: float | None = None,
) -> Json:
    """The reply to a search that holds our clauses. ``options`` are URL parameters or an ``_msearch`` header.

    A search takes several requests. If an alias, a mapping or a hit changes between them, it starts again.
    """
    body = checked_request(body, options, resources.settings)
    deadline = deadline or time.monotonic() + resources.settings.search_timeout
    search = _Search(resources, engine.until(deadline), body, options, send, deadline)
    for attempt in range(_TRIES):
        # An alias that keeps moving is resolved once, so that the search can finish on one index.
        members = plain_alias_members(search.engine, name) if attempt >= _TRIES_BY_ALIAS else None
        try:
            return search.run(members or name, is_repeat=attempt > 0)
        except ChangedError as error:
            cause: CbirError = error
        except EngineError as error:
            if not members or error.status != 404:
                raise
            cause = error
    raise ChangedError(f"[{name or '_all'}] changed during each of {_TRIES} tries ({cause}); search again")


class _Search:
    def __init__(
        self,
        resources: Resources,
        engine: Engine,
        body: Json,
        options: Mapping[str, Any],
        send: Send,
        deadline: float,
    ) -> None:
        self.engine = engine
        self._resources, self._body, self._options = resources, body, options
        self._send, self._deadline = send, deadline

    def run(self, name: str, *, is_repeat: bool) -> Json:
        """Search under the scope that this caller saw last, and read the scope afterwards to confirm it."""
        if "pit" in self._body:
            return self._page(name, read_point_in_time(self.engine, self._body["pit"]), is_repeat)
        key = self.engine.caller, name, repr(index_options(self._options))
        scope = self._resources.scopes.get(key) or self._read_scope(name, key)
        try:
            reply = self._page(name, scope, is_repeat)
        except TimeLimitError, EngineUnavailableError:
            raise
        except CbirError as error:
            with suppress(EngineError):
                self._confirm(scope, name, key)
            raise_if_moved(error.body if isinstance(error, EngineError) else None)
            raise
        self._confirm(scope, name, key)
        return reply

    def _read_scope(self, name: str, key: Hashable) -> Scope:
        return self._resources.scopes.put(key, read_scope(self.engine, name, self._options))

    def _confirm(self, scope: Scope, name: str, key: Hashable) -> None:
        if self._read_scope(name, key) != scope:
            raise ChangedError("its indices or their mappings changed")

    def _page(self, name: str, scope: Scope, is_repeat: bool) -> Json:
        body, options = self._body, self._options
        pipeline: Json = {key: body[key] for key in ("search_pipeline", "ext") if key in body}
        if "search_pipeline" in options:
            pipeline["search_pipeline"] = options["search_pipeline"]
        target = Target(
            self.engine,
            local_part(name) or name,
            options,
            shared={key: body[key] for key in ("pit", "derived") if key in body},
            indices=None if "pit" in body else scope.reachable,
            pipeline=pipeline,
        )
        context = Context(self._resources, target, scope, self._deadline, checks_every_candidate=is_repeat)
        request = Rewritten(context, body)
        reply = with_second_try(lambda: self._send(name, request.body))
        request.complete(reply)
        return reply

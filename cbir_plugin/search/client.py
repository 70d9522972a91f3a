"""Visual searches from an application, with its own client and no proxy."""

import json
from collections.abc import Sequence
from typing import Any

from cbir_plugin.engine.connection import Client, Json, as_engine, ndjson, path, url_params
from cbir_plugin.engine.hiding import without_stored
from cbir_plugin.engine.shards import with_second_try
from cbir_plugin.search.context import Resources
from cbir_plugin.search.filter_path import apply_filter_path
from cbir_plugin.search.multi import RewrittenMany
from cbir_plugin.search.request import Rewritten
from cbir_plugin.search.tree import holds_visual
from cbir_plugin.settings import Settings


class VisualSearch:
    """The searches of opensearch-py, with ``visual`` and ``hybrid`` understood.

    Keep one for as long as the client: it caches models, and is safe to share between threads.
    Keyword arguments are URL parameters, such as ``routing`` or ``from_``.
    """

    def __init__(self, client: Client, settings: Settings | None = None) -> None:
        self._engine = as_engine(client)
        self._resources = Resources(settings or Settings())

    def search(
        self, index: str | Sequence[str] | None = None, body: Json | None = None, **params: Any
    ) -> Json:
        return self._single("_search", index, body or {}, params)

    def count(
        self, index: str | Sequence[str] | None = None, body: Json | None = None, **params: Any
    ) -> Json:
        return self._single("_count", index, body or {}, params)

    def msearch(self, body: Sequence[Json], index: str | Sequence[str] | None = None, **params: Any) -> Json:
        """``body`` alternates headers and searches."""
        options = url_params({"index": index, **params})
        name = options.pop("index", "")
        return self._send(
            "_msearch",
            name,
            RewrittenMany(self._resources, self._engine, name, ndjson(body), options),
            options,
        )

    def _single(self, endpoint: str, index: str | Sequence[str] | None, body: Json, params: Json) -> Json:
        options = url_params({"index": index, **params})
        name = options.pop("index", "")
        visual = holds_visual(body, "")
        request = Rewritten(self._resources, self._engine, name, body, options) if visual else body
        return self._send(endpoint, name, request, options)

    def _send(
        self, endpoint: str, name: str, request: Rewritten | RewrittenMany | Json, options: dict[str, str]
    ) -> Json:
        wanted = options.pop("filter_path", None)
        body = request if isinstance(request, dict) else request.body

        def page() -> Json:
            return json.loads(
                without_stored(self._engine.call_raw("POST", path(name, endpoint), body, options))
            )

        if isinstance(request, dict):
            reply = page()
        else:
            reply = with_second_try(page)
            request.annotate(reply)
        return apply_filter_path(reply, wanted)

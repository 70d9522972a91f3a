"""Visual searches from an application, with its own client and no proxy."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from cbir_plugin.engine.connection import Client, as_engine, ndjson, path, url_params
from cbir_plugin.engine.hiding import without_stored
from cbir_plugin.json_text import Json, load
from cbir_plugin.search.context import Resources
from cbir_plugin.search.filter_path import apply_filter_path
from cbir_plugin.search.multi import answer_many
from cbir_plugin.search.running import answer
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
        options, lines = url_params({"index": index, **params}), ndjson(body)
        name, wanted = options.pop("index", ""), options.pop("filter_path", None)
        send = partial(self._send, "_msearch", options)
        reply = answer_many(self._resources, self._engine, name, lines, options, send)
        return apply_filter_path(reply or send(name, lines), wanted)

    def _single(self, endpoint: str, index: str | Sequence[str] | None, body: Json, params: Json) -> Json:
        options = url_params({"index": index, **params})
        name, wanted = options.pop("index", ""), options.pop("filter_path", None)
        send = partial(self._send, endpoint, options)
        if holds_visual(body, ""):
            return apply_filter_path(answer(self._resources, self._engine, name, body, options, send), wanted)
        return apply_filter_path(send(name, body), wanted)

    def _send(self, endpoint: str, options: dict[str, str], name: str, body: Json | bytes) -> Json:
        return load(without_stored(self._engine.call_raw("POST", path(name, endpoint), body, options)))

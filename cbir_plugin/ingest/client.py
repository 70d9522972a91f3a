"""Described writes from an application's own client, with no proxy."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

from cbir_plugin.engine.catalog import Catalog
from cbir_plugin.engine.connection import Client, Json, as_engine, ndjson, path, url_params
from cbir_plugin.engine.json_text import compact
from cbir_plugin.images import Reader
from cbir_plugin.ingest.operations import Operation
from cbir_plugin.ingest.processor import Processor
from cbir_plugin.ingest.rewriting import Rewriter, Tally
from cbir_plugin.settings import Settings

type Body = Json | str | bytes

_DEFAULTS = Settings()


class VisualWriter:
    """Writes as the proxy does. Keep one for the life of the application; it is thread-safe.

    Keyword arguments become URL parameters. Each method returns the engine's reply, in which ``cbir``
    counts the pictures that were described, failed or left pending, and raises EngineError if it refuses.
    """

    def __init__(self, client: Client, settings: Settings = _DEFAULTS) -> None:
        self._engine = as_engine(client)
        self._rewriter = Rewriter(Catalog(), Processor(Reader(settings.allow, settings), settings))

    def index(self, index: str, body: Body, id: str | int | None = None, **params: Any) -> Json:
        """Add or replace a document."""
        return self._single("index", "_doc", index, id, body, params)

    def create(self, index: str, id: str | int, body: Body, **params: Any) -> Json:
        """Add a document that must not exist yet."""
        return self._single("create", "_create", index, id, body, params)

    def update(self, index: str, id: str | int, body: Body, **params: Any) -> Json:
        """Change a document; ``body`` holds ``doc``, ``script`` or ``upsert``, as for the engine."""
        return self._single("update", "_update", index, id, body, params)

    def bulk(self, body: Iterable[Json] | str | bytes, index: str | None = None, **params: Any) -> Json:
        """Many writes, as the lines of a ``_bulk`` request or as its text."""
        given = url_params(params)
        data = _bytes(body) if isinstance(body, str | bytes) else ndjson(body)
        data, tally = self._rewriter.bulk(self._engine, data, index, given.get("routing"))
        return self._send(path(index or "", "_bulk"), data, given, tally)

    def _single(
        self,
        action: str,
        endpoint: str,
        index: str,
        id: str | int | None,
        body: Body,
        params: Mapping[str, Any],
    ) -> Json:
        given, doc_id = url_params(params), None if id is None else str(id)
        operation = Operation(action, index, doc_id, given.get("routing"), _bytes(body))
        data, tally = self._rewriter.single(self._engine, operation)
        return self._send(path(index, endpoint, doc_id or ""), data, given, tally)

    def _send(self, url_path: str, data: bytes, params: Mapping[str, str], tally: Tally | None) -> Json:
        return self._engine.call("POST", url_path, data, params) | {"cbir": asdict(tally or Tally())}


def _bytes(body: Body) -> bytes:
    return body if isinstance(body, bytes) else (body if isinstance(body, str) else compact(body)).encode()

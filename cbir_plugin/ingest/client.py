"""Described writes from an application's own client, with no proxy."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

from cbir_plugin.engine.catalog import Catalog
from cbir_plugin.engine.connection import Client, as_engine, ndjson, path, url_params
from cbir_plugin.ingest.delivery import deliver
from cbir_plugin.ingest.operations import Operation
from cbir_plugin.ingest.processor import Processor
from cbir_plugin.ingest.rewriting import Write
from cbir_plugin.json_text import Json, compact, load
from cbir_plugin.settings import DEFAULT_SETTINGS, Settings
from cbir_plugin.sources.reader import Reader

type Body = Json | str | bytes


class VisualWriter:
    """Writes as the proxy does. Keep one for the life of the application; it is thread-safe.

    Keyword arguments become URL parameters, but ``refetch=True`` reads the pictures even if their references
    are unchanged. Each method returns the engine's reply, in which ``cbir`` counts the pictures that were
    described, failed, left pending and, if any were, reused. It raises EngineError if the engine refuses.
    """

    def __init__(self, client: Client, settings: Settings = DEFAULT_SETTINGS) -> None:
        self._engine = as_engine(client)
        self._catalog = Catalog()
        self._processor = Processor(Reader(settings.allow, settings), settings)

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
        write = Write(self._catalog, self._processor, self._engine, data, index, given.get("routing"))
        return self._send(path(index or "", "_bulk"), write, given)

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
        write = Write(self._catalog, self._processor, self._engine, operation)
        return self._send(path(index, endpoint, doc_id or ""), write, given)

    def _send(self, url_path: str, write: Write, params: dict[str, str]) -> Json:
        write.describe(refetch=params.pop("refetch", None) == "true")
        data = deliver(
            write, write.body(), lambda body: self._engine.call_raw("POST", url_path, body, params)
        )
        counts = {name: count for name, count in asdict(write.tally()).items() if count or name != "reused"}
        return load(data) | {"cbir": counts}


def _bytes(body: Body) -> bytes:
    return body if isinstance(body, bytes) else (body if isinstance(body, str) else compact(body)).encode()

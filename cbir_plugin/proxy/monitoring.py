"""Health, metrics and the request log. None of them shows a picture, a credential, an id or a query."""

import gzip
import json
import logging
import os
import re
import time
from datetime import UTC, datetime

from flask import Flask, Response, g, request
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from cbir_plugin.errors import EngineUnavailableError
from cbir_plugin.json_text import Json
from cbir_plugin.proxy.context import caller_engine

log = logging.getLogger("cbir.requests")

_HEALTH_SECONDS = 5
_KINDS = {"writes": "write", "searches": "search", "page": "page"}
_BUCKETS = (0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_ERROR_TYPE = re.compile(rb'"type"\s*:\s*"(\w{1,100})"')


class JsonLines(logging.Formatter):
    """Writes each record, a traceback too, as one JSON object on one line."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {"time": datetime.fromtimestamp(record.created, UTC), "level": record.levelname.lower()}
        entry |= record.msg if isinstance(record.msg, dict) else {"message": record.getMessage()}
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry, separators=(",", ":"), default=datetime.isoformat)


def monitor(app: Flask) -> None:
    """Count, time and log the app's requests, and serve ``/_cbir/health`` and ``/_cbir/metrics``."""
    registry = CollectorRegistry()
    requests = Counter("cbir_requests", "Requests answered.", ["kind", "status"], registry=registry)
    seconds = Histogram(
        "cbir_request_seconds", "Time until a reply begins.", ["kind"], buckets=_BUCKETS, registry=registry
    )

    @app.before_request
    def start() -> None:
        g.started = time.perf_counter()

    @app.after_request
    def record(response: Response) -> Response:
        taken = time.perf_counter() - g.started
        kind = g.get("kind") or _KINDS.get(request.blueprint or "", "other")
        requests.labels(kind, response.status_code).inc()
        seconds.labels(kind).observe(taken)
        if log.isEnabledFor(logging.INFO):
            entry: Json = {"method": request.method, "path": _without_ids(request.path), "kind": kind}
            entry |= {"status": response.status_code, "ms": round(taken * 1e3, 1)}
            log.info(entry | ({"error": _error_type(response)} if response.status_code >= 400 else {}))
        return response

    @app.get("/_cbir/health")
    def health() -> tuple[dict[str, str], int]:
        """Any reply will do, a 401 too: a load balancer's probe has no credentials."""
        try:
            caller_engine().send("HEAD", "/", None, {}, _HEALTH_SECONDS).drain_conn()
        except EngineUnavailableError:
            return {"status": "unavailable", "engine": "unreachable"}, 503
        return {"status": "ok", "engine": "reachable"}, 200

    @app.get("/_cbir/metrics")
    def metrics() -> Response:
        source = registry
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            source = CollectorRegistry()
            MultiProcessCollector(source)
        return Response(generate_latest(source), content_type=CONTENT_TYPE_LATEST)


def _error_type(response: Response) -> str:
    """The first type that an error's body gives, or the status in words, as for a missing document."""
    body = b"" if response.is_streamed else response.get_data()
    body = gzip.decompress(body) if body and response.content_encoding == "gzip" else body
    found = _ERROR_TYPE.search(body) if b'"error"' in body[:20] else None
    return found[1].decode() if found else response.status.partition(" ")[2].lower().replace(" ", "_")


def _without_ids(path: str) -> str:
    """The target and the API. What follows is an id, which may be an address with a secret in it."""
    parts = path.split("/")
    return "/".join(parts[:3] + ["*"] * (len(parts) > 3))

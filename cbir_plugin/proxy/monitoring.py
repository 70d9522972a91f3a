"""Health, metrics and the request log. None of them shows a picture, a credential, an id or a query."""

import logging
import os
import time

import orjson
from flask import Flask, Response, g, request
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from cbir_plugin.errors import EngineUnavailableError
from cbir_plugin.proxy.context import caller_engine

log = logging.getLogger("cbir.requests")

_HEALTH_SECONDS = 5
_KINDS = {"writes": "write", "searches": "search", "page": "page"}
_BUCKETS = (0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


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
            entry = {"method": request.method, "path": _without_ids(request.path), "kind": kind}
            log.info(
                orjson.dumps(entry | {"status": response.status_code, "ms": round(taken * 1e3, 1)}).decode()
            )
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


def _without_ids(path: str) -> str:
    """The target and the API. What follows is an id, which may be an address with a secret in it."""
    parts = path.split("/")
    return "/".join(parts[:3] + ["*"] * (len(parts) > 3))

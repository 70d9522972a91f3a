"""The proxy on a production WSGI server."""

import ctypes
import gc
import logging
import os
import platform
import resource
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from gunicorn.app.base import BaseApplication
from threadpoolctl import threadpool_limits

from cbir_plugin.engine.hiding import without_stored
from cbir_plugin.errors import CbirError, UsageError
from cbir_plugin.ranking.query import warm_up
from cbir_plugin.scratch import shared_folder
from cbir_plugin.settings import Settings

_MOST_DEFAULT_WORKERS = 8
_MOST_REQUESTS = 4096
"""Each request in progress has a thread of its own, so that none waits for another's caller or pictures."""
_LONGEST_HEADER = 32 << 10  # Above the engine's 16 KB for all headers, so that the engine decides.
_M_ARENA_MAX = -8


class _Server(BaseApplication):  # type: ignore[misc]
    def __init__(self, application: object, options: dict[str, Any]) -> None:
        self._application, self._options = application, options
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            self.cfg.set(name, value)

    def load(self) -> object:
        return self._application


def serve(settings: Settings, on_ready: Callable[[str], object] = print) -> None:
    """Serve until SIGINT or SIGTERM, then exit the process. ``on_ready`` is given the proxy's address."""
    tls = _tls_options(settings)
    listener = _listen(settings.host, settings.port)
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    address = f"{'https' if tls else 'http'}://{host}:{listener.getsockname()[1]}"
    # The variable is read when prometheus_client is imported.
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(shared_folder("cbir-metrics-"))
    from cbir_plugin.proxy.app import create_app
    from cbir_plugin.proxy.monitoring import JsonLines
    from cbir_plugin.proxy.worker import Worker

    Worker.client_timeout = settings.client_timeout
    logging.captureWarnings(True)
    _allow_many_files()
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each thread has a heap of its own, and memory creeps up as each meets its largest request.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    app = create_app(settings)
    warm_up()
    without_stored(b'{"_cbir": 0}')  # Compiles the scanner.
    threadpool_limits(1)
    gc.freeze()  # Collections skip what is loaded by now, and workers go on sharing its pages.
    options = {
        "bind": f"fd://{listener.detach()}",
        "workers": settings.workers or min(os.process_cpu_count() or 1, _MOST_DEFAULT_WORKERS),
        "worker_class": Worker,
        "threads": _MOST_REQUESTS,
        "worker_connections": 2 * _MOST_REQUESTS,
        "keepalive": 75,
        "graceful_timeout": settings.shutdown_timeout,
        "timeout": 120,
        "limit_request_line": 8190,
        "limit_request_field_size": _LONGEST_HEADER,
        "header_map": "dangerous",
        "logconfig_dict": {
            "formatters": {"json": {"()": JsonLines}},
            "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
            "root": {"level": "WARNING", "handlers": ["stderr"]},
            "loggers": {
                "cbir": {"level": "INFO"},
                "gunicorn.error": {"level": "WARNING", "handlers": [], "propagate": True},
                "gunicorn.access": {"level": "WARNING", "handlers": []},
            },
        },
        "control_socket_disable": True,  # It would need a writable home.
        "when_ready": lambda _: on_ready(address),
    }
    _Server(app, options | tls).run()


def _allow_many_files() -> None:
    """A request needs up to three descriptors, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 6 * _MOST_REQUESTS if hard == resource.RLIM_INFINITY else min(hard, 6 * _MOST_REQUESTS)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise CbirError(f"cannot listen on {host}:{port} ({error.strerror}); choose another --port") from None


def _tls_options(settings: Settings) -> dict[str, Any]:
    if settings.tls_cert is None:
        if settings.tls_key:
            raise UsageError("--tls-key needs --tls-cert")
        return {}
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(settings.tls_cert, settings.tls_key)
    except OSError as error:
        raise UsageError(f"cannot serve HTTPS with {settings.tls_cert}: {error}") from None
    return {"certfile": str(settings.tls_cert), "ssl_context": lambda _config, _default: context}

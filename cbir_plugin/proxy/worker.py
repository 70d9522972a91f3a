"""A gunicorn worker in which a slow caller costs one sleeping thread, and only until it times out."""

import socket
import time
from contextlib import suppress
from typing import Any, ClassVar

from gunicorn import util
from gunicorn.workers.gthread import ThreadWorker

from cbir_plugin.proxy.context import UNDERSCORED_HEADERS

_SWEEP_SECONDS = 1


class Worker(ThreadWorker):  # type: ignore[misc]
    """``client_timeout`` bounds the time for a request's headers, and each pause in its body or its reply."""

    client_timeout: ClassVar[float]

    def init_process(self) -> None:
        self._awaiting_headers: dict[Any, float] = {}
        self._next_sweep = 0.0
        super().init_process()

    def handle(self, connection: Any) -> Any:
        self._awaiting_headers[connection] = time.monotonic() + self.client_timeout
        try:
            outcome = super().handle(connection)
        finally:
            self._awaiting_headers.pop(connection, None)
        if not outcome:
            # Closing waits for the caller. Left to gunicorn, it would hold up the loop that serves everyone.
            util.close_graceful(connection.sock)
        return outcome

    def handle_request(self, request: Any, connection: Any) -> bool:
        del self._awaiting_headers[connection]
        connection.sock.settimeout(self.client_timeout)
        request.headers = [
            (name, value)
            for name, value in request.headers
            if "_" not in name or name.lower() in UNDERSCORED_HEADERS  # WSGI cannot tell "_" from "-".
        ]
        return super().handle_request(request, connection)

    def notify(self) -> None:
        """Called on every turn of the main loop. Cuts off the callers whose headers are overdue."""
        super().notify()
        if (now := time.monotonic()) > self._next_sweep:
            self._next_sweep = now + _SWEEP_SECONDS
            for connection, deadline in self._awaiting_headers.copy().items():
                if now > deadline:
                    with suppress(OSError):
                        socket.socket.shutdown(connection.sock, socket.SHUT_RDWR)

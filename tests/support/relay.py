"""A loopback relay in front of the engine that records requests and injects faults.

def hook(request):
    if request.path.endswith("/_bulk") and len(relay.requests) < 5:
        return fault(429)

with Relay(engine_url, hook) as relay:
    OpenSearch(relay.url).bulk(...)

A hook returns None to forward the request, a `Reply` to answer it, or DROP_BEFORE or DROP_AFTER to close the
connection before or after the engine has seen it. ``relay.forward(request)`` gives a hook the engine's own
reply to alter. Hooks run on many threads at once.
"""

import base64
import contextlib
import gzip
import json
import socket
import ssl
import tempfile
import threading
from dataclasses import dataclass, field
from email.message import Message
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import trustme

DROP_BEFORE = "drop before"
DROP_AFTER = "drop after"
_HOP_HEADERS = {"connection", "content-length", "transfer-encoding", "host", "expect"}


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    body: bytes
    user: str | None

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def text(self):
        """The body, unzipped if it was zipped."""
        zipped = self.headers["Content-Encoding"] == "gzip"
        return (gzip.decompress(self.body) if zipped else self.body).decode()


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=lambda: {"Content-Type": "application/json"})


def fault(status, kind="injected_exception"):
    """An error reply in the engine's shape."""
    cause = {"type": kind, "reason": f"the relay answered {status}"}
    return Reply(status, json.dumps({"error": {"root_cause": [cause], **cause}, "status": status}).encode())


class Relay:
    """Serves at ``url`` inside a ``with`` block, and keeps every request in ``requests``.

    ``users`` maps names to passwords and turns on basic authentication. ``tls`` serves HTTPS, signed by the
    authority ``ca`` whose certificate is the file ``ca_cert``. ``mutual`` also demands a client certificate,
    such as the file ``client_cert``, which holds its key too.
    """

    def __init__(self, upstream, hook=None, *, users=None, tls=False, mutual=False):
        self.hook = hook
        self.requests = []
        self._upstream = urlsplit(upstream).netloc
        self._users = users
        self._connections = set()
        self._cleanup = contextlib.ExitStack()
        self._server = self._cleanup.enter_context(_Server(("127.0.0.1", 0), _Handler))
        self._server.relay = self
        self._context = self._tls_context(mutual) if tls or mutual else None
        self.url = f"{'https' if self._context else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        for connection in list(self._connections):
            with contextlib.suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)
        self._cleanup.close()

    def forward(self, request):
        """The engine's reply to ``request``."""
        headers = {name: value for name, value in request.headers.items() if name.lower() not in _HOP_HEADERS}
        with contextlib.closing(HTTPConnection(self._upstream, timeout=300)) as connection:
            connection.request(request.method, request.target, request.body or None, headers)
            reply = connection.getresponse()
            return Reply(reply.status, reply.read(), dict(reply.getheaders()))

    def _answer(self, request):
        self.requests.append(request)
        if self._users is not None and request.user is None:
            refusal = fault(401, "security_exception")
            refusal.headers["WWW-Authenticate"] = 'Basic realm="relay"'
            return refusal
        verdict = self.hook(request) if self.hook else None
        if verdict == DROP_AFTER:
            self.forward(request)
        return verdict or self.forward(request)

    def _user(self, authorization):
        for name, password in (self._users or {}).items():
            if authorization == "Basic " + base64.b64encode(f"{name}:{password}".encode()).decode():
                return name
        return None

    def _tls_context(self, mutual):
        folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.ca, self.ca_cert, self.client_cert = trustme.CA(), folder / "ca.pem", folder / "client.pem"
        self.ca.cert_pem.write_to_path(self.ca_cert)
        self.ca.issue_cert("client").private_key_and_cert_chain_pem.write_to_path(self.client_cert)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.ca.issue_cert("127.0.0.1", "localhost").configure_cert(context)
        if mutual:
            self.ca.configure_trust(context)
            context.verify_mode = ssl.CERT_REQUIRED
        return context


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def finish_request(self, connection, address):
        relay = self.relay
        with contextlib.suppress(OSError):  # A refused handshake, or a peer that has gone.
            if relay._context:
                connection = relay._context.wrap_socket(connection, server_side=True)
            with connection:
                relay._connections.add(connection)
                super().finish_request(connection, address)
        relay._connections.discard(connection)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _relay(self):
        relay = self.server.relay
        user = relay._user(self.headers["Authorization"])
        reply = relay._answer(Request(self.command, self.path, self.headers, self._body(), user))
        if not isinstance(reply, Reply):
            self.close_connection = True
            return
        self.send_response_only(reply.status)
        length = len(reply.body)
        for name, value in reply.headers.items():
            if name.lower() not in _HOP_HEADERS:
                self.send_header(name, value)
            elif name.lower() == "content-length" and self.command == "HEAD":
                length = value
        self.send_header("Content-Length", length)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = do_OPTIONS = do_PATCH = _relay

    def _body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

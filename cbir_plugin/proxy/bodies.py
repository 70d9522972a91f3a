"""Reading a request's body, whole and within the limits, and noticing that its caller has gone."""

import gzip
import io
import select
import threading
import zlib
from typing import IO

from flask import g, request
from werkzeug.exceptions import ClientDisconnected

from cbir_plugin.errors import BodyTooLargeError, BusyError, CallerGoneError, TimeLimitError, UsageError
from cbir_plugin.proxy.context import services

_CHUNK = 1 << 16
"""A body up to this size does not count against ``max_held_bytes``."""
_HUNG_UP = getattr(select, "POLLRDHUP", select.POLLHUP)  # Only Linux has the first.


def sent_body() -> bytes:
    """The request's body as it was sent. Raises CallerGoneError unless all of it arrived."""
    if "sent" not in g:
        stated = request.content_length
        _check_size(stated or 0)
        try:
            body = _read(request.stream)
        except TimeoutError:
            raise TimeLimitError("the request's body stopped arriving (client_timeout)") from None
        except OSError, ClientDisconnected:
            body = None
        if body is None or len(body) < (stated or 0):
            raise CallerGoneError("the request's body was cut off, so none of it was passed on")
        g.sent = body
    return g.sent


def request_body() -> bytes:
    """The request's body, decompressed."""
    if "body" not in g:
        encoding, sent = request.headers.get("content-encoding", "").lower(), sent_body()
        try:
            if sent and encoding in ("gzip", "x-gzip"):
                g.body = _read(gzip.GzipFile(fileobj=io.BytesIO(sent)))
            else:
                g.body = _inflated(sent) if sent and encoding in ("deflate", "x-deflate") else sent
        except (OSError, EOFError, zlib.error) as error:
            raise UsageError(f"the body is not valid {encoding} data: {error}") from None
    return g.body


def release_body(_: BaseException | None) -> None:
    services().held.pop(threading.get_ident(), None)


def check_caller() -> None:
    """Raise CallerGoneError if the caller has closed its connection. Only gunicorn shows us the socket."""
    if connection := request.environ.get("gunicorn.socket"):
        watcher = select.poll()
        watcher.register(connection, _HUNG_UP)
        if watcher.poll(0):
            raise CallerGoneError("the caller closed its connection, so the write was dropped")


def _inflated(data: bytes) -> bytes:
    inflater = zlib.decompressobj()
    body = _read(io.BytesIO(inflater.decompress(data, services().settings.max_body_bytes + 1)))
    if not inflater.eof:
        raise EOFError("it is cut short")
    return body


def _read(stream: IO[bytes] | gzip.GzipFile) -> bytes:
    body, shared = io.BytesIO(), services()
    while part := stream.read(_CHUNK):
        body.write(part)
        _check_size(body.tell())
        if body.tell() > _CHUNK:
            shared.held[threading.get_ident()] += len(part)
            if shared.held.copy().total() > shared.settings.max_held_bytes and len(shared.held) > 1:
                raise BusyError("the proxy holds too many large requests (max_held_bytes); try again")
    return body.getvalue()


def _check_size(size: int) -> None:
    if size > (limit := services().settings.max_body_bytes):
        raise BodyTooLargeError(f"the request's body is larger than {limit} bytes (max_body_bytes)")

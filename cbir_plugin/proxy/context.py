"""What a route knows: the process's services, and the caller's own access to the engine."""

import gzip
import io
import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import IO

from flask import current_app, g, request

from cbir_plugin.engine.connection import HttpEngine
from cbir_plugin.errors import BodyTooLargeError, UsageError
from cbir_plugin.ingest import Processor
from cbir_plugin.search.context import Resources

HOP_BY_HOP = frozenset(
    {"connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "te", "trailer"}
    | {"transfer-encoding", "upgrade"}
)
UNDERSCORED_HEADERS = frozenset({"opendistro_security_impersonate_as", "security_tenant"})
"""The security plugin's headers that have underscores, which WSGI cannot tell from hyphens."""

ABOUT_THE_BODY = ("content-type", "content-encoding", "accept", "accept-encoding")
_NOT_THE_CALLERS = HOP_BY_HOP | {"host", "expect", "content-length", *ABOUT_THE_BODY}
_RESPELLED = {name.replace("_", "-"): name for name in UNDERSCORED_HEADERS}


@dataclass(frozen=True, kw_only=True)
class Services(Resources):
    """All that the requests of one process share. ``engine`` carries nobody's credentials."""

    engine: HttpEngine

    @cached_property
    def processor(self) -> Processor:
        """Describes the pictures of writes."""
        return Processor(self.reader, self.settings)


def services() -> Services:
    return current_app.extensions["cbir"]


def caller_engine() -> HttpEngine:
    """The engine, as the caller would reach it: any header may be a credential, so all go with each call."""
    if "engine" not in g:
        headers = {name.lower(): value for name, value in request.headers}
        g.engine = services().engine.on_behalf(
            {
                _RESPELLED.get(name, name): value
                for name, value in headers.items()
                if name not in _NOT_THE_CALLERS
            }
        )
    return g.engine


def sent_body() -> bytes:
    """The request's body as it was sent, within the limit."""
    if "sent" not in g:
        limit = services().settings.max_body_bytes
        if (request.content_length or 0) > limit:
            raise _too_large(limit)
        g.sent = _within(request.stream, limit)
    return g.sent


def request_body() -> bytes:
    """The request's body, decompressed, within the limit."""
    encoding = request.headers.get("content-encoding", "identity").lower()
    if not sent_body() or encoding not in ("gzip", "x-gzip", "deflate", "x-deflate"):
        return sent_body()
    limit = services().settings.max_body_bytes
    try:
        if encoding.endswith("gzip"):
            return _within(gzip.GzipFile(fileobj=io.BytesIO(sent_body())), limit)
        return _within(io.BytesIO(zlib.decompressobj().decompress(sent_body(), limit + 1)), limit)
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(f"the body is not valid {encoding} data: {error}") from None


def _within(stream: IO[bytes] | gzip.GzipFile, limit: int) -> bytes:
    parts, size = [], 0
    while part := stream.read(1 << 16):
        parts.append(part)
        size += len(part)
        if size > limit:
            raise _too_large(limit)
    return b"".join(parts)


def _too_large(limit: int) -> BodyTooLargeError:
    return BodyTooLargeError(f"the request's body is larger than {limit} bytes (max_body_bytes)")

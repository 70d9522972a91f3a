"""Send the current request on, and its reply back."""

import gzip
import zlib
from collections.abc import Collection, Iterable, Iterator
from urllib.parse import unquote_plus

import urllib3
from flask import Response, request

from cbir_plugin.engine.hiding import hide_stored, without_stored
from cbir_plugin.engine.stored import ROOT
from cbir_plugin.proxy.context import ABOUT_THE_BODY, HOP_BY_HOP, caller_engine, sent_body

_DOCUMENT_ENDPOINTS = frozenset(
    {"_search", "_msearch", "_doc", "_source", "_mget", "_update", "_bulk", "_explain"}
    | {"_asynchronous_search", "_sql", "_ppl"}
)
_TAKE_AN_EXCLUSION = frozenset({"_search", "_doc", "_source", "_mget", "_explain"})
_OTHER_FORMATS = ("yaml", "cbor", "smile")
_LONG_TASK = 24 * 3600
"""Seconds to wait for a merge, a snapshot or the like: giving up on one makes its client start another."""
_CHUNK = 1 << 16
_WHOLE = 1 << 20
_WORTH_COMPRESSING = 1 << 10


class _Relayed(Response):
    """A reply whose headers are the engine's, with none made up."""

    default_mimetype = None
    automatically_set_content_length = False


def forward(body: bytes | None = None) -> Response:
    """The engine's reply to the current request, or to the same request with an uncompressed ``body``."""
    endpoints = _DOCUMENT_ENDPOINTS.intersection(request.path.split("/")) if request.method != "HEAD" else ()
    reply = send(body, documents=bool(endpoints), adding=_exclusion(endpoints))
    hide = bool(endpoints) and "json" in reply.headers.get("content-type", "")
    if request.method == "HEAD":
        reply.drain_conn()
        return _relayed(reply, [], reply.headers.get("content-length"))
    if reply.length_remaining is not None and reply.length_remaining <= _WHOLE:
        data = caller_engine().read(reply)
        return whole(reply, without_stored(data) if hide else data)
    if not hide:
        return _relayed(reply, _chunks(reply), reply.headers.get("content-length"))
    if not _may_compress(reply):
        return _relayed(reply, hide_stored(_chunks(reply)), None)
    return _relayed(reply, _compressed(hide_stored(_chunks(reply))), None, gzipped=True)


def send(
    body: bytes | None, *, documents: bool, without: Collection[str] = (), adding: str = ""
) -> urllib3.BaseHTTPResponse:
    """Send the current request with its raw URI, and give the reply unread.

    A reply with ``documents`` is asked for uncompressed; ``without`` and ``adding`` change URL parameters.
    """
    headers = {name: request.headers[name] for name in ABOUT_THE_BODY if name in request.headers}
    if body is not None:
        headers.pop("content-encoding", None)
    if documents:
        headers.pop("accept-encoding", None)
    given = request.query_string.decode("latin-1").split("&")
    kept = [part for part in (*given, adding) if part and unquote_plus(part.partition("=")[0]) not in without]
    target = request.path + ("?" + "&".join(kept) if kept else "")
    payload = sent_body() if body is None else body
    return caller_engine().send(
        request.method, target, payload or None, headers, None if documents else _LONG_TASK
    )


def whole(reply: urllib3.BaseHTTPResponse, data: bytes) -> Response:
    """The engine's status and headers, with this body."""
    gzipped = len(data) >= _WORTH_COMPRESSING and _may_compress(reply)
    if gzipped:
        data = gzip.compress(data, compresslevel=1)
    return _relayed(reply, [data], str(len(data)), gzipped=gzipped)


def wants_other_format() -> bool:
    """Whether the reply will be YAML, CBOR or SMILE, by the engine's order of precedence."""
    accept = request.headers.get("accept", "*/*")
    asked = request.args.get("format") or (accept if accept != "*/*" else request.content_type) or ""
    return any(name in asked.lower() for name in _OTHER_FORMATS)


def _exclusion(endpoints: Collection[str]) -> str:
    """Only JSON can be cut, so for other formats the engine is asked, where that overrides no choice."""
    if not wants_other_format() or _TAKE_AN_EXCLUSION.isdisjoint(endpoints):
        return ""
    reads = request.method == "GET" or (request.method == "POST" and "_doc" not in endpoints)
    plain = reads and "/_search/" not in request.path.rstrip("/")
    chosen = any(word in request.query_string + sent_body() for word in (b"_source", b"_fields"))
    return f"_source_excludes={ROOT}" if plain and not chosen and not request.content_encoding else ""


def _may_compress(reply: urllib3.BaseHTTPResponse) -> bool:
    return "content-encoding" not in reply.headers and bool(request.accept_encodings["gzip"])


def _relayed(
    reply: urllib3.BaseHTTPResponse, body: Iterable[bytes], length: str | None, *, gzipped: bool = False
) -> Response:
    headers = [
        (name, value)
        for name, value in reply.headers.items()
        if name.lower() not in HOP_BY_HOP and name.lower() != "content-length"
    ]
    headers += [("content-length", length)] if length else []
    headers += [("content-encoding", "gzip")] if gzipped else []
    return _Relayed(body, reply.status, headers)


def _chunks(reply: urllib3.BaseHTTPResponse) -> Iterator[bytes]:
    try:
        yield from reply.stream(_CHUNK, decode_content=False)
    finally:
        reply.close()
        reply.release_conn()


def _compressed(chunks: Iterable[bytes]) -> Iterator[bytes]:
    packer = zlib.compressobj(1, wbits=zlib.MAX_WBITS | 16)
    yield from filter(None, map(packer.compress, chunks))
    yield packer.flush()

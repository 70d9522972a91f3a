"""Send the current request on, and its reply back."""

import gzip
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from urllib.parse import unquote, unquote_plus

import urllib3
from flask import Response, request

from cbir_plugin.engine.catalog import fields_by_index
from cbir_plugin.engine.hiding import hide_stored, without_stored
from cbir_plugin.errors import CbirError
from cbir_plugin.proxy.bodies import sent_body
from cbir_plugin.proxy.context import ABOUT_THE_BODY, HOP_BY_HOP, caller_engine
from cbir_plugin.storage.values import ROOT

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

type Sender = Callable[[str, bytes | None], urllib3.BaseHTTPResponse]


class _Relayed(Response):
    """A reply whose headers are the engine's, with none made up."""

    default_mimetype = None
    automatically_set_content_length = False


def forward(body: bytes | None = None) -> Response:
    """The engine's reply to the current request, or to the same request with an uncompressed ``body``."""
    endpoints = _DOCUMENT_ENDPOINTS.intersection(request.path.split("/")) if request.method != "HEAD" else ()
    reply = sender(documents=bool(endpoints), adding=_exclusion(endpoints))(request.path, body)
    hide = bool(endpoints) and "json" in reply.headers.get("content-type", "")
    is_source = request.path.split("/")[2:3] == ["_source"]
    if request.method == "HEAD":
        reply.drain_conn()
        return _relayed(reply, [], reply.headers.get("content-length"))
    if reply.length_remaining is not None and reply.length_remaining <= _WHOLE:
        data = caller_engine().read(reply)
        return whole(reply, without_stored(data, is_source=is_source) if hide else data)
    if not hide:
        return _relayed(reply, _chunks(reply), reply.headers.get("content-length"))
    chunks, gzipped = hide_stored(_chunks(reply), is_source=is_source), _may_compress(reply)
    return _relayed(reply, _compressed(chunks) if gzipped else chunks, None, gzipped=gzipped)


def sender(*, documents: bool, without: Collection[str] = (), adding: str = "") -> Sender:
    """A function that sends the current request to a path, with a body in place of its own, from any thread.

    A reply with ``documents`` is asked for uncompressed; ``without`` and ``adding`` change URL parameters.
    """
    engine, method, sent = caller_engine(), request.method, sent_body()
    headers = {name: request.headers[name] for name in ABOUT_THE_BODY if name in request.headers}
    if documents:
        headers.pop("accept-encoding", None)
    uncompressed = {name: value for name, value in headers.items() if name != "content-encoding"}
    given = request.query_string.decode("latin-1").split("&")
    kept = [part for part in (*given, adding) if part and unquote_plus(part.partition("=")[0]) not in without]
    query, seconds = "?" + "&".join(kept) if kept else "", None if documents else _LONG_TASK

    def send(path: str, body: bytes | None) -> urllib3.BaseHTTPResponse:
        if body is None:
            return engine.send(method, path + query, sent or None, headers, seconds)
        return engine.send(method, path + query, body or None, uncompressed, seconds)

    return send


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
    wanted = plain and not chosen and not request.content_encoding
    return f"_source_excludes={ROOT}" if wanted and _is_all_enabled() else ""


def _is_all_enabled() -> bool:
    """In an index that is not enabled, a key with our name is the user's."""
    target = unquote(request.path.split("/")[1])
    try:
        return not target.startswith("_") and all(fields_by_index(caller_engine(), target).values())
    except CbirError:
        return False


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

"""HTTP by hand, for callers who stall, cut a request short or give up."""

import json
import socket
from http.client import HTTPResponse
from urllib.parse import urlsplit

import urllib3

JSON = {"content-type": "application/json"}
_POOL = urllib3.PoolManager(retries=False, timeout=120, maxsize=8)


def call(method, url, body=None, **headers):
    """A whole request. A list is sent as lines, and anything else but bytes as JSON."""
    reply = _POOL.request(method, url, body=encode(body), headers=JSON | headers)
    if reply.status == 400:  # After a malformed request, the engine never answers on that connection again.
        _POOL.clear()
    return reply


def encode(body):
    if isinstance(body, list):
        return b"".join(encode(line) + b"\n" for line in body)
    return body if body is None or isinstance(body, bytes) else json.dumps(body).encode()


def begin(method, url, body=b"", *, sent=None, chunked=False):
    """An open connection on which a request's headers, and ``sent`` bytes of its body or all, have gone."""
    address, body = urlsplit(url), encode(body)
    framing = "Transfer-Encoding: chunked" if chunked else f"Content-Length: {len(body)}"
    head = f"{method} {address.path}?{address.query} HTTP/1.1\r\nHost: test\r\n{framing}\r\n"
    part = body[:sent]
    if chunked and part:
        part = b"%x\r\n%s\r\n" % (len(part), part)
    connection = socket.create_connection((address.hostname, address.port), timeout=60)
    connection.sendall(f"{head}Content-Type: application/json\r\n\r\n".encode() + part)
    return connection


def finish(connection):
    """The status and body of the reply on such a connection, which is then closed."""
    with connection, HTTPResponse(connection) as reply:
        reply.begin()
        return reply.status, reply.read()

"""Connections to picture hosts: made to a checked address, bound by one deadline, and kept alive."""

import functools
import socket
import ssl
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from http.client import CONTINUE, HTTPConnection, HTTPResponse
from typing import Any, NamedTuple, cast

from urllib3.util import wait_for_read

from cbir_plugin.sources.deadline import Deadline
from cbir_plugin.sources.policy import is_public, refusal
from cbir_plugin.sources.urls import Url

type Resolver = Callable[[str], Sequence[str]]
"""From a host's name to its IP addresses. It raises ``OSError`` when there are none."""

_MOST_IDLE = 256
_IDLE_SECONDS = 30


def system_resolver(host: str) -> list[str]:
    """The addresses that the operating system gives for a name."""
    return [str(entry[4][0]) for entry in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


class _Socket(socket.socket):
    """A socket's timeout starts again with every byte that arrives. This one's deadline does not."""

    deadline: Deadline

    def recv_into(self, *arguments: Any, **options: Any) -> int:
        self.settimeout(self.deadline.left())
        if sys.platform == "linux":
            # A host that writes its headers and body apart would wait 40 ms for our delayed acknowledgement.
            self.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        return super().recv_into(*arguments, **options)


class _TlsSocket(_Socket, ssl.SSLSocket):
    pass


class _Response(HTTPResponse):
    def _read_status(self) -> tuple[str, int, str]:
        """Skip every interim reply, such as 103, or the real one would answer the next request."""
        version, status, reason = super()._read_status()  # type: ignore[misc]
        return version, CONTINUE if status < 200 else status, reason


class _Idle(NamedTuple):
    key: tuple[str, bool]
    since: float
    connection: HTTPConnection


class Connections:
    """A thread-safe pool with a limit by host."""

    def __init__(self, per_host: int, resolver: Resolver) -> None:
        self._per_host = per_host
        self._resolver = resolver
        self._lock = threading.Lock()
        self._slots: weakref.WeakValueDictionary[str, threading.Semaphore] = weakref.WeakValueDictionary()
        self._lookups: dict[str, Future[Sequence[str]]] = {}
        self._idle: list[_Idle] = []
        weakref.finalize(self, _close_all, self._idle)

    @contextmanager
    def slot(self, url: Url, deadline: Deadline) -> Iterator[None]:
        """Wait for one of the host's slots, and hold it until the block ends."""
        with self._lock:
            slots = self._slots.get(url.authority)
            if slots is None:
                slots = self._slots[url.authority] = threading.Semaphore(self._per_host)
        if not slots.acquire(timeout=deadline.left()):
            raise TimeoutError
        try:
            yield
        finally:
            slots.release()

    def reuse(self, url: Url, public_only: bool, deadline: Deadline) -> HTTPConnection | None:
        """The newest idle connection that was made to this origin under the same check."""
        seconds, key = deadline.left(), (url.origin, public_only)
        with self._lock:
            while self._idle and self._idle[0].since < time.monotonic() - _IDLE_SECONDS:
                self._idle.pop(0).connection.close()
            place = next((i for i in reversed(range(len(self._idle))) if self._idle[i].key == key), None)
            if place is None:
                return None
            connection = self._idle.pop(place).connection
        if wait_for_read(connection.sock, 0):  # closed by the host, or sent what nobody asked for
            connection.close()
            return None
        cast(_Socket, connection.sock).deadline = deadline
        connection.sock.settimeout(seconds)
        return connection

    def keep(self, url: Url, public_only: bool, connection: HTTPConnection) -> None:
        """Take back a connection whose reply has been read to its end."""
        with self._lock:
            self._idle.append(_Idle((url.origin, public_only), time.monotonic(), connection))
            if len(self._idle) > _MOST_IDLE:
                self._idle.pop(0).connection.close()

    def addresses(self, url: Url, public_only: bool, deadline: Deadline) -> Sequence[str]:
        addresses = self._resolve(url.host.strip("[]"), deadline)
        if public_only and not all(map(is_public, addresses)):
            raise refusal(url, "is at a private address")
        return addresses

    def connect(self, url: Url, public_only: bool, deadline: Deadline) -> HTTPConnection:
        """A new connection. The name is resolved once, so the address that is checked is the one used."""
        name = url.host.strip("[]")
        channel: Any = _dial(self.addresses(url, public_only, deadline), url.port, deadline)
        try:
            channel.settimeout(deadline.left())
            if url.scheme == "https":
                channel = self._tls.wrap_socket(channel, server_hostname=name.rstrip("."))
        except BaseException:
            channel.close()
            raise
        channel.deadline = deadline
        connection = HTTPConnection(name, url.port)
        connection.auto_open = False  # it would resolve the name again, unchecked
        connection.response_class = _Response
        connection.sock = channel
        return connection

    @functools.cached_property
    def _tls(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        context.sslsocket_class = _TlsSocket
        return context

    def _resolve(self, name: str, deadline: Deadline) -> Sequence[str]:
        """A look-up cannot be interrupted, so it runs in a thread that all who want the name share."""
        with self._lock:
            lookup = self._lookups.get(name)
            if lookup is None:
                lookup = self._lookups[name] = Future()
                threading.Thread(target=self._look_up, args=(name, lookup), daemon=True).start()
        return lookup.result(deadline.left())

    def _look_up(self, name: str, lookup: Future[Sequence[str]]) -> None:
        try:
            settle = functools.partial(lookup.set_result, self._resolver(name))
        except Exception as error:
            settle = functools.partial(lookup.set_exception, error)
        with self._lock:
            del self._lookups[name]
        settle()


def _dial(addresses: Sequence[str], port: int, deadline: Deadline) -> _Socket:
    """Connect to the first address that answers. Each gets a share of the time."""
    failure = OSError("the name has no address")
    for tried, address in enumerate(addresses):
        try:
            plain = socket.create_connection((address, port), deadline.left() / (len(addresses) - tried))
        except OSError as error:
            failure = error
        else:
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return _Socket(fileno=plain.detach())
    raise failure


def _close_all(idle: list[_Idle]) -> None:
    while idle:
        idle.pop().connection.close()

"""One try at fetching a URL, redirects included."""

import gzip
import io
import ssl
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from http.client import HTTPConnection, HTTPException, HTTPResponse, IncompleteRead
from typing import cast

from cbir_plugin.errors import Cause, PictureError, TransientPictureError
from cbir_plugin.images.formats import identify
from cbir_plugin.images.limits import SNIFF_ABOVE, check_bytes
from cbir_plugin.settings import Settings
from cbir_plugin.sources.connections import Connections, Resolver
from cbir_plugin.sources.deadline import Deadline
from cbir_plugin.sources.headers import HostHeaders
from cbir_plugin.sources.policy import Policy
from cbir_plugin.sources.urls import Url

_MOST_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
_CHUNK = 1 << 18
_WORTH_DRAINING = 1 << 13
_CAUSES = {
    204: Cause.EMPTY,
    401: Cause.ACCESS_DENIED,
    403: Cause.ACCESS_DENIED,
    404: Cause.NOT_FOUND,
    410: Cause.NOT_FOUND,
}


class Fetcher:
    """Fetches what the policy admits. Every redirect is checked as if a document had named it."""

    def __init__(self, policy: Policy, settings: Settings, resolver: Resolver) -> None:
        self._policy = policy
        self._settings = settings
        self._public_hosts: set[str] = set()
        self._headers = HostHeaders(settings.fetch_headers)
        self._connections = Connections(settings.fetch_per_host, resolver)

    def get(self, first: Url, deadline: Deadline, take: Callable[[int], None]) -> bytes:
        """The body at a URL. ``take`` counts its bytes as they arrive."""
        url = first
        for _ in range(_MOST_REDIRECTS + 1):
            with _naming_faults(url), self._exchange(url, first, deadline) as reply:
                if reply.status in (200, 203):
                    return self._body(reply, take)
                if reply.length is not None and reply.length <= _WORTH_DRAINING:
                    reply.read()
            location = reply.getheader("Location")
            if reply.status not in _REDIRECTS or not location:
                raise _status_error(url, reply)
            url = url.follow(location.encode("latin-1").decode(errors="surrogateescape"))
        raise PictureError(Cause.HOST_ERROR, f"{first} redirects more than {_MOST_REDIRECTS} times")

    def check(self, url: Url, deadline: Deadline) -> None:
        """Raise ``PictureError`` if the policy refuses a URL. Its name is only looked up, and once."""
        if self._policy.needs_public_address(url) and url.host not in self._public_hosts:
            with suppress(OSError):
                self._connections.addresses(url, True, deadline)
            self._public_hosts.add(url.host)

    def reach(self, url: Url, deadline: Deadline) -> None:
        """Connect to a URL's host, and ask it for nothing."""
        with _naming_faults(url):
            self._connections.connect(url, self._policy.needs_public_address(url), deadline).close()

    @contextmanager
    def _exchange(self, url: Url, first: Url, deadline: Deadline) -> Iterator[HTTPResponse]:
        public_only = self._policy.needs_public_address(url)
        headers = self._headers.for_request(url, first)
        with self._connections.slot(url, deadline):
            reply = None
            if connection := self._connections.reuse(url, public_only, deadline):
                with suppress(ConnectionError, ssl.SSLError):  # the host closed it while it was idle
                    reply = _send(connection, url, headers)
            if connection is None or reply is None:
                connection = self._connections.connect(url, public_only, deadline)
                reply = _send(connection, url, headers)
            reusable = False
            try:
                yield reply
                reusable = reply.isclosed() and not reply.will_close
            finally:
                reply.close()
                if reusable:
                    self._connections.keep(url, public_only, connection)
                else:
                    connection.close()

    def _body(self, reply: HTTPResponse, take: Callable[[int], None]) -> bytes:
        check_bytes(reply.length or 0, self._settings)
        zipped = reply.getheader("Content-Encoding", "").lower() in ("gzip", "x-gzip")
        # Through readinto, because reply.read has no bound when a chunk claims a negative size.
        raw = io.BufferedReader(cast(io.RawIOBase, reply))
        stream = gzip.GzipFile(fileobj=raw) if zipped else raw
        body = io.BytesIO()
        while chunk := stream.read(_CHUNK):
            before = body.tell()
            check_bytes(before + len(chunk), self._settings)
            take(len(chunk))
            body.write(chunk)
            if before <= SNIFF_ABOVE < body.tell():
                identify(body.getvalue())
        if reply.length:
            raise IncompleteRead(b"")
        return body.getvalue()


def _send(connection: HTTPConnection, url: Url, headers: dict[str, str]) -> HTTPResponse:
    try:
        connection.request("GET", url.target, headers=headers)
        return connection.getresponse()
    except BaseException:
        connection.close()
        raise


@contextmanager
def _naming_faults(url: Url) -> Iterator[None]:
    """Turn network errors into causes. Nothing that the host sent is repeated: it may echo a secret."""
    try:
        yield
    except TimeoutError:
        raise TransientPictureError(Cause.TIMED_OUT, f"{url} did not arrive in time") from None
    except ssl.SSLCertVerificationError as error:
        raise PictureError(
            Cause.UNREACHABLE, f"{url} has an untrusted certificate: {error.verify_message}"
        ) from None
    except HTTPException, EOFError, ValueError, zlib.error, gzip.BadGzipFile:
        raise TransientPictureError(Cause.HOST_ERROR, f"{url} sent a broken or unfinished reply") from None
    except OSError as error:
        raise TransientPictureError(
            Cause.UNREACHABLE, f"{url} is unreachable: {error.strerror or error}"
        ) from None


def _status_error(url: Url, reply: HTTPResponse) -> PictureError:
    cause = _CAUSES.get(reply.status, Cause.HOST_ERROR)
    advice = "; fetch_headers can send the header that it needs" if cause is Cause.ACCESS_DENIED else ""
    message = f"{url} answered HTTP {reply.status}{advice}"
    if reply.status in (408, 425, 429) or (reply.status >= 500 and reply.status not in (501, 505)):
        return TransientPictureError(cause, message, _seconds_until(reply.getheader("Retry-After", "")))
    return PictureError(cause, message)


def _seconds_until(retry_after: str) -> float:
    try:
        return (
            float(int(retry_after))
            if retry_after.isdigit()
            else parsedate_to_datetime(retry_after).timestamp() - time.time()
        )
    except ValueError, OverflowError:
        return 0

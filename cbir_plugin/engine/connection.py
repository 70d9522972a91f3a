"""Calls to the engine, over our own connections or through an application's opensearch-py client."""

import base64
import copy
import hashlib
import json
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from types import SimpleNamespace
from typing import IO, TYPE_CHECKING, Any, Self
from urllib.parse import quote, unquote, urlencode

import orjson
import urllib3

from cbir_plugin.errors import EngineError, EngineUnavailableError, TimeLimitError, UsageError
from cbir_plugin.json_text import Json
from cbir_plugin.settings import Settings

if TYPE_CHECKING:
    from opensearchpy import OpenSearch

type Params = Mapping[str, str]
type Client = Engine | OpenSearch

OWN_CALL_HEADER = "x-cbir-call"
"""Marks our own calls. The proxy refuses them: it hides the stored values that they need."""

_OWN_HEADERS = {
    "content-type": "application/json",
    "accept": "application/json",
    "accept-encoding": "identity",
    OWN_CALL_HEADER: "1",
}
_CONNECT_SECONDS = 10
_KEPT_CONNECTIONS = 64
_MAY_BE_MALFORMED = (400, 413, 414, 431)
_TRACING = frozenset({"x-opaque-id", "x-request-id", "traceparent", "tracestate", "x-amzn-trace-id"})


def path(*parts: str) -> str:
    """A URL path in which each part, such as an index name or an id, stays one segment."""
    return "/" + "/".join(quote(part, safe=",*") for part in parts if part)


def url_params(given: Mapping[str, Any]) -> dict[str, str]:
    """Python values as URL parameters. As in opensearch-py, ``from_`` stands for ``from``."""

    def text(value: Any) -> str:
        if isinstance(value, list | tuple):
            return ",".join(map(str, value))
        return str(value).lower() if isinstance(value, bool) else str(value)

    return {name.removesuffix("_"): text(value) for name, value in given.items() if value is not None}


def ndjson(lines: Iterable[Json]) -> bytes:
    """The body of a ``_bulk`` or ``_msearch`` request."""
    return b"".join(_encode(line) + b"\n" for line in lines)


def _encode(body: Json) -> bytes:
    # Not orjson: users' queries may hold integers beyond 64 bits and unpaired surrogates.
    return json.dumps(body, separators=(",", ":")).encode()


def engine_error(status: int, body: Any, headers: dict[str, str] | None = None) -> EngineError:
    """The error for an engine's refusal, with its most specific reason as a one-line message."""
    error = body.get("error", body) if isinstance(body, dict) else body
    if isinstance(error, dict):
        cause = (error.get("root_cause") or [error])[0]
        error = f"{cause['type']}: {cause.get('reason')}" if "type" in cause else cause
    reason = " ".join(str(error).split())[:500]
    return EngineError(f"the engine replied {status}: {reason}", status, body, headers)


class Engine(ABC):
    """One caller's access to one cluster."""

    caller: bytes
    """Differs whenever the cluster or the credentials differ; caches are keyed by it."""

    _deadline: float | None = None

    def call(
        self, method: str, url_path: str, body: Json | bytes | None = None, params: Params | None = None
    ) -> Any:
        """Make one request and give its parsed reply, in which integers beyond 64 bits may become floats.

        Raises EngineError, EngineUnavailableError or TimeLimitError.
        """
        reply = _parse(self.call_raw(method, url_path, body, params))
        if isinstance(reply, str):
            raise EngineUnavailableError("that address does not reply as OpenSearch does; check --url")
        return reply

    def call_raw(
        self, method: str, url_path: str, body: Json | bytes | None = None, params: Params | None = None
    ) -> bytes:
        """The same, with the reply unparsed, for when documents' own bytes matter."""
        payload = _encode(body) if isinstance(body, dict) else body
        try:
            return self._exchange(method, url_path, payload, params or {}, self.seconds_left())
        except EngineUnavailableError:
            self.seconds_left()
            raise

    def seconds_left(self) -> float | None:
        """The time until the deadline, if there is one. Raises TimeLimitError once it has passed."""
        if self._deadline is None:
            return None
        if (seconds := self._deadline - time.monotonic()) <= 0:
            raise TimeLimitError("the search ran past its time limit; narrow it, or raise search_timeout")
        return seconds

    def until(self, deadline: float) -> Self:
        """The same access, ending at a ``time.monotonic()`` value."""
        limited = copy.copy(self)
        limited._deadline = deadline
        return limited

    @abstractmethod
    def _exchange(
        self, method: str, url_path: str, body: bytes | None, params: Params, seconds: float | None
    ) -> bytes: ...


def _parse(data: bytes) -> Any:
    """A reply as JSON, or as text when it is not JSON."""
    try:
        return orjson.loads(data) if data else None
    except ValueError:
        try:
            return json.loads(data)  # orjson refuses the unpaired surrogates that documents may hold.
        except ValueError:
            return data.decode(errors="replace")


class HttpEngine(Engine):
    """The engine at ``settings.url``. With ``anonymous``, none of the process's credentials is ever sent."""

    def __init__(self, settings: Settings, *, anonymous: bool = False) -> None:
        url = _parse_url(settings.url)
        self.address = url._replace(auth=None).url
        self._prefix = (url.path or "").rstrip("/")
        self._timeout = settings.engine_timeout
        tls = {"ca_certs": settings.ca_cert}
        if not anonymous:
            tls |= {"cert_file": settings.client_cert, "key_file": settings.client_key}
        files: dict[str, Any] = {
            name: str(file) for name, file in tls.items() if file and url.scheme == "https"
        }
        self._pool = urllib3.connection_from_url(self.address, maxsize=_KEPT_CONNECTIONS, **files)
        self._present({} if anonymous else _credentials(settings, url.auth))

    def on_behalf(self, headers: Mapping[str, str]) -> HttpEngine:
        """The same connections, with a caller's headers (named in lower case) in place of ours."""
        engine = copy.copy(self)
        engine._present(headers)
        return engine

    def _present(self, headers: Mapping[str, str]) -> None:
        self._headers = dict(headers)
        telling = sorted(header for header in headers.items() if header[0] not in _TRACING)
        self.caller = hashlib.sha256(repr((self.address, telling)).encode()).digest()

    def send(
        self,
        method: str,
        target: str,
        body: bytes | IO[bytes] | None,
        headers: Mapping[str, str],
        seconds: float | None = None,
    ) -> urllib3.BaseHTTPResponse:
        """Send a request as it is given, and return the reply unread, whatever its status."""
        try:
            reply = self._pool.urlopen(
                method,
                self._prefix + target,
                body,
                self._headers | dict(headers),
                timeout=urllib3.Timeout(connect=_CONNECT_SECONDS, read=seconds or self._timeout),
                retries=False,
                redirect=False,
                assert_same_host=False,
                preload_content=False,
                decode_content=False,
            )
        except urllib3.exceptions.HTTPError as error:
            raise self._unavailable(error) from error
        connection: Any = reply.connection
        if reply.status in _MAY_BE_MALFORMED and connection and connection.sock:
            # The engine answers nothing more on a connection that has carried a malformed request. The reply
            # stays readable, and the pool will open a new socket.
            connection.sock.close()
            connection.sock = None
        return reply

    def read(self, reply: urllib3.BaseHTTPResponse) -> bytes:
        """The whole body of a reply from ``send``."""
        try:
            return reply.read()
        except urllib3.exceptions.HTTPError as error:
            raise self._unavailable(error) from error

    def _unavailable(self, error: Exception) -> EngineUnavailableError:
        return EngineUnavailableError(
            f"no reply from OpenSearch at {self.address} ({error.__cause__ or error}); "
            "check that it runs, and --url or OPENSEARCH_URL"
        )

    def _exchange(
        self, method: str, url_path: str, body: bytes | None, params: Params, seconds: float | None
    ) -> bytes:
        target = f"{url_path}?{urlencode(params)}" if params else url_path
        return self.accept(self.send(method, target, body, _OWN_HEADERS, seconds))

    def accept(self, reply: urllib3.BaseHTTPResponse) -> bytes:
        """The whole body of a reply from ``send``. Raises EngineError if it is a refusal."""
        data = self.read(reply)
        if reply.status >= 300:
            challenge = reply.headers.get("www-authenticate")
            raise engine_error(
                reply.status, _parse(data), {"WWW-Authenticate": challenge} if challenge else None
            )
        return data


class _ClientEngine(Engine):
    """An application's own client, with its hosts, credentials, signer and retries."""

    def __init__(self, client: OpenSearch) -> None:
        self._transport = copy.copy(client.transport)
        self._transport.deserializer = SimpleNamespace(loads=lambda text, _: text)  # type: ignore[assignment]
        self.caller = secrets.token_bytes(16)

    def _exchange(
        self, method: str, url_path: str, body: bytes | None, params: Params, seconds: float | None
    ) -> bytes:
        from opensearchpy import ConnectionError, TransportError

        options: dict[str, Any] = {**params, **({"request_timeout": seconds} if seconds else {})}
        try:
            text = self._transport.perform_request(method, url_path, options, body, headers=_OWN_HEADERS)
        except ConnectionError as error:
            raise EngineUnavailableError(f"no reply from OpenSearch ({error.error})") from error
        except TransportError as error:
            raise engine_error(int(error.status_code), error.info or error.error) from error
        return text.encode(errors="surrogatepass") if isinstance(text, str) else b""


def as_engine(client: Client) -> Engine:
    """What a library function was given, an opensearch-py client or an Engine, as an Engine."""
    return client if isinstance(client, Engine) else _ClientEngine(client)


def _parse_url(text: str) -> urllib3.util.Url:
    try:
        url = urllib3.util.parse_url(text if "://" in text else f"http://{text}")
    except urllib3.exceptions.LocationParseError:
        url = urllib3.util.Url()
    if url.scheme not in ("http", "https") or not url.host:
        raise UsageError("the engine's address must look like http://host:9200 or https://host:9200")
    return url


def _credentials(settings: Settings, in_url: str | None) -> dict[str, str]:
    if settings.token:
        return {"authorization": f"Bearer {settings.token}"}
    pair = f"{settings.username}:{settings.password or ''}" if settings.username else unquote(in_url or "")
    return {"authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"} if pair else {}

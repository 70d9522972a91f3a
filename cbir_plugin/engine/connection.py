"""Calls to the engine, over our own connections or through an application's opensearch-py client."""

import base64
import copy
import hashlib
import json
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import IO, TYPE_CHECKING, Any, Self, TypeAlias
from urllib.parse import quote, unquote, urlencode

import orjson
import urllib3

from cbir_plugin.errors import EngineError, EngineUnavailableError, TimeLimitError, UsageError
from cbir_plugin.settings import Settings

if TYPE_CHECKING:
    from opensearchpy import OpenSearch

Json: TypeAlias = dict[str, Any]
Params: TypeAlias = Mapping[str, str]
Client: TypeAlias = "Engine | OpenSearch"

OWN_CALL_HEADER = "x-cbir-call"
"""Marks our own calls. The proxy refuses them: it hides the stored values that they need."""

_CONNECT_SECONDS = 10
_KEPT_CONNECTIONS = 64


def path(*parts: str) -> str:
    """A URL path in which each part, such as an index name or an id, stays one segment."""
    return "/" + "/".join(quote(part, safe=",*") for part in parts if part)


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
        self,
        method: str,
        url_path: str,
        body: Json | bytes | None = None,
        params: Params | None = None,
        *,
        exact: bool = False,
    ) -> Any:
        """Make one request, never retried, and give its parsed reply.

        With ``exact``, integers beyond 64 bits in the reply survive, at some cost in speed: use it
        when users' documents are handed on. Raises EngineError, EngineUnavailableError or TimeLimitError.
        """
        seconds = None if self._deadline is None else self._deadline - time.monotonic()
        try:
            if seconds is None or seconds > 0:
                payload = _encode(body) if isinstance(body, dict) else body
                return self._exchange(method, url_path, payload, params or {}, seconds, exact)
        except EngineUnavailableError:
            if self._deadline is None or time.monotonic() < self._deadline:
                raise
        raise TimeLimitError("the search ran past its time limit; narrow it, or raise search_timeout")

    def until(self, deadline: float) -> Self:
        """The same access, ending at a ``time.monotonic()`` value."""
        limited = copy.copy(self)
        limited._deadline = deadline
        return limited

    @abstractmethod
    def _exchange(
        self,
        method: str,
        url_path: str,
        body: bytes | None,
        params: Params,
        seconds: float | None,
        exact: bool,
    ) -> Any: ...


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

    def on_behalf(self, headers: Mapping[str, str]) -> "HttpEngine":
        """The same connections, with a caller's headers (named in lower case) in place of ours."""
        engine = copy.copy(self)
        engine._present(headers)
        return engine

    def _present(self, headers: Mapping[str, str]) -> None:
        self._headers = dict(headers)
        self.caller = hashlib.sha256(repr((self.address, sorted(headers.items()))).encode()).digest()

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
            return self._pool.urlopen(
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
        self,
        method: str,
        url_path: str,
        body: bytes | None,
        params: Params,
        seconds: float | None,
        exact: bool,
    ) -> Any:
        target = f"{url_path}?{urlencode(params)}" if params else url_path
        headers = {"content-type": "application/json", "accept": "application/json", OWN_CALL_HEADER: "1"}
        reply = self.send(method, target, body, headers, seconds)
        data = self.read(reply)
        try:
            parsed = (json.loads(data) if exact else orjson.loads(data)) if data else None
        except ValueError:
            try:
                parsed = json.loads(data)  # orjson refuses the unpaired surrogates that documents may hold.
            except ValueError:
                parsed = data.decode(errors="replace")
        if reply.status >= 300:
            challenge = reply.headers.get("www-authenticate")
            raise engine_error(reply.status, parsed, {"WWW-Authenticate": challenge} if challenge else None)
        if isinstance(parsed, str):
            raise EngineUnavailableError(f"{self.address} does not reply as OpenSearch does; check --url")
        return parsed


class _ClientEngine(Engine):
    """An application's own client, with its hosts, credentials and signer."""

    def __init__(self, client: "OpenSearch") -> None:
        self._transport = client.transport
        self.caller = str(id(client.transport)).encode()

    def _exchange(
        self,
        method: str,
        url_path: str,
        body: bytes | None,
        params: Params,
        seconds: float | None,
        exact: bool,
    ) -> Any:
        from opensearchpy import ConnectionError, TransportError

        options: dict[str, Any] = {**params, **({"request_timeout": seconds} if seconds else {})}
        headers = {OWN_CALL_HEADER: "1", "accept-encoding": "identity"}
        try:
            return self._transport.perform_request(method, url_path, options, body, headers=headers)
        except ConnectionError as error:
            raise EngineUnavailableError(f"no reply from OpenSearch ({error.error})") from error
        except TransportError as error:
            raise engine_error(int(error.status_code), error.info or error.error) from error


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

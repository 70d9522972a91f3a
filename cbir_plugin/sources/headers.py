"""The headers that each picture host is sent."""

import base64
import re
from collections.abc import Mapping
from urllib.parse import unquote_to_bytes

from cbir_plugin.errors import PictureError, UsageError
from cbir_plugin.sources.urls import Url

_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_VALUE = re.compile(r"[\t\x20-\x7e]*")
# Naming no format keeps a CDN from choosing one, so that every process sees the same pixels.
_COMMON = {"User-Agent": "cbir-plugin", "Accept": "*/*"}


class HostHeaders:
    """The setting ``fetch_headers``, whose keys are ``host``, ``host:port`` or ``https://host``."""

    def __init__(self, by_host: Mapping[str, Mapping[str, str]]) -> None:
        self._by_host = {_key(host): _checked(headers) for host, headers in by_host.items()}

    def for_request(self, url: Url, first: Url) -> dict[str, str]:
        """The headers for ``url``, which is the document's own address ``first`` or a redirect from it."""
        upgraded = (first.scheme, url.scheme, url.authority) == ("http", "https", first.authority)
        same_place = url.origin == first.origin or upgraded
        headers = {**_COMMON, "Host": url.authority}
        if login := url.login or (first.login if same_place else None):
            pair = unquote_to_bytes(login if ":" in login else f"{login}:")
            headers["Authorization"] = f"Basic {base64.b64encode(pair).decode()}"
        # A bare host's headers follow a redirect to no other port of it, and never into plain http.
        if same_place or url.origin == f"https://{url.host}":
            headers |= self._by_host.get(url.host, {})
        for key in (f"{url.host}:{url.port}", url.origin):
            headers |= self._by_host.get(key, {})
        return headers


def _key(text: str) -> str:
    text = text.strip().rstrip("/")
    try:
        url = Url.parse(text if "://" in text else f"https://{text}")
    except PictureError:
        url = None
    if url is None or url.target != "/" or url.login:
        raise UsageError("each key of fetch_headers must be a host, host:port or https://host, with no path")
    if "://" in text:
        return url.origin
    return f"{url.host}:{url.port}" if re.search(r":\d+$", text) else url.host


def _checked(headers: Mapping[str, str]) -> dict[str, str]:
    if not all(_NAME.fullmatch(name) and _VALUE.fullmatch(value.strip()) for name, value in headers.items()):
        raise UsageError("each header in fetch_headers must be a plain name and one line of ASCII text")
    return {name.title(): value.strip() for name, value in headers.items()}

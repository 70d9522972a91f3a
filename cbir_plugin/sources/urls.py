"""Web addresses as people write them, in one form that is both checked and sent."""

import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urljoin

from urllib3.exceptions import LocationParseError
from urllib3.util import parse_url

from cbir_plugin.errors import Cause, PictureError

_PORTS = {"http": 80, "https": 443}
_LONGEST = 16_384
_HOST = re.compile(r"[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63})*\.?|\[[0-9a-f:.]+\]")
_PARTS = re.compile(r"([^/?#]*//[^/?#]*)([^#]*)")
_LONE_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")
_PICTURE_NAME = re.compile(r"/([\w%.~-]{1,80}\.[A-Za-z]{3,4})$")
_PARENT_STEP = re.compile(r"(?:^|[/\\])\.\.+\s*(?:$|[/\\;\0])")


@dataclass(frozen=True)
class Url:
    """An http(s) address: the host in lower-case ASCII, the rest escaped, and no ``..`` in the path."""

    scheme: str
    host: str
    port: int
    path: str = field(repr=False)
    query: str | None = field(repr=False)
    login: str | None = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> Url:
        """Read an address. The error never repeats it, because it may hold a secret."""
        before, mark, query = text.partition("?")
        parts = _PARTS.match(before.replace("\\", "/") + mark + query) if len(text) <= _LONGEST else None
        try:
            url = parse_url(parts[1] + _escape(parts[2])) if parts else None
        except LocationParseError, UnicodeError:
            url = None
        if url is None or url.scheme not in _PORTS or not url.host or not _HOST.fullmatch(url.host):
            raise PictureError(
                Cause.BAD_REFERENCE,
                f"the address must be an http or https URL with a host, in at most {_LONGEST:,} characters",
            )
        return cls(url.scheme, url.host, url.port or _PORTS[url.scheme], url.path or "/", url.query, url.auth)

    @property
    def authority(self) -> str:
        """The host, with the port unless it is the scheme's own."""
        return self.host if self.port == _PORTS[self.scheme] else f"{self.host}:{self.port}"

    @property
    def origin(self) -> str:
        """The scheme, host and port."""
        return f"{self.scheme}://{self.authority}"

    @property
    def target(self) -> str:
        """The path and query, as they are sent."""
        return self.path if self.query is None else f"{self.path}?{self.query}"

    def __str__(self) -> str:
        """The origin and the file's name. Signatures and tokens travel in every other part."""
        name = _PICTURE_NAME.search(self.path)
        if name is None:
            return self.origin
        return f"{self.origin}/{'.../' if name.start() else ''}{name[1]}"

    def follow(self, location: str) -> Url:
        """Where a redirect from here leads."""
        try:
            return Url.parse(urljoin(self.origin + self.target, location))
        except ValueError, PictureError:
            raise PictureError(
                Cause.NOT_ALLOWED, f"{self} redirects to what is no http or https URL"
            ) from None

    def is_under(self, prefix: Url) -> bool:
        """Whether this address is ``prefix`` or below it, by whole path segments."""
        if self.origin != prefix.origin:
            return False
        if prefix.query is not None:
            return self.path == prefix.path and (self.query or "").startswith(prefix.query)
        folder = unquote(prefix.path).rstrip("/")
        # Servers differ in how often they unescape, so a parent step is refused in any disguise.
        return not folder or (
            f"{unquote(self.path)}/".startswith(f"{folder}/")
            and not _PARENT_STEP.search(unquote(unquote(unquote(self.path))))
        )


def _escape(target: str) -> str:
    """Escape what may not be sent as it is, and keep the escapes that are there already."""
    return quote(_LONE_PERCENT.sub("%25", target), safe="%/?:@!$&'()*+,;=", errors="surrogateescape")

"""Where a process may read pictures from."""

import ipaddress
import os
from collections.abc import Sequence
from pathlib import Path

from cbir_plugin.errors import Cause, PictureError
from cbir_plugin.sources.references import parse_place
from cbir_plugin.sources.urls import Url

PUBLIC = "public"

_GLOBAL_UNICAST = ipaddress.ip_network("2000::/3")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
# Tunnels, protocol assignments and Azure's host agent, parts of which Python counts as global.
_NOT_PUBLIC = tuple(
    map(
        ipaddress.ip_network, ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32", "2001::/23", "2002::/16")
    )
)


def is_public(address: str) -> bool:
    """Whether an IP address belongs to an ordinary host on the internet."""
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        if ip.ipv4_mapped or ip in _NAT64:
            return is_public(str(ipaddress.IPv4Address(ip.packed[-4:])))
        if ip not in _GLOBAL_UNICAST:
            return False
    return ip.is_global and not ip.is_multicast and not any(ip in network for network in _NOT_PUBLIC)


def refusal(what: object, why: str = "is outside the allowed places") -> PictureError:
    """The error for a place that may not be read."""
    return PictureError(
        Cause.NOT_ALLOWED,
        f"{what} {why}; --allow admits a folder or URL prefix, --allow-query one in searches",
    )


class Policy:
    """An allow list: folders, URL prefixes and ``public``."""

    def __init__(self, allow: Sequence[str]) -> None:
        entries = [entry.strip() for entry in allow if entry.strip()]
        places = [parse_place(entry) for entry in entries if entry != PUBLIC]
        self._public = PUBLIC in entries
        self._prefixes = [place for place in places if isinstance(place, Url)]
        self._folders = [place for place in places if isinstance(place, Path)]

    def needs_public_address(self, url: Url) -> bool:
        """Whether only ``public`` admits the URL, and no prefix. Raises ``PictureError`` if nothing does."""
        if any(url.is_under(prefix) for prefix in self._prefixes):
            return False
        if not self._public:
            raise refusal(url)
        return True

    def admit_path(self, path: str) -> str | None:
        """The path with its links resolved, or None if it ends outside every allowed folder."""
        if not self._folders:
            return None
        try:
            real = os.path.realpath(os.path.normpath(path))
        except OSError, ValueError:
            return None
        # Folders are resolved each time, because a deployment may point a link at a new release.
        roots = (os.path.realpath(folder).rstrip("/") for folder in self._folders)
        return real if any(f"{real}/".startswith(f"{root}/") for root in roots) else None

"""What a route knows: the process's services, and the caller's own access to the engine."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from flask import current_app, g, request

from cbir_plugin.engine.connection import HttpEngine
from cbir_plugin.ingest.processor import Processor
from cbir_plugin.scratch import shared_folder
from cbir_plugin.search.context import Resources

HOP_BY_HOP = frozenset(
    {"connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "te", "trailer"}
    | {"transfer-encoding", "upgrade"}
)
UNDERSCORED_HEADERS = frozenset({"opendistro_security_impersonate_as", "security_tenant"})
"""The security plugin's headers that have underscores, which WSGI cannot tell from hyphens."""

ABOUT_THE_BODY = ("content-type", "content-encoding", "accept", "accept-encoding")
_NOT_THE_CALLERS = HOP_BY_HOP | {"host", "expect", "content-length", "x-cbir-refetch", *ABOUT_THE_BODY}
_RESPELLED = {name.replace("_", "-"): name for name in UNDERSCORED_HEADERS}


@dataclass(frozen=True, kw_only=True)
class Services(Resources):
    """All that the requests of one process share. ``engine`` carries nobody's credentials."""

    engine: HttpEngine
    turns: Path = field(default_factory=lambda: shared_folder("cbir-writes-"))
    """The folder in which writes keep their order."""
    held: Counter[int] = field(default_factory=Counter)
    """The bytes of each request's body in memory, by thread."""

    @cached_property
    def processor(self) -> Processor:
        """Describes the pictures of writes."""
        return Processor(self.reader, self.settings)


def services() -> Services:
    return current_app.extensions["cbir"]


def caller_engine() -> HttpEngine:
    """The engine, as the caller would reach it: any header may be a credential, so all go with each call."""
    if "engine" not in g:
        headers = {name.lower(): value for name, value in request.headers}
        g.engine = services().engine.on_behalf(
            {
                _RESPELLED.get(name, name): value
                for name, value in headers.items()
                if name not in _NOT_THE_CALLERS
            }
        )
    return g.engine

"""The WSGI application."""

import logging
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote, unquote, urlsplit
from wsgiref.types import StartResponse, WSGIEnvironment

from flask import Flask, Response, jsonify, request
from werkzeug.exceptions import HTTPException
from werkzeug.routing import PathConverter, Rule

from cbir_plugin.engine.connection import OWN_CALL_HEADER, HttpEngine
from cbir_plugin.errors import CbirError, EngineError, NotFoundError, UsageError
from cbir_plugin.neural.encoder import service_home
from cbir_plugin.proxy import page, searches, writes
from cbir_plugin.proxy.bodies import release_body
from cbir_plugin.proxy.context import Services
from cbir_plugin.proxy.forward import forward
from cbir_plugin.proxy.monitoring import monitor
from cbir_plugin.search.replies import error_reply
from cbir_plugin.settings import Settings

_PRINTABLE = bytes(range(0x21, 0x7F))


class _Anything(PathConverter):
    regex = ".*"
    part_isolating = False


class _App(Flask):
    def wsgi_app(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        """Route on the path as it was sent, in which an id with ``%2F`` is still one segment."""
        sent = (
            environ.get("RAW_URI")
            or environ.get("REQUEST_URI")
            or quote(environ["PATH_INFO"], encoding="latin-1")
        )
        path = sent.partition("?")[0] if sent.startswith("/") else urlsplit(sent).path
        environ["PATH_INFO"] = quote(path.encode("latin-1"), safe=_PRINTABLE)
        return super().wsgi_app(environ, start_response)


def create_app(settings: Settings) -> Flask:
    """The proxy in front of ``settings.url``. It never sends the credentials that the settings may hold."""
    app = _App(__name__, static_folder=None)
    app.config["PROVIDE_AUTOMATIC_OPTIONS"] = False
    app.json.sort_keys = False  # type: ignore[attr-defined]
    app.url_map.merge_slashes = app.url_map.strict_slashes = False
    app.url_map.converters["anything"] = _Anything
    shared = app.extensions["cbir"] = Services(settings, engine=HttpEngine(settings, anonymous=True))
    # Made now, so that a wrong allow list stops the start, and no two threads each make their own.
    _ = shared.processor, shared.query_reader, shared.ranking_slots
    service_home()

    monitor(app)
    app.url_value_preprocessor(_decode_segments)
    app.before_request(_refuse_own_calls)
    app.teardown_request(release_body)
    app.register_error_handler(Exception, _report)
    for blueprint in (page.blueprint, searches.blueprint, writes.blueprint):
        app.register_blueprint(blueprint)
    app.url_map.add(Rule("/<anything:path>", endpoint="other"))
    app.view_functions["other"] = _pass_through
    return app


def _decode_segments(_: str | None, values: dict[str, Any] | None) -> None:
    if values:
        values.update({name: unquote(value) for name, value in values.items() if isinstance(value, str)})


def _refuse_own_calls() -> None:
    if OWN_CALL_HEADER in request.headers:
        raise UsageError(
            "this is the cbir proxy; commands, the library and the proxy need the engine's own address"
        )


def _pass_through(path: str) -> Response:
    if path.startswith("_cbir/"):
        raise NotFoundError("the proxy has no such route")
    return forward()


def _report(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        error = EngineError(error.description or error.name, error.code or 500, None)
    elif not isinstance(error, CbirError):
        logging.getLogger("cbir").error("a request failed", exc_info=error)
    body = error_reply(error)
    response = jsonify(body)
    response.status_code = body["status"]
    response.headers.update(error.headers if isinstance(error, EngineError) else {})
    return response

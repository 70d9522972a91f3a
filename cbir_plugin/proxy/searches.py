"""The routes on which a ``visual`` clause may arrive."""

import urllib3
from flask import Blueprint, Response, g, request

from cbir_plugin.engine.connection import ndjson, path
from cbir_plugin.engine.hiding import without_stored
from cbir_plugin.errors import UsageError
from cbir_plugin.json_text import Json, dump_exact, load_exact
from cbir_plugin.proxy.bodies import request_body
from cbir_plugin.proxy.context import caller_engine, services
from cbir_plugin.proxy.forward import forward, sender, wants_other_format, whole
from cbir_plugin.search.filter_path import apply_filter_path
from cbir_plugin.search.multi import answer_many
from cbir_plugin.search.running import answer
from cbir_plugin.search.tree import misplaced, visual_request

blueprint = Blueprint("searches", __name__)
_METHODS = ["GET", "POST"]


@blueprint.route("/<any(_search, _count):api>", methods=_METHODS)
@blueprint.route("/<target>/<any(_search, _count):api>", methods=_METHODS)
def search(api: str, target: str = "") -> Response:
    body = visual_request(request_body(), services().settings.max_nodes)
    if body is None:
        return forward()
    g.kind = "visual"
    relay = _Relay(api)
    return relay.respond(
        answer(services(), caller_engine(), target, body, request.args.to_dict(), relay.send)
    )


@blueprint.route("/_msearch", methods=_METHODS)
@blueprint.route("/<target>/_msearch", methods=_METHODS)
def msearch(target: str = "") -> Response:
    relay = _Relay("_msearch")
    reply = answer_many(
        services(), caller_engine(), target, request_body(), request.args.to_dict(), relay.send
    )
    if reply is None:
        return forward()
    g.kind = "visual"
    return relay.respond(reply)


@blueprint.route("/<target>/<any(_explain, _validate):api>/<rest>", methods=_METHODS)
def unsupported(api: str, **_: str) -> Response:
    refuse_visual(api)
    return forward()


def refuse_visual(api: str) -> None:
    if visual_request(request_body(), services().settings.max_nodes) is not None:
        raise misplaced(api)


class _Relay:
    """Sends rewritten searches with the caller's own headers and parameters, from any thread."""

    def __init__(self, api: str) -> None:
        self._api, self._engine = api, caller_engine()
        self._send = sender(documents=True, without=("filter_path",))
        self._is_json = not wants_other_format()
        self._last: urllib3.BaseHTTPResponse

    def send(self, name: str, body: Json | bytes) -> Json:
        if not self._is_json:
            raise UsageError("a visual search is answered in JSON only")
        reply = self._last = self._send(
            path(name, self._api), body if isinstance(body, bytes) else ndjson([body])
        )
        return load_exact(without_stored(self._engine.accept(reply)))

    def respond(self, reply: Json) -> Response:
        wanted = apply_filter_path(reply, request.args.get("filter_path"))
        return whole(self._last, dump_exact(wanted, pretty=request.args.get("pretty", "false") != "false"))

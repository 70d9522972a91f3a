"""The routes on which a ``visual`` clause may arrive."""

import json

import orjson
from flask import Blueprint, Response, g, request

from cbir_plugin.engine.connection import Json, ndjson
from cbir_plugin.engine.hiding import without_stored
from cbir_plugin.engine.shards import with_second_try
from cbir_plugin.errors import UsageError
from cbir_plugin.proxy.context import caller_engine, request_body, services
from cbir_plugin.proxy.forward import forward, send, wants_other_format, whole
from cbir_plugin.search.filter_path import apply_filter_path
from cbir_plugin.search.multi import RewrittenMany
from cbir_plugin.search.request import Rewritten
from cbir_plugin.search.tree import may_hold_visual, misplaced, visual_request

blueprint = Blueprint("searches", __name__)
_METHODS = ["GET", "POST"]


@blueprint.route("/_search", methods=_METHODS)
@blueprint.route("/<target>/_search", methods=_METHODS)
@blueprint.route("/_count", methods=_METHODS)
@blueprint.route("/<target>/_count", methods=_METHODS)
def search(target: str = "") -> Response:
    body = visual_request(request_body())
    if body is None:
        return forward()
    _begin()
    rewritten = Rewritten(services(), caller_engine(), target, body, request.args.to_dict())
    return _answer(rewritten, ndjson([rewritten.body]))


@blueprint.route("/_msearch", methods=_METHODS)
@blueprint.route("/<target>/_msearch", methods=_METHODS)
def msearch(target: str = "") -> Response:
    body = request_body()
    if not may_hold_visual(body):
        return forward()
    rewritten = RewrittenMany(services(), caller_engine(), target, body, request.args.to_dict())
    if rewritten.untouched:
        return forward()
    _begin()
    return _answer(rewritten, rewritten.body)


@blueprint.route("/<target>/<any(_delete_by_query, _update_by_query):api>", methods=["POST"])
@blueprint.route("/<target>/<any(_explain, _validate):api>/<rest>", methods=_METHODS)
@blueprint.route("/<any(_reindex):api>", methods=["POST"])
def unsupported(api: str, **_: str) -> Response:
    if visual_request(request_body()) is not None:
        raise misplaced(api)
    return forward()


def _begin() -> None:
    g.kind = "visual"
    if wants_other_format():
        raise UsageError("a visual search is answered in JSON only")


def _answer(rewritten: Rewritten | RewrittenMany, body: bytes) -> Response:
    replies = []

    def page() -> Json:
        replies.append(send(body, documents=True, without=("filter_path",)))
        data = without_stored(caller_engine().accept(replies[-1]))
        # Numbers stay as the engine wrote them: a document's 19.90 is not ours to respell.
        return json.loads(data, parse_float=orjson.Fragment, parse_int=_integer)

    parsed, reply = with_second_try(page), replies[-1]
    rewritten.annotate(parsed)
    parsed = apply_filter_path(parsed, request.args.get("filter_path"))
    pretty = request.args.get("pretty", "false") != "false"
    try:
        return whole(reply, orjson.dumps(parsed, option=orjson.OPT_INDENT_2 if pretty else None))
    except orjson.JSONEncodeError:  # A document holds an unpaired surrogate.
        return whole(
            reply, json.dumps(parsed, default=lambda number: json.loads(orjson.dumps(number))).encode()
        )


def _integer(text: str) -> int | orjson.Fragment:
    """A count, or the text of an integer that orjson might not write back as it was."""
    return int(text) if len(text) < 19 and text != "-0" else orjson.Fragment(text)

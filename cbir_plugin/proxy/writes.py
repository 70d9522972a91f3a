"""The routes that write documents."""

import time
from contextlib import suppress
from dataclasses import asdict

from flask import Blueprint, Response, request

from cbir_plugin.engine.catalog import fields_by_index
from cbir_plugin.engine.hiding import without_stored
from cbir_plugin.errors import CbirError, EngineError
from cbir_plugin.ingest.delivery import deliver
from cbir_plugin.ingest.operations import Operation, refuse_ours
from cbir_plugin.ingest.reindexing import without_our_values
from cbir_plugin.ingest.rewriting import Write
from cbir_plugin.proxy.bodies import check_caller, request_body
from cbir_plugin.proxy.context import caller_engine, services
from cbir_plugin.proxy.forward import forward, sender, whole
from cbir_plugin.proxy.order import Turn
from cbir_plugin.proxy.searches import refuse_visual

blueprint = Blueprint("writes", __name__)

_NO_DELAY_SECONDS = 0.1
"""A write that we held for less than this is as good as one that was sent straight to the engine."""


@blueprint.post("/<target>/_doc", defaults={"action": "index", "doc_id": None})
@blueprint.route("/<target>/_doc/<doc_id>", methods=["PUT", "POST"], defaults={"action": "index"})
@blueprint.route("/<target>/_create/<doc_id>", methods=["PUT", "POST"], defaults={"action": "create"})
@blueprint.post("/<target>/_update/<doc_id>", defaults={"action": "update"})
@blueprint.delete("/<target>/_doc/<doc_id>", defaults={"action": "delete"})
def write(action: str, target: str, doc_id: str | None) -> Response:
    return _described(Operation(action, target, doc_id, request.args.get("routing"), request_body()))


@blueprint.route("/_bulk", methods=["PUT", "POST"])
@blueprint.route("/<target>/_bulk", methods=["PUT", "POST"])
def bulk(target: str | None = None) -> Response:
    return _described(request_body(), target)


@blueprint.post("/<target>/<any(_delete_by_query, _update_by_query):api>")
@blueprint.delete("/<target>", defaults={"api": ""})
def write_any(target: str, api: str) -> Response:
    """A request that may change any document of its target follows the writes that are waiting."""
    refuse_visual(api)

    def names() -> set[str] | None:
        with suppress(CbirError):
            return {target, *fields_by_index(caller_engine(), target)}
        return None

    with Turn(services().turns, None) as turn:
        if turn.wait(names, check_caller):
            check_caller()
    return forward()


@blueprint.post("/_reindex")
def reindex() -> Response:
    refuse_visual("_reindex")
    return forward(without_our_values(caller_engine(), request_body()))


def _described(given: bytes | Operation, target: str | None = None) -> Response:
    shared, arrived = services(), time.monotonic()
    is_json = request.mimetype.endswith("json")
    if not is_json and isinstance(given, bytes):
        refuse_ours(given)
        return forward()
    write = Write(
        shared.catalog, shared.processor, caller_engine(), given, target, request.args.get("routing")
    )

    with Turn(shared.turns, {each.id for each in write.operations if each.id}) as turn:

        def must_hurry() -> bool:
            check_caller()
            return turn.must_hurry()

        if write.is_enabled:
            turn.name_indices(write.names())
        if not turn.wait(write.names, check_caller) and not write.is_enabled:
            turn.leave()
        if is_json:
            refetch = request.headers.get("x-cbir-refetch", "").lower() == "true"
            write.describe(refetch=refetch, must_hurry=must_hurry)
        elif write.is_enabled:
            refuse_ours(request_body())
        body = write.body()
        if write.is_enabled or time.monotonic() > arrived + _NO_DELAY_SECONDS:
            check_caller()
        turn.sending()
        response = _delivered(write, body) if write.added_bytes else forward(_unless_same(body))
    if write.is_enabled and is_json:
        counts = asdict(write.tally())
        response.headers.update({f"X-Cbir-{name.title()}": count for name, count in counts.items()})
    return response


def _unless_same(body: bytes) -> bytes | None:
    return None if body == request_body() else body


def _delivered(write: Write, body: bytes) -> Response:
    exchanges = []

    def send_once(body: bytes) -> bytes:
        reply = sender(documents=True)(request.path, body)
        exchanges.append((reply, caller_engine().read(reply)))
        if reply.status >= 300:
            raise EngineError("the write was refused", reply.status, exchanges[-1][1])
        return exchanges[-1][1]

    try:
        data = deliver(write, body, send_once)
    except EngineError:
        return whole(*exchanges[-1])
    accepted = next(reply for reply, _ in exchanges if reply.status < 300)
    return whole(accepted, without_stored(data) if "json" in accepted.headers["content-type"] else data)

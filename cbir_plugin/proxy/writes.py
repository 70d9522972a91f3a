"""The routes that write documents."""

from collections.abc import Callable
from dataclasses import asdict

from flask import Blueprint, Response, request

from cbir_plugin.ingest.operations import Operation, refuse_ours
from cbir_plugin.ingest.rewriting import Rewriter, Tally
from cbir_plugin.proxy.context import caller_engine, request_body, services
from cbir_plugin.proxy.forward import forward

blueprint = Blueprint("writes", __name__)

type _Rewrite = Callable[[Rewriter, bytes], tuple[bytes, Tally | None]]


@blueprint.post("/<target>/_doc", defaults={"action": "index", "doc_id": None})
@blueprint.route("/<target>/_doc/<doc_id>", methods=["PUT", "POST"], defaults={"action": "index"})
@blueprint.route("/<target>/_create/<doc_id>", methods=["PUT", "POST"], defaults={"action": "create"})
@blueprint.post("/<target>/_update/<doc_id>", defaults={"action": "update"})
def write(action: str, target: str, doc_id: str | None) -> Response:
    routing = request.args.get("routing")
    return _described(
        lambda rewriter, body: rewriter.single(
            caller_engine(), Operation(action, target, doc_id, routing, body)
        )
    )


@blueprint.route("/_bulk", methods=["PUT", "POST"])
@blueprint.route("/<target>/_bulk", methods=["PUT", "POST"])
def bulk(target: str | None = None) -> Response:
    routing = request.args.get("routing")
    return _described(lambda rewriter, body: rewriter.bulk(caller_engine(), body, target, routing))


def _described(rewrite: _Rewrite) -> Response:
    given = request_body()
    if not request.mimetype.endswith("json"):
        refuse_ours(given)
        return forward()
    body, tally = rewrite(Rewriter(services().catalog, services().processor), given)
    response = forward(None if body == given else body)
    if tally:
        response.headers.update({f"X-Cbir-{name.title()}": count for name, count in asdict(tally).items()})
    return response

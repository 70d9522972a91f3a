"""The page at ``/_cbir/``, and what it asks besides searches. Every route uses the caller's credentials."""

import time

from flask import Blueprint, Response, jsonify, redirect, request
from flask.typing import ResponseReturnValue

from cbir_plugin.engine.catalog import Enabled, choose_fields, enabled_fields
from cbir_plugin.engine.connection import Engine
from cbir_plugin.engine.target import Target
from cbir_plugin.errors import NotEnabledError, NotFoundError, UsageError
from cbir_plugin.images.decoding import thumbnail
from cbir_plugin.proxy.context import caller_engine, services
from cbir_plugin.search.context import reads_words
from cbir_plugin.storage.references import field_references, source_names
from cbir_plugin.storage.values import stored_name

blueprint = Blueprint("page", __name__, url_prefix="/_cbir", static_folder="static")

_THUMBNAIL_PIXELS = 480
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)


@blueprint.after_request
def _protect(response: Response) -> Response:
    response.headers["Content-Security-Policy"] = _POLICY
    response.headers["Cross-Origin-Resource-Policy"] = "same-origin"
    response.headers["Referrer-Policy"] = "no-referrer"
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers.setdefault("Cache-Control", "no-store")
    return response


@blueprint.get("")
def _without_slash() -> ResponseReturnValue:
    return redirect("_cbir/")  # Relative, as all the page's addresses are, to work behind a path prefix.


@blueprint.get("/")
def _page() -> Response:
    return blueprint.send_static_file("index.html")


@blueprint.get("/indices")
def _indices() -> Response:
    """The enabled fields of every index, or of the one index or alias that is named."""
    name = request.args.get("index")
    found = {(name or each.index_name, each.field) for each in enabled_fields(caller_engine(), name or "*")}
    return jsonify(indices=[{"index": index, "field": field} for index, field in sorted(found)])


@blueprint.get("/progress")
def _progress() -> Response:
    """How many documents have a picture, and how many of those have not been looked at yet."""
    engine = caller_engine()
    field = _enabled(engine)[0].field
    pending = {"bool": {"must_not": {"exists": {"field": stored_name(field, "digest")}}}}
    counts = {"query": {"exists": {"field": field}}, "aggs": {"pending": {"filter": pending}}}
    reply = Target(engine, _required("index")).search({"size": 0, "track_total_hits": True, **counts})
    return jsonify(
        documents=reply["hits"]["total"]["value"], pending=reply["aggregations"]["pending"]["doc_count"]
    )


@blueprint.get("/abilities")
def _abilities() -> Response:
    """Whether words can be an example in a search of the field."""
    return jsonify(words=reads_words(caller_engine(), _required("index"), request.args.get("field")))


@blueprint.get("/thumbnail")
def _thumbnail() -> Response:
    """A small JPEG of a document's picture. The reference comes from the document, never from the request."""
    engine, shared, doc_id = caller_engine(), services(), _required("id")
    enabled = _enabled(engine)
    field = enabled[0].field
    body = {"_source": source_names(field)}
    hit = Target(engine, _required("index"), pipeline={}).document(doc_id, body, request.args.get("routing"))
    position = request.args.get("picture")
    references = field_references(hit.get("_source", {}), field)
    reference = next((text for at, text in references.items() if position in (None, str(at))), None)
    configuration_id = next(
        (each.configuration_id for each in enabled if each.index_name == hit["_index"]), None
    )
    if reference is None or configuration_id is None:
        raise NotFoundError(f"the document [{doc_id}] has no such picture in [{field}]")
    base = shared.catalog.configuration(engine, configuration_id).base
    deadline = time.monotonic() + shared.settings.search_timeout
    with shared.reader.open(reference, base=base, deadline=deadline) as data:
        jpeg = thumbnail(data, size=_THUMBNAIL_PIXELS, settings=shared.settings)
    headers = {"Cache-Control": "private, max-age=300", "Vary": "Authorization, Cookie"}
    return Response(jpeg, mimetype="image/jpeg", headers=headers)


def _required(name: str) -> str:
    if not (value := request.args.get(name)):
        raise UsageError(f"the URL parameter [{name}] is required")
    return value


def _enabled(engine: Engine) -> list[Enabled]:
    """The request's field, in each index behind its ``index``. An only field need not be named."""
    enabled = enabled_fields(engine, index := _required("index"))
    try:
        chosen = choose_fields(
            (each.field for each in enabled), index, request.args.get("field"), only_one=True
        )
    except NotEnabledError as error:
        raise NotFoundError(str(error)) from None
    return [each for each in enabled if each.field in chosen]

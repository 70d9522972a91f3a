"""Sending a described write, so that the engine never refuses it for what we added."""

from collections.abc import Callable

from cbir_plugin.errors import EngineError
from cbir_plugin.ingest.rewriting import Write
from cbir_plugin.json_text import Json, dump_exact, load_exact
from cbir_plugin.storage.values import ROOT

_WEIGHTY_BYTES = 64 << 10
"""A 429 for a request to which we added less than this is the engine's usual back-pressure."""


def deliver(write: Write, body: bytes, send: Callable[[bytes], bytes]) -> bytes:
    """The reply to ``body``, the write's described form. What is refused for our values goes without them.

    ``send`` raises EngineError if the engine refuses a whole request, which it then has not begun.
    """
    while True:
        try:
            return _with_items_resent(write, send(body), send)
        except EngineError as error:
            if not _is_our_doing(write, error.status, error.body):
                raise
            halve = error.status == 413 and write.added_bytes > _WEIGHTY_BYTES
            body = write.body(write.added_bytes // 2 if halve else 0)


def _is_our_doing(write: Write, status: int, error: object) -> bool:
    if status == 429:
        return write.added_bytes > _WEIGHTY_BYTES
    # An ingest pipeline may pass a document on to an index that does not take our fields.
    return write.added_bytes > 0 and (status == 413 or (status == 400 and ROOT in str(error)))


def _with_items_resent(write: Write, data: bytes, send: Callable[[bytes], bytes]) -> bytes:
    """A ``_bulk`` reply, after sending again the items that were refused for our values."""
    if not write.added_bytes or b'"error"' not in data:
        return data
    try:
        reply = load_exact(data)
        results = [result for item in reply["items"] for result in item.values()]
        refused = _refused_for_us(write, results)
    except ValueError, LookupError:  # It is no bulk, or the caller has asked for only a part of the reply.
        return data
    if not refused:
        return data
    for at in refused & write.edits.keys():
        write.edits[at].values = {}
    write.body()
    operations = [write.operations[at] for at in sorted(refused)]
    lines = [[each.action_line] + ([] if each.action == "delete" else [each.body]) for each in operations]
    try:
        again = load_exact(send(b"".join(line + b"\n" for pair in lines for line in pair)))
    except EngineError:
        return data
    for at, item in zip(sorted(refused), again["items"], strict=True):
        reply["items"][at] = item
    if "errors" in reply:
        reply["errors"] = any("error" in result for item in reply["items"] for result in item.values())
    return dump_exact(reply)


def _refused_for_us(write: Write, results: list[Json]) -> set[int]:
    """Their positions. One that a later write to the same document has overtaken stays refused."""
    refused, written = set(), set()
    for at, (operation, result) in reversed(list(enumerate(zip(write.operations, results, strict=True)))):
        document = operation.target, operation.id
        if "error" not in result:
            written.add(document)
        elif _is_our_doing(write, result["status"], result["error"]) and (
            operation.id is None or document not in written
        ):
            refused.add(at)
    return refused

"""Borrowing descriptors from the index that ``enable --from`` named."""

from collections.abc import Sequence

from cbir_plugin.engine.connection import Engine
from cbir_plugin.engine.stored import StoredPicture, stored_name
from cbir_plugin.engine.target import Target
from cbir_plugin.ingest.state import Stored
from cbir_plugin.ingest.work import Work

_AT_ONCE = 500
_LENIENT = {"ignore_unavailable": "true", "allow_no_indices": "true"}


def borrow(engine: Engine, donor: str, field: str, works: Sequence[Work]) -> None:
    """Fill in each missing picture that any document of the donor has under the same reference."""
    wanted = {digest for work in works for digest in work.wanted_digests}
    found: dict[int, StoredPicture] = {}
    blob, reference = stored_name(field, "blob"), stored_name(field, "reference")
    while wanted:
        asked = sorted(wanted)[:_AT_ONCE]
        body = {
            "query": {"bool": {"filter": {"terms": {reference: asked}}}},
            "size": len(asked),
            "_source": False,
            "docvalue_fields": [blob, reference],
        }
        hits = Target(engine, donor, _LENIENT).search(body)["hits"]["hits"]
        before = len(wanted)
        for fields in (hit.get("fields", {}) for hit in hits):
            wanted.difference_update(fields.get(reference, ()))
            for value in fields.get(blob, ()):
                found |= {picture.digest: picture for picture in Stored.of({"blob": value}).pictures}
        # A full page may be documents that share one picture, which hide the others.
        if len(hits) < len(asked) or len(wanted) == before:
            wanted.difference_update(asked)
    for work in works:
        work.take([found[digest] for digest in work.wanted_digests if digest in found])

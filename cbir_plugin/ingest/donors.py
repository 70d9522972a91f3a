"""Borrowing descriptors from the index that ``enable --from`` named."""

from collections.abc import Sequence

from cbir_plugin.engine.connection import Engine
from cbir_plugin.engine.target import Target
from cbir_plugin.ingest.draft import FieldDraft
from cbir_plugin.storage.state import Stored
from cbir_plugin.storage.values import PICTURES_PART, StoredPicture, stored_name

_AT_ONCE = 500
_LENIENT = {"ignore_unavailable": "true", "allow_no_indices": "true"}


def borrow(engine: Engine, donor: str, field: str, drafts: Sequence[FieldDraft]) -> None:
    """Fill in each missing picture that any document of the donor has under the same reference."""
    wanted = {digest for draft in drafts for digest in draft.wanted_digests}
    found: dict[int, StoredPicture] = {}
    blob, reference = stored_name(field, PICTURES_PART), stored_name(field, "reference")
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
    for draft in drafts:
        draft.take([found[digest] for digest in draft.wanted_digests if digest in found])

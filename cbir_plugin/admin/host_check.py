"""Telling pictures that have gone from a host that is broken, before descriptors are replaced."""

from collections import Counter
from collections.abc import Sequence

from cbir_plugin.admin.live_field import LiveField
from cbir_plugin.engine.catalog import FieldSettings
from cbir_plugin.engine.scan import search_primaries
from cbir_plugin.engine.stored import ROOT, field_references, source_names, stored_value
from cbir_plugin.errors import IndexStateError
from cbir_plugin.images import is_inline
from cbir_plugin.ingest.processor import Processor, Session
from cbir_plugin.ingest.state import Stored
from cbir_plugin.ingest.work import Work

_SAMPLE = 30
_ENOUGH = 5
_NEARLY_ALL = 0.9


def trouble(works: Sequence[Work]) -> str | None:
    """What went wrong, if nearly all of the pictures that once were read have failed or become the same."""
    again = [
        (work, picture)
        for work in works
        for picture in work.stored.pictures
        if picture.position in work.read or picture.position in work.errors
    ]
    errors = [work.errors[old.position] for work, old in again if old.position in work.errors]
    if len(again) >= _ENOUGH and len(errors) >= _NEARLY_ALL * len(again):
        return f"fail ({errors[0].cause.label}: {errors[0]})"
    distinct = {old.blob: work.blobs.get(old.position) for work, old in again}
    same = max(Counter(filter(None, distinct.values())).values(), default=0)
    if len(distinct) >= _ENOUGH and same >= _NEARLY_ALL * len(distinct):
        return "have become one and the same picture, as when a host serves a placeholder"
    return None


def check_host(live: LiveField, settings: FieldSettings, processor: Processor) -> None:
    """Read a random sample of the described pictures again. Raises IndexStateError if it is in trouble."""
    query = {"function_score": {"query": live.has("model"), "random_score": {}, "boost_mode": "replace"}}
    body = {
        "size": min(_SAMPLE, live.index.window),
        "query": query,
        "_source": [ROOT, *source_names(live.field)],
    }
    works = []
    for hit in search_primaries(live.engine, live.index.name, body)["hits"]["hits"]:
        stored = Stored.of(stored_value(hit["_source"], live.field))
        references = field_references(hit["_source"], live.field)
        first = {each.position: references.get(each.position, "") for each in stored.pictures[:1]}
        works += (
            [Work(first, stored, settings, refetch=True)] if not any(map(is_inline, first.values())) else []
        )
    with Session(processor) as session:
        session.finish(session.start(works, settings))
    if found := trouble(works):
        raise IndexStateError(
            f"the run has stopped, and keeps the old descriptors: nearly all pictures of {live} {found}"
        )

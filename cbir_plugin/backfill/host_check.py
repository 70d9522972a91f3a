"""Telling pictures that have gone from a host that is broken, before a run marks or replaces them."""

from collections import Counter
from collections.abc import Sequence

from cbir_plugin.backfill.index_field import IndexField
from cbir_plugin.engine.scan import search_primaries
from cbir_plugin.errors import Cause, IndexStateError, PictureError
from cbir_plugin.ingest.draft import FieldDraft
from cbir_plugin.ingest.processor import Processor, Session
from cbir_plugin.sources.references import is_inline, is_relative
from cbir_plugin.storage.configuration import Configuration
from cbir_plugin.storage.references import field_references, source_names
from cbir_plugin.storage.state import Stored
from cbir_plugin.storage.values import ROOT, stored_value

_SAMPLE = 30
_ENOUGH = 5
_NEARLY_ALL = 0.9
_BASE_MAY_BE_DOWN = {Cause.NOT_ALLOWED, Cause.NOT_FOUND, Cause.UNREACHABLE, Cause.TIMED_OUT}


def _trouble(drafts: Sequence[FieldDraft]) -> str | None:
    """What went wrong, if nearly all of the pictures that once were read have failed or become the same."""
    again = [
        (draft, picture)
        for draft in drafts
        for picture in draft.stored.pictures
        if picture.position in draft.read or picture.position in draft.errors
    ]
    errors = [draft.errors[old.position] for draft, old in again if old.position in draft.errors]
    if len(again) >= _ENOUGH and len(errors) >= _NEARLY_ALL * len(again):
        return f"fail ({errors[0].cause.label}: {errors[0]})"
    distinct = {old.blob: draft.blobs.get(old.position) for draft, old in again}
    same = max(Counter(filter(None, distinct.values())).values(), default=0)
    if len(distinct) >= _ENOUGH and same >= _NEARLY_ALL * len(distinct):
        return "have become one and the same picture, as when a host serves a placeholder"
    return None


class HostCheck:
    """Each check raises IndexStateError, which stops the run."""

    def __init__(self, live: IndexField, processor: Processor) -> None:
        self._live, self._processor = live, processor
        self._uses_base = False

    def before_reading(self, drafts: Sequence[FieldDraft]) -> None:
        base = self._live.configuration.base
        references = (reference for draft in drafts for reference in draft.missing.values())
        if (
            base
            and not self._uses_base
            and any(is_relative(each) or each.startswith(base) for each in references)
        ):
            self.check_base(base)

    def after_reading(self, drafts: Sequence[FieldDraft]) -> None:
        if self._uses_base and any(draft.causes & _BASE_MAY_BE_DOWN for draft in drafts if draft.errors):
            self.check_base(self._live.configuration.base)
        if _trouble(drafts):
            self.check_sample(self._live.configuration)

    def check_base(self, base: str | None) -> None:
        """The base must be allowed and reachable."""
        if base:
            try:
                self._processor.reader.check_base(base)
            except PictureError as error:
                raise IndexStateError(f"the base of {self._live} cannot be read: {error}") from None
        self._uses_base = True

    def check_sample(self, configuration: Configuration) -> None:
        """A random sample of the described pictures must still be readable under this configuration."""
        live = self._live
        query = {"function_score": {"query": live.has("model"), "random_score": {}, "boost_mode": "replace"}}
        body = {
            "size": min(_SAMPLE, live.index.window),
            "query": query,
            "_source": [ROOT, *source_names(live.field)],
        }
        drafts = []
        for hit in search_primaries(live.engine, live.index.name, body)["hits"]["hits"]:
            stored = Stored.of(stored_value(hit["_source"], live.field))
            references = field_references(hit["_source"], live.field)
            first = {each.position: references.get(each.position, "") for each in stored.pictures[:1]}
            drafts += (
                [FieldDraft(first, stored, configuration, refetch=True)]
                if not any(map(is_inline, first.values()))
                else []
            )
        with Session(self._processor) as session:
            session.finish(session.start(drafts, configuration))
        if found := _trouble(drafts):
            raise IndexStateError(f"nearly all pictures of {live} {found}; the old descriptors stay")

"""Leaving out stored pictures that their documents no longer have.

A script or an update past the proxy can change a reference and keep the old descriptors. Only the
source shows that, and reading 200 sources would double the cost of a search. So a candidate is trusted if it
was never updated, or if a backfill has seen it since. The hits of the page are always checked.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import batched

from cachetools import TTLCache

from cbir_plugin.caches import SharedCache
from cbir_plugin.engine.catalog import CATALOG_INDEX, checked_name
from cbir_plugin.engine.connection import Engine, path
from cbir_plugin.engine.documents import DocKey, keys_filter
from cbir_plugin.engine.target import Target
from cbir_plugin.errors import EngineError
from cbir_plugin.json_text import Json
from cbir_plugin.search.candidates import Candidate
from cbir_plugin.storage.references import field_references, reference_digest, source_names
from cbir_plugin.storage.values import StoredPicture

type Digests = dict[int, int]
"""The digests of a field's references, by position."""

_BATCH = 250  # A source may hold its pictures inline.
_CACHE_SECONDS = 10


class Checkpoints:
    """How far backfills have checked each field. An old answer is still true, so answers are cached."""

    def __init__(self) -> None:
        self._known = SharedCache[int](TTLCache(4096, _CACHE_SECONDS))

    def doubtful(self, engine: Engine, field: str, candidates: Sequence[Candidate]) -> list[DocKey]:
        """The candidates whose references may have changed since they were described."""
        updated = [candidate for candidate in candidates if candidate.version > 1]
        names = {candidate.key.index_name for candidate in updated}
        checked = {name: self._known.get((name, field)) for name in names}
        if unknown := [name for name in names if checked[name] is None]:
            for name, seq_no in zip(unknown, _read_checked(engine, field, unknown), strict=True):
                checked[name] = self._known.put((name, field), seq_no)
        return [each.key for each in updated if each.seq_no > (checked[each.key.index_name] or -1)]


def _read_checked(engine: Engine, field: str, index_names: Sequence[str]) -> list[int]:
    ids = [checked_name(name, field) for name in index_names]
    with suppress(EngineError):
        found = engine.call("POST", path(CATALOG_INDEX, "_mget"), {"ids": ids})["docs"]
        return [each.get("_source", {}).get("seq_no", -1) for each in found]
    return [-1] * len(ids)


def read_digests(target: Target, field: str, keys: Collection[DocKey]) -> dict[DocKey, Digests]:
    """The references that these documents hold now. One that has been deleted holds none."""
    found: dict[DocKey, Digests] = {key: {} for key in keys}
    for batch in batched(keys, _BATCH, strict=False):
        body = {"size": len(batch), "query": keys_filter(batch), "_source": source_names(field)}
        found |= {DocKey.of(hit): digests_of(hit, field) for hit in target.search(body)["hits"]["hits"]}
    return found


def digests_of(hit: Json, field: str) -> Digests:
    references = field_references(hit.get("_source", {}), field)
    return {position: reference_digest(reference) for position, reference in references.items()}


def still_held(pictures: Sequence[StoredPicture], digests: Digests) -> list[StoredPicture]:
    """Those of the pictures that are among the references, each at its present position."""
    positions = {digest: position for position, digest in reversed(digests.items())}
    return [
        each if digests.get(each.position) == each.digest else each._replace(position=positions[each.digest])
        for each in pictures
        if each.digest in positions
    ]

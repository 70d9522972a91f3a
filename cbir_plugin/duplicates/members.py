"""One picture of one document, and reading what the document says of it now."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from cbir_plugin.engine.documents import DocKey, keys_filter
from cbir_plugin.engine.target import Target
from cbir_plugin.json_text import Json
from cbir_plugin.storage.references import source_names

_BATCH = 50  # A source may hold its pictures inline.


class Member(NamedTuple):
    """A document's picture: its ``position`` among the field's values, and its similarity to another."""

    key: DocKey
    field: str
    position: int
    similarity: float | None = None

    def to_json(self) -> Json:
        names = {"_index": self.key.index_name, "_id": self.key.id}
        routing = {"_routing": self.key.routing} if self.key.routing else {}
        similarity = self.similarity and round(self.similarity, 4)
        return {**names, **routing, "field": self.field, "picture": self.position, "similarity": similarity}


def with_sources(
    target: Target, pictures: Iterable[Member], also: Sequence[str] = ()
) -> Iterator[tuple[Member, Json]]:
    """Each picture with its field, and those in ``also``, from its document; nothing for a deleted one."""
    waiting = iter(pictures)
    while batch := list(islice(waiting, _BATCH)):
        names = {name for picture in batch for name in source_names(picture.field)}
        query = keys_filter(dict.fromkeys(picture.key for picture in batch))
        reply = target.search({"size": len(batch), "query": query, "_source": [*sorted(names), *also]})
        sources = {DocKey.of(hit): hit.get("_source", {}) for hit in reply["hits"]["hits"]}
        yield from ((picture, sources.get(picture.key, {})) for picture in batch)

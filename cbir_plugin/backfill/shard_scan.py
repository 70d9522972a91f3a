"""Reading a shard's documents in the order in which they were written, in bounded memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cbir_plugin.engine.connection import Engine, engine_error, path
from cbir_plugin.engine.indices import Index
from cbir_plugin.engine.retry import PatientEngine
from cbir_plugin.engine.scan import UNTOUCHED, clear_scroll, whole_reply
from cbir_plugin.json_text import Json, Source, parse_reply
from cbir_plugin.storage.values import ROOT

_FIRST_PAGE = 8
_PAGE_BYTES = 8 << 20


class Document(NamedTuple):
    """One version of a document, with its source parsed, and as it was written if that can be had."""

    id: str
    routing: str | None
    seq_no: int
    primary_term: int
    version: int
    source: Json
    text: str

    @classmethod
    def of(cls, hit: Json, sources: Sequence[Source]) -> Document:
        source, text = sources[hit["_source"]] if "_source" in hit else ({}, "{}")
        position = hit["_seq_no"], hit["_primary_term"], hit["_version"]
        return cls(hit["_id"], hit.get("_routing"), *position, source, text)


class Slice(NamedTuple):
    """The part numbered ``number``, from 0, of ``parts``."""

    number: int
    parts: int


def read_now(engine: Engine, index: Index, documents: Sequence[Document]) -> list[Document | None]:
    """The present versions of these documents; None for one that is gone, or cannot be read as written."""
    wanted = [{"_id": each.id, **({"routing": each.routing} if each.routing else {})} for each in documents]
    data = engine.call_raw("POST", path(index.name, "_mget"), {"docs": wanted}, {"preference": "_primary"})
    try:
        reply, sources = parse_reply(data)
    except ValueError:
        return [None] * len(documents)
    return [Document.of(found, sources) if found.get("found") else None for found in reply["docs"]]


@dataclass
class ShardScan:
    """Reads a shard in the order in which it was written.

    The engine holds nothing open between pages, so a scan outlives a lost node and can resume at any
    sequence number. A document that changes meanwhile comes again, further on.
    """

    engine: PatientEngine
    index: Index
    most: int
    only: Json | None = None
    part: Slice | None = None
    _size: int = _FIRST_PAGE
    _span: int = 1 << 16

    def search(self, shard: int, after: int, last: int, body: Json) -> Json:
        """One search, never sliced, over the documents with sequence numbers in ``(after, last]``."""
        request = {**body, "query": self._query(after, last)}
        return self.engine.insist(lambda: self._search(shard, request, {})[0])

    def page(self, shard: int, after: int, last: int) -> tuple[list[Document], int]:
        """The next documents in ``(after, last]``, and the sequence number up to which none was missed."""
        size = min(self._size, self.most, self.index.window)
        end = min(last, after + self._span)  # A narrow range keeps each page's cost flat.
        documents, length = self._read(shard, after, end, size)
        self._size = max(1, min(4 * size, _PAGE_BYTES * len(documents) // length)) if documents else size
        if len(documents) < size:
            self._span *= 4
            return documents, end
        end = documents[-1].seq_no
        self._span = max(4 * (end - after), 4 * self._size)
        if "index.resize.source.uuid" in self.index.settings:
            # A shrunk index has merged several shards, so its documents share sequence numbers.
            earlier = [document for document in documents if document.seq_no < end]
            documents = earlier + self._read(shard, end - 1, end, self.index.window)[0]
        return documents, end

    def _query(self, after: int, last: int) -> Json:
        written = {"range": {"_seq_no": {"gt": after, "lte": last}}}
        return {"bool": {"filter": [written, self.only] if self.only else [written]}}

    def _read(self, shard: int, after: int, last: int, size: int) -> tuple[list[Document], int]:
        """Up to ``size`` documents in ``(after, last]``, and the bytes that they took."""
        body = {"query": self._query(after, last), "size": size, "sort": "_seq_no"}
        body |= {"seq_no_primary_term": True, "version": True}
        try:
            return self._documents(shard, body)
        except ValueError:
            # One source that is not UTF-8 JSON spoils the reply. With a filter, the engine rewrites each.
            documents, length = self._documents(shard, body | {"_source": {"excludes": [f"{ROOT}_"]}})
        return [self._as_written(each) for each in documents], length

    def _as_written(self, document: Document) -> Document:
        (present,) = read_now(self.engine, self.index, [document])
        return present if present and present.seq_no == document.seq_no else document._replace(text="")

    def _documents(self, shard: int, body: Json) -> tuple[list[Document], int]:
        params = {}
        if self.part:  # The engine slices only scrolls; we read one page of each.
            body = body | {"slice": {"field": "_seq_no", "id": self.part.number, "max": self.part.parts}}
            params["scroll"] = "10s"
        reply, sources, length = self.engine.insist(lambda: self._search(shard, body, params))
        clear_scroll(self.engine.once, reply)
        return [Document.of(hit, sources) for hit in reply["hits"]["hits"]], length

    def _search(self, shard: int, body: Json, params: dict[str, str]) -> tuple[Json, list[Source], int]:
        params = params | UNTOUCHED | {"preference": f"_shards:{shard}|_primary"}
        data = self.engine.once.call_raw("POST", path(self.index.name, "_search"), body, params)
        reply, sources = parse_reply(data)
        if not reply["_shards"]["total"]:
            raise engine_error(503, f"shard {shard} of {self.index.name} has no primary")
        return whole_reply(reply), sources, len(data)

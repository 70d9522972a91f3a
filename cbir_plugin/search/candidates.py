"""Candidates from a stock engine: the nearest cells, and a Hamming distance on the code."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cbir_plugin.engine.documents import DocKey
from cbir_plugin.engine.target import Target
from cbir_plugin.errors import LimitError
from cbir_plugin.json_text import Json
from cbir_plugin.ranking.probes import Probe
from cbir_plugin.sketch.model import SketchModel
from cbir_plugin.storage.values import CODE_BYTES, PICTURES_PART, cell_key, model_key, stored_name

_PAGE = 2000
_THIN = 0.6
"""Probed cells that hold less than this share of the budget are widened."""
_WIDE = 0.75
"""Past this share of the documents, selecting cells costs more than it saves."""
_MOST_GROWTH = 8

_WORDS = range(CODE_BYTES // 8)
_HAMMING = " ".join(
    [
        "BytesRef stored = doc[params.field].value; byte[] b = stored.bytes; List q = params.codes;",
        f"int best = {CODE_BYTES * 8}; int end = stored.offset + stored.length - {CODE_BYTES};",
        f"for (int at = stored.offset; at <= end; at += {CODE_BYTES}) {{",
        *(
            f"long w{word} = "
            + " | ".join(f"(b[at + {word * 8 + i}] & 255L) << {i * 8}" for i in range(8))
            + ";"
            for word in _WORDS
        ),
        f"for (int i = 0; i < q.size(); i += {len(_WORDS)}) {{ int bits =",
        " + ".join(f"Long.bitCount(w{word} ^ (long) q.get(i + {word}))" for word in _WORDS) + ";",
        "if (bits < best) { best = bits; } } }",
        f"return {CODE_BYTES * 8 + 1} - best;",
    ]
)
"""Scores the least distance between any of a document's codes and any of the query's."""


class Candidate(NamedTuple):
    """A document with its ``blob`` value, if it has one, and its value of the field that collapses hits."""

    key: DocKey
    stored: str | None
    group: Any
    seq_no: int
    version: int

    @classmethod
    def of(cls, hit: Json, field: str, collapse: str | None) -> Candidate:
        values = hit.get("fields", {})
        stored = values.get(stored_name(field, PICTURES_PART), [None])[0]
        return cls(DocKey.of(hit), stored, values.get(collapse, [None])[0], hit["_seq_no"], hit["_version"])


def candidate_body(query: Json, size: int, fields: Iterable[str], collapse: str | None) -> Json:
    """A search that returns what ``Candidate.of`` reads for each of the enabled ``fields``."""
    values = [stored_name(field, PICTURES_PART) for field in fields] + ([collapse] if collapse else [])
    wanted = {"_source": False, "docvalue_fields": values, "seq_no_primary_term": True, "version": True}
    return {"size": size, "query": query, **wanted}


@dataclass(frozen=True)
class EligibleDocuments:
    """The described documents of one field that satisfy ``filters``, less those that ``left_out`` match."""

    target: Target
    field: str
    filters: Sequence[Json]
    left_out: Sequence[Json] = ()
    collapse: str | None = None

    def everything(self, limit: int) -> list[Candidate]:
        """All of them. Pages overlap on ``_seq_no``, which repeats only across shards, so none is skipped."""
        found: dict[DocKey, Candidate] = {}
        start = 0
        while True:
            rest = {"range": {"_seq_no": {"gte": start}}}
            body = self._body(self._query([self._has(PICTURES_PART), rest]), _PAGE)
            reply = self.target.search(body | {"sort": ["_seq_no"], "track_total_hits": limit + 1})["hits"]
            if reply["total"]["value"] > limit:
                raise LimitError(f"more than {limit} documents would be ranked exactly; add a filter")
            found |= self._read(reply)
            if len(reply["hits"]) < _PAGE:
                return list(found.values())
            start = max(start + 1, reply["hits"][-1]["sort"][0])

    def nearest(
        self, model: SketchModel, probes: Sequence[Probe], *, size: int, budget: int, groups: int
    ) -> list[Candidate]:
        """For each probe, this model's ``size`` documents with the closest codes, among about ``budget``.

        When hits are collapsed, the closest document of each of ``groups`` groups is among them too.
        """
        count = self.target.search(self.counting(model))["hits"]["total"]["value"]
        found: dict[DocKey, Candidate] = {}
        waiting = [(probe, budget / count) for probe in probes] if count else []
        while waiting:
            bodies = [self._scan(model, probe, share, size) for probe, share in waiting]
            thin = []
            for (probe, share), reply in zip(waiting, self.target.search_many(bodies), strict=True):
                scanned = reply["hits"]["total"]["value"]
                if share < _WIDE and scanned < max(_THIN * budget, size):
                    thin.append((probe, share * min(_MOST_GROWTH, max(2, budget / max(scanned, 1)))))
                else:
                    found |= self._read(reply["hits"])
            waiting = thin
        if self.collapse and count > size and len({entry.group for entry in found.values()}) < groups:
            found |= self._group_leaders(model, probes, budget / count, groups)
        return list(found.values())

    def _group_leaders(
        self, model: SketchModel, probes: Sequence[Probe], share: float, groups: int
    ) -> dict[DocKey, Candidate]:
        collapse = {"collapse": {"field": self.collapse}}
        bodies = [self._scan(model, probe, share, groups) | collapse for probe in probes]
        replies = [reply["hits"] for reply in self.target.search_many(bodies)]
        if share < _WIDE and any(len(reply["hits"]) < groups for reply in replies):
            return self._group_leaders(model, probes, 1, groups)
        return {key: entry for reply in replies for key, entry in self._read(reply).items()}

    def counting(self, model: SketchModel) -> Json:
        """The first search that ``nearest`` makes."""
        # Without left_out, one filter gives one request, which the engine's request cache can answer.
        query = {"bool": {"filter": [*self.filters, self._encoded_by(model)]}}
        return {"size": 0, "track_total_hits": True, "query": query}

    def _scan(self, model: SketchModel, probe: Probe, share: float, size: int) -> Json:
        chosen = self._encoded_by(model)
        if share < _WIDE:
            cells = (cell_key(model.id, 0) + probe.leading(model, share)).tolist()
            chosen = {"terms": {stored_name(self.field, "cell"): cells}}
        codes = np.ascontiguousarray(probe.codes).view("<i8").ravel().tolist()
        script = {"source": _HAMMING, "params": {"field": stored_name(self.field, "code"), "codes": codes}}
        scored = {
            "query": self._query([chosen, self._has("code")]),
            "functions": [{"script_score": {"script": script}}],
            "boost_mode": "replace",
        }
        # Replicas number their documents differently, but agree on _seq_no, so they cut a tie alike.
        order = {"sort": ["_score", "_seq_no"], "track_total_hits": True}
        return self._body({"function_score": scored}, size) | order

    def has_other_models(self, models: Sequence[SketchModel]) -> bool:
        """Whether any document was encoded by none of these models."""
        others = {"bool": {"must_not": [self._encoded_by(model) for model in models]}}
        body = {"size": 0, "terminate_after": 1, "query": self._query([self._has("model"), others])}
        return self.target.search(body)["hits"]["total"]["value"] > 0

    def _encoded_by(self, model: SketchModel) -> Json:
        return {"term": {stored_name(self.field, "model"): model_key(model.id)}}

    def _has(self, part: str) -> Json:
        return {"exists": {"field": stored_name(self.field, part)}}

    def _query(self, more: list[Json]) -> Json:
        return {"bool": {"filter": [*self.filters, *more], "must_not": list(self.left_out)}}

    def _body(self, query: Json, size: int) -> Json:
        return candidate_body(query, size, [self.field], self.collapse)

    def _read(self, hits: Json) -> dict[DocKey, Candidate]:
        found = (Candidate.of(hit, self.field, self.collapse) for hit in hits["hits"])
        return {candidate.key: candidate for candidate in found}

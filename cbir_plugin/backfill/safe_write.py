"""Adding our values to documents that others write, and changing nothing else.

Every write names the sequence number that was read, so it fails if the document has changed or gone.
"""

import json
import uuid
from collections.abc import Sequence
from typing import Any, NamedTuple

from cbir_plugin.backfill.pipelines import CARRIER, KEEP_VERSION, UPDATE_SCRIPT, keep_version_pipeline
from cbir_plugin.backfill.repairs import with_repairs
from cbir_plugin.backfill.shard_scan import Document
from cbir_plugin.engine.catalog import CATALOG_INDEX, create_catalog
from cbir_plugin.engine.connection import engine_error, ndjson, path
from cbir_plugin.engine.indices import Index, check_same
from cbir_plugin.engine.retry import PatientEngine
from cbir_plugin.errors import EngineError, IndexStateError
from cbir_plugin.json_text import Json, ObjectText, blank_comments, compact, to_bytes
from cbir_plugin.storage.values import ROOT, is_stored_key

_PIPELINE_KEYS = {
    *(CARRIER, "_index", "_type", "_id", "_routing"),
    *("_version", "_version_type", "_if_seq_no", "_if_primary_term"),
}
_RAISES_VERSIONS = (
    "it raises each document's version by one, so a writer with external versions may get a 409"
)
_OFFER_BYTES = f"--write-mode keep-bytes needs no script, but {_RAISES_VERSIONS}"
_OFFER_UPDATE = f"--write-mode update runs no pipeline, but {_RAISES_VERSIONS}"
_SCRATCH = '{"price":19.90,"sizes":{"s":1,"m":2,"l":3}}'


class Change(NamedTuple):
    """A document and what its ``_cbir`` should be; empty removes it.

    It is refused if there is a ``users_key``: one with our name that holds the user's own data.
    """

    document: Document
    value: Json
    users_key: str | None = None


class Outcome(NamedTuple):
    """The sequence number of a write, or why it was refused. With neither, another writer came first."""

    seq_no: int | None = None
    refusal: str | None = None


class SafeWriter:
    """Writes to one index in one of the modes that docs/live-index.md compares."""

    def __init__(self, engine: PatientEngine, index: Index, mode: str) -> None:
        self._engine = engine
        self._index = index
        self._mode = mode
        self._prepared = False
        self._sees_all = False

    def check(self, sample: Sequence[Document]) -> None:
        """Raise IndexStateError unless writing is safe. It changes nothing."""
        self._index.check_writable()
        self.check_sight()
        self._check_final_pipeline([Change(document, {}) for document in sample])

    def prepare(self) -> None:
        """Do the checks once, and prove on a scratch document that this engine keeps versions."""
        if self._prepared:
            return
        self.check([])
        if self._mode == "keep-version":
            create_catalog(self._engine)
            if self._failed_proof():
                self._engine.call("PUT", path("_ingest", "pipeline", KEEP_VERSION), keep_version_pipeline())
                if fault := self._failed_proof():
                    raise IndexStateError(f"this engine cannot keep a version ({fault}); {_OFFER_BYTES}")
        self._prepared = True

    def write(self, changes: Sequence[Change], *, dry_run: bool = False) -> list[Outcome]:
        """Make the changes that are still safe. Raises IndexStateError, before writing, if none is."""
        if not changes:
            return []
        self._index = check_same(self._engine, self._index)
        self._check_final_pipeline(changes)
        outcomes = [Outcome(-1)] * len(changes)
        actions = {}
        for at, change in enumerate(changes):
            if not change.document.text:
                outcomes[at] = Outcome(refusal="its source is not UTF-8 JSON; write it again as that")
                continue
            if change.users_key:
                outcomes[at] = Outcome(
                    refusal=f"its own {change.users_key} is where our values go; rename it"
                )
                continue
            try:
                actions[at] = self._action(change)
            except IndexStateError as error:
                outcomes[at] = Outcome(refusal=f"{error}; {_OFFER_BYTES}")
        if not dry_run:
            for at, result in zip(actions, self._send(list(actions.values())), strict=True):
                outcomes[at] = self._outcome(changes[at].document, result)
        return outcomes

    def _send(self, actions: list[bytes]) -> list[Json]:
        self.prepare()
        results = self._engine.bulk(self._index.name, actions, self._params())
        lost = [at for at, result in enumerate(results) if f"[{KEEP_VERSION}] does not" in str(result)]
        if lost:  # Disabling the only other index has removed the pipeline.
            self._prepared = False
            self.prepare()
            again = self._engine.bulk(self._index.name, [actions[at] for at in lost], self._params())
            for at, result in zip(lost, again, strict=True):
                results[at] = result
        return results

    def _params(self) -> dict[str, str]:
        # Naming a pipeline also stops the index's default one from running a second time.
        return {"pipeline": KEEP_VERSION if self._mode == "keep-version" else "_none"}

    def _action(self, change: Change) -> bytes:
        document, ours = change.document, {ROOT: change.value} if change.value else {}
        target = {"_id": document.id}
        target |= {"routing": document.routing} if document.routing else {}
        guarded = {**target, "if_seq_no": document.seq_no, "if_primary_term": document.primary_term}
        if self._mode == "keep-bytes":
            return ndjson([{"index": guarded}]) + to_bytes(_one_line(change)) + b"\n"
        source, repairs = with_repairs(document.text, self._index)
        if self._mode == "update":
            remove = [key for key in document.source if is_stored_key(key)]
            params = {"repairs": repairs, "remove": remove, "value": change.value or None}
            return ndjson([{"update": guarded}, {"script": {"source": UPDATE_SCRIPT, "params": params}}])
        if reserved := source.keys() & _PIPELINE_KEYS:
            raise IndexStateError(f"a pipeline would take its field {min(reserved)} for an instruction")
        keep = {"version": document.version, "repairs": repairs}
        return ndjson([{"index": guarded}, source | ours | {CARRIER: keep}])

    def _outcome(self, document: Document, result: Json) -> Outcome:
        if "error" not in result:
            if self._mode == "keep-version" and result["_version"] != document.version:
                raise IndexStateError(f"the engine changed the version of {document.id}; the run has stopped")
            return Outcome(result["_seq_no"])
        if result["status"] == 409 or result["error"].get("type") == "document_missing_exception":
            return Outcome()
        error = engine_error(result["status"], result)
        if result["status"] == 400 and result["error"].get("type") != "index_closed_exception":
            return Outcome(refusal=str(error))
        raise error

    def check_sight(self) -> None:
        """Raise IndexStateError for credentials that cannot see every document and field.

        Their writes would erase the hidden fields, and their checkpoints would pass the hidden documents.
        The security plugin refuses their updates, so an update that can never apply reveals them.
        """
        if self._sees_all:
            return
        missing = path(check_same(self._engine, self._index).name, "_update", f"cbir-{uuid.uuid4()}")
        never_matches = {"routing": "cbir", "if_seq_no": str(2**62), "if_primary_term": "1"}
        try:
            self._engine.call("POST", missing, {"doc": {}}, never_matches)
        except EngineError as error:
            if error.status not in (404, 409) and "cluster_block_exception" not in str(error):
                raise IndexStateError(
                    f"these credentials cannot update {self._index.name}. If document- or field-level "
                    f"security applies to them, a run would skip or erase what they cannot see ({error})"
                ) from None
        self._sees_all = True

    def _check_final_pipeline(self, changes: Sequence[Change]) -> None:
        name = self._index.final_pipeline
        changes = [change for change in changes if change.document.text]
        if not name or not changes or self._mode == "update":
            return
        texts = [_one_line(change) for change in changes]
        places = [
            {"_index": self._index.name, "_id": document.id}
            | ({"_routing": document.routing} if document.routing else {})
            for document, *_ in changes
        ]
        docs = ",".join(
            f'{compact(at)[:-1]},"_source":{text}}}' for at, text in zip(places, texts, strict=True)
        )
        simulate = path("_ingest", "pipeline", name, "_simulate")
        reply = self._engine.call_raw("POST", simulate, to_bytes(f'{{"docs":[{docs}]}}'))
        for place, text, result in zip(places, texts, _spelled(reply)["docs"], strict=True):
            before = place | _spelled(text)
            after = dict((result or {}).get("doc", {}))
            after |= after.pop("_source", {})
            after.pop("_ingest", None)
            if changed := sorted(key for key in before | after if before.get(key) != after.get(key)):
                raise IndexStateError(
                    f"the final pipeline {name} of {self._index.name} would change {', '.join(changed[:5])} "
                    f"in document {place['_id']}; {_OFFER_UPDATE}"
                )

    def _failed_proof(self) -> str | None:
        doc_id = f"scratch-{uuid.uuid4()}"
        scratch = path(CATALOG_INDEX, "_doc", doc_id)
        made = self._engine.call("PUT", scratch, {}, {"version": "7", "version_type": "external_gte"})
        try:
            document = Document(doc_id, None, made["_seq_no"], made["_primary_term"], 7, {}, _SCRATCH)
            action = self._action(Change(document, {}))
            first, second = self._engine.bulk(CATALOG_INDEX, [action, action], self._params())
            stored = self._engine.call_raw("GET", scratch)
            members = _SCRATCH[1:-1].split(",", 1)
            if b'"_version":7,' not in stored or not all(member.encode() in stored for member in members):
                return str(first.get("error", "a scratch document changed"))
            return None if second["status"] == 409 else "a write that came too late was accepted"
        finally:
            self._engine.bulk(CATALOG_INDEX, [ndjson([{"delete": {"_id": doc_id}}])])


def _one_line(change: Change) -> str:
    """The source's own text with our value in it. ``_bulk`` cannot carry line breaks."""
    text = ObjectText(change.document.text).edited(
        is_stored_key, {ROOT: change.value} if change.value else None
    )
    return blank_comments(text).replace("\n", " ") if "\n" in text or "/*" in text else text


def _spelled(text: str | bytes) -> Any:
    """Parsed JSON in which numbers are equal only if they are spelled alike."""
    return json.loads(text, parse_float=lambda number: ("number", number))

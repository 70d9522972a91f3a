"""What would stop ``enable`` from working on an index, and what its owner should know first."""

from collections.abc import Iterator
from difflib import get_close_matches

from cbir_plugin.engine.connection import path
from cbir_plugin.engine.indices import Index
from cbir_plugin.engine.metadata import NOTHING
from cbir_plugin.engine.retry import PatientEngine
from cbir_plugin.engine.scan import UNTOUCHED
from cbir_plugin.errors import EngineError, IndexStateError, UsageError
from cbir_plugin.json_text import Json
from cbir_plugin.storage.mapping import field_mapping, lineage, mapped, stored_fields
from cbir_plugin.storage.values import PARTS, ROOT, is_stored_key, stored_name

_FIELD_LIMIT = "index.mapping.total_fields.limit"
_DEFAULT_FIELD_LIMIT = 1000


def check_enableable(engine: PatientEngine, index: Index, field: str) -> None:
    """Raise IndexStateError if the index cannot take our mapping, or the cluster cannot run our searches."""
    index.check_writable()
    if index.mapping.get("enabled") is False:
        raise IndexStateError(f'{index.name} indexes no field, because its mapping has "enabled": false')
    root = mapped(index.mapping, ROOT)
    if root.get("type", "object") != "object" or root.get("enabled") is False:
        raise IndexStateError(f"{index.name} has a field of its own named {ROOT}, where our values would go")
    _check_field(engine, index, field)
    limit = int(index.settings.get(_FIELD_LIMIT, _DEFAULT_FIELD_LIMIT))
    names = {name for mapping in (index.mapping, field_mapping(field)) for name, _ in _entries(mapping)}
    if len(names) > limit:
        raise IndexStateError(
            f"{index.name} would have {len(names)} fields, and may have {limit}; raise {_FIELD_LIMIT}"
        )
    scripted = {"query": {"function_score": {"script_score": {"script": "1"}}}, "terminate_after": 1}
    try:
        engine.call("POST", path(index.name, "_search"), NOTHING | scripted, UNTOUCHED)
    except EngineError as error:
        if "cannot execute" not in str(error.body):
            raise
        raise IndexStateError(
            "this cluster does not run the inline script that compares codes: script.allowed_types must "
            "include inline, and script.allowed_contexts must include score"
        ) from None


def _check_field(engine: PatientEngine, index: Index, field: str) -> None:
    """Raise unless the field can hold references, and the place for our values is free."""
    if not all(field.split(".")) or set(field) & set("*,") or is_stored_key(field):
        raise UsageError(f"{field!r} is not the name of one field of a document")
    for part in PARTS:
        entry = mapped(index.mapping, stored_name(field, part))
        if entry and not (entry.get("type") == "long" or entry.get("doc_values")):
            raise IndexStateError(
                f"{index.name} maps {stored_name(field, part)} as {entry.get('type')}, because documents "
                "were copied in before it was enabled; make the index again, and enable it while empty"
            )
    entry, parents = mapped(index.mapping, field), lineage(index.mapping, field)
    if children := entry.get("properties"):
        names = ", ".join(f"{field}.{child}" for child in children)
        raise IndexStateError(f"{field} is an object in {index.name}; name one of {names}")
    if entry.get("type") == "alias":
        raise IndexStateError(f"{field} is an alias in {index.name}; name {entry['path']}")
    unmapped_is_usual = parents[-1].get("type") == "flat_object" or any(
        parent.get("enabled") is False or str(parent.get("dynamic")).lower().startswith("false")
        for parent in parents
    )
    if entry or unmapped_is_usual or field in stored_fields(index.mapping):
        return
    if any(shard.newest >= 0 for shard in index.shards(engine)):
        near = get_close_matches(field, _leaves(index.mapping), cutoff=0.4)
        hint = f"did you mean {' or '.join(near)}?" if near else "name the field that holds the pictures"
        raise IndexStateError(f"{index.name} has no field {field}; {hint}")


def _leaves(entry: Json, prefix: str = "") -> list[str]:
    return [
        leaf
        for name, child in entry.get("properties", {}).items()
        if not is_stored_key(prefix + name)
        for leaf in _leaves(child, f"{prefix}{name}.") or [prefix + name]
    ]


def cautions(index: Index) -> Iterator[str]:
    """What a backfill, or our values, will do that the index's owner may not expect."""
    entries = dict(_entries(index.mapping))
    embedded = [
        name
        for name, entry in entries.items()
        if entry.get("type") == "semantic" and not entry.get("skip_existing_embedding")
    ]
    if embedded:
        yield (
            f"{index.name}: each write makes the semantic field {', '.join(embedded)} call its model again, "
            "which may cost money; set skip_existing_embedding on it first"
        )
    derives = index.settings.get("index.knn.derived_source.enabled", index.settings.get("index.knn"))
    if derives == "true" and any(entry.get("type") == "knn_vector" for entry in entries.values()):
        yield (
            f"{index.name}: with k-NN's derived source, the engine rebuilds _source for each read, so a "
            "backfill stores numbers as it respells them, such as 19.9 for 19.90"
        )
    yield (
        f"{index.name}: a _reindex or other copying job that bypasses the proxy will now copy {ROOT} too; "
        f"exclude {ROOT} from its _source, unless its destination is enabled"
    )


def _entries(mapping: Json, prefix: str = "") -> Iterator[tuple[str, Json]]:
    """Every object, field and multi-field, as the engine counts them towards its limit."""
    for name, entry in (mapping.get("properties", {}) | mapping.get("fields", {})).items():
        steps = f"{prefix}{name}".split(".")
        yield from ((".".join(steps[:end]), {}) for end in range(prefix.count(".") + 1, len(steps)))
        yield f"{prefix}{name}", entry
        yield from _entries(entry, f"{prefix}{name}.")

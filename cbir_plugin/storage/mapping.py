"""The mapping that we add to an index."""

import json

from cbir_plugin.json_text import Json, compact
from cbir_plugin.storage.configuration import STOP_SIGN, Configuration, content_id
from cbir_plugin.storage.values import PARTS, ROOT

REMOVING_META = "cbir_removing"
_VERSION_1_META = "cbir_settings"
_LATER_META = "cbir_configuration"

_BINARY_PARTS = ("blob", "code")
# A field's meta holds five values of 50 characters, so the spare copy is spread over several fields.
_SPARE_SLOTS = [(part, f"spare{n}") for part in PARTS if part != "blob" for n in range(5)]
_META_LENGTH = 50


def field_mapping(field: str, configuration: Configuration | None = None, *, removing: bool = False) -> Json:
    """The body of ``PUT _mapping`` for one field. It is live while its mapping names a configuration."""
    parts: Json = {
        part: {"type": "binary", "doc_values": True} if part in _BINARY_PARTS else {"type": "long"}
        for part in PARTS
    }
    if removing:
        parts["blob"]["meta"] = {REMOVING_META: "true"}
    if configuration:
        later = {_VERSION_1_META: content_id(STOP_SIGN), _LATER_META: configuration.id}
        parts["blob"]["meta"] = {_VERSION_1_META: configuration.id} if configuration.version == 1 else later
        spare = compact(
            [configuration.base, configuration.descriptors, *filter(None, [configuration.additions])]
        )
        pieces = [spare[at : at + _META_LENGTH] for at in range(0, len(spare), _META_LENGTH)]
        for (part, key), piece in zip(_SPARE_SLOTS, pieces, strict=False):
            parts[part].setdefault("meta", {})[key] = piece
    return {"properties": {ROOT: {"dynamic": False, "properties": {field: {"properties": parts}}}}}


def configuration_id_in(meta: Json) -> str | None:
    """The live configuration, given the ``meta`` of a field's pictures."""
    return meta.get(_LATER_META) or meta.get(_VERSION_1_META)


def spare_configuration(mapping: Json, field: str) -> Configuration | None:
    """The base and descriptors as the mapping itself keeps them, for when the catalogue has been lost."""
    parts = mapped(mapping, f"{ROOT}.{field}").get("properties", {})
    spare = "".join(parts.get(part, {}).get("meta", {}).get(key, "") for part, key in _SPARE_SLOTS)
    try:
        base, descriptors, *later = json.loads(spare)
    except ValueError:
        return None
    return Configuration(base, tuple(descriptors), (), additions=later[0] if later else {})


def lineage(mapping: Json, name: str) -> list[Json]:
    """The index's mapping, then that of each object down to a dotted name, as far as they are mapped."""
    found = [mapping]
    for step in name.split("."):
        if step not in found[-1].get("properties", {}):
            break
        found.append(found[-1]["properties"][step])
    return found


def mapped(mapping: Json, name: str) -> Json:
    """The mapping of a dotted name; empty if it has none."""
    found = lineage(mapping, name)
    return found[-1] if len(found) == name.count(".") + 2 else {}


def is_our_mapping(blob: Json) -> bool:
    """Whether this mapping of a ``blob`` is ours, and not one that the engine guessed for copied values."""
    return blob.get("type") == "binary" and bool(blob.get("doc_values"))


def stored_fields(mapping: Json) -> dict[str, Json]:
    """Each field that has our mapping, live or not, with the meta of its blob."""

    def under(entry: Json, name: str) -> dict[str, Json]:
        children = entry.get("properties", {})
        found = {name: children["blob"].get("meta", {})} if "type" in children.get("blob", {}) else {}
        for step, child in children.items():
            found |= under(child, f"{name}.{step}" if name else step)
        return found

    return under(mapped(mapping, ROOT), "")

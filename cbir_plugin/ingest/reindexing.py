"""Keeping our values out of a ``_reindex`` whose destination has no place for them."""

from typing import Any

from cbir_plugin.engine.catalog import enabled_fields
from cbir_plugin.engine.connection import Engine, path
from cbir_plugin.errors import EngineError
from cbir_plugin.json_text import Json, ObjectText, as_list, to_bytes, to_text
from cbir_plugin.storage.mapping import is_our_mapping, mapped
from cbir_plugin.storage.values import PICTURES_PART, ROOT, stored_name


def without_our_values(engine: Engine, body: bytes) -> bytes | None:
    """The body of a ``_reindex`` with our values excluded from its source, or None if it can go as it is."""
    try:
        request = ObjectText(to_text(body))
        source, destination = request.value["source"], request.value["dest"]["index"]
        names = ",".join(as_list(source["index"]))
        fields = set() if "remote" in source else {each.field for each in enabled_fields(engine, names)}
        rerouted = "_index" in str(request.value.get("script"))
        unwanted = {field for field in fields if rerouted or not _takes(engine, destination, field)}
        if not unwanted:
            return None
        whole = unwanted == fields and not _maps_users_key(engine, names, fields)
        wanted = _excluding(source.get("_source"), [ROOT] if whole else [f"{ROOT}.{f}" for f in unwanted])
    except ValueError, LookupError, TypeError, EngineError:
        return None  # The engine judges a request that we cannot read.

    def rewrite(key: str, text: str) -> str:
        return ObjectText(text).edited("_source".__eq__, {"_source": wanted}) if key == "source" else text

    return to_bytes(request.rewritten(rewrite))


def _takes(engine: Engine, destination: str, field: str) -> bool:
    """Whether the destination has our mapping for the field, or will get it from a template."""
    name = stored_name(field, PICTURES_PART)
    try:
        found = engine.call("GET", path(destination, "_mapping", "field", name)).values()
        entries = [each["mappings"].get(name, {}).get("mapping", {}).get("blob", {}) for each in found]
    except EngineError:
        try:
            template = engine.call("POST", path("_index_template", "_simulate_index", destination))
        except EngineError:
            return False
        entries = [mapped(template.get("template", {}).get("mappings", {}), name)]
    return bool(entries) and all(map(is_our_mapping, entries))


def _maps_users_key(engine: Engine, names: str, fields: set[str]) -> bool:
    found = engine.call("GET", path(names, "_mapping", "field", f"{ROOT},{ROOT}.*")).values()
    ours = tuple(f"{ROOT}.{field}." for field in fields)
    return any(not name.startswith(ours) for each in found for name in each["mappings"])


def _excluding(given: Any, names: list[str]) -> Json:
    """The job's own ``_source`` option, in any of its forms, with these names excluded too."""
    if given is False:
        raise ValueError("the engine refuses a job without sources")
    chosen = given if isinstance(given, dict) else {"includes": [] if given is True else as_list(given)}
    excluded = [name for key in ("excludes", "exclude") for name in as_list(chosen.get(key))]
    return {key: value for key, value in chosen.items() if key != "exclude"} | {"excludes": excluded + names}

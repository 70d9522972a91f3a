"""Which fields are enabled, with what configurations and models.

Both are immutable documents, named by their content, in one hidden index. A field's mapping names its
configuration, so the mapping alone says what is live, and a retrain or an alias swap outdates no cache.
"""

import threading
from collections.abc import Iterable
from typing import NamedTuple

from cachetools import LRUCache

from cbir_plugin.caches import SharedCache
from cbir_plugin.engine.connection import Engine, Params, path
from cbir_plugin.engine.metadata import read_metadata
from cbir_plugin.errors import (
    CorruptDataError,
    EngineError,
    NotEnabledError,
    NotFoundError,
    UsageError,
    ignoring,
)
from cbir_plugin.json_text import Json
from cbir_plugin.sketch.model import SketchModel
from cbir_plugin.storage.configuration import (
    STOP_SIGN,
    Configuration,
    configuration_name,
    content_id,
    model_name,
)
from cbir_plugin.storage.mapping import configuration_id_in
from cbir_plugin.storage.references import reference_digest
from cbir_plugin.storage.values import PICTURES_PART, ROOT, stored_name

CATALOG_INDEX = "cbir-models"

_CATALOG_DEFINITION = {
    "settings": {"hidden": True, "number_of_shards": 1, "auto_expand_replicas": "0-2"},
    "mappings": {"enabled": False},
}


class Enabled(NamedTuple):
    """An enabled field of a concrete index."""

    index_name: str
    field: str
    configuration_id: str


def enabled_fields(engine: Engine, target: str) -> list[Enabled]:
    """The enabled fields of the indices behind a name, alias or pattern, as they are now."""
    return sorted(found for fields in fields_by_index(engine, target).values() for found in fields)


def fields_by_index(engine: Engine, target: str, params: Params | None = None) -> dict[str, list[Enabled]]:
    """The same by index, with an empty list for each index that has none."""
    reply = read_metadata(engine, target, "_mapping", "field", stored_name("*", PICTURES_PART), params=params)
    return {
        index: [
            Enabled(index, name.removeprefix(f"{ROOT}.").rpartition(".")[0], configuration_id)
            for name, entry in found.get("mappings", {}).items()
            if (
                configuration_id := configuration_id_in(
                    entry["mapping"].get(PICTURES_PART, {}).get("meta", {})
                )
            )
        ]
        for index, found in reply.items()
    }


def choose_fields(
    enabled: Iterable[str], target: str, wanted: str | None, *, only_one: bool = False
) -> list[str]:
    """The field that is ``wanted``, or else all that are enabled. Raises NotEnabledError or UsageError."""
    names, target = sorted(set(enabled)), target or "_all"
    if not names:
        raise NotEnabledError(
            f"[{target}] has no enabled field; run `cbir enable {target} --field {wanted or 'FIELD'}`. "
            f"If it has one, field-level security hides {ROOT} from this role, which must allow {ROOT}.*"
        )
    if wanted is not None and wanted not in names:
        raise NotEnabledError(f"[{wanted[:100]}] is not enabled in [{target}]; these are: {', '.join(names)}")
    if wanted is None and only_one and len(names) > 1:
        raise UsageError(f"[{target}] has several enabled fields, so [field] is required: {', '.join(names)}")
    return [wanted] if wanted else names


class Catalog:
    """Reads configurations and models. Keep one for as long as its caches should last.

    A model is reached only through a configuration, and each caller must be able to read that for itself.
    Reading raises NotFoundError, CorruptDataError or LaterReleaseError.
    """

    def __init__(self) -> None:
        self._configurations = SharedCache[Configuration](LRUCache(4096))
        self._models = SharedCache[SketchModel](LRUCache(32))
        self._loading = threading.Lock()

    def configuration(self, engine: Engine, configuration_id: str) -> Configuration:
        key = engine.caller, configuration_id
        return self._configurations.get(key) or self._configurations.put(
            key,
            Configuration.from_json(_read(engine, configuration_name(configuration_id)), configuration_id),
        )

    def model(self, engine: Engine, model_id: str) -> SketchModel:
        if model := self._models.get(model_id):
            return model
        with self._loading:  # A burst of requests reads a model once, not once each.
            model = self._models.get(model_id) or SketchModel.from_json(_read(engine, model_name(model_id)))
            if model.id != model_id:
                raise CorruptDataError(f"the model {model_id} is damaged")
            return self._models.put(model_id, model)


def _read(engine: Engine, name: str) -> Json:
    with ignoring(404):
        return engine.call("GET", path(CATALOG_INDEX, "_doc", name))["_source"]
    raise NotFoundError(f"{name} is missing from the index {CATALOG_INDEX}; `cbir sync` mends that")


def save(engine: Engine, configuration: Configuration, model: SketchModel | None) -> None:
    """Save a configuration, after all that it names."""
    documents = {model_name(model.id): model.to_json()} if model else {}
    for each in [STOP_SIGN] * (configuration.version > 1) + [configuration.to_json()]:
        documents[configuration_name(content_id(each))] = each
    create_catalog(engine)
    for name, document in documents.items():
        engine.call("PUT", path(CATALOG_INDEX, "_doc", name), document)


def is_saved(engine: Engine, configuration: Configuration) -> bool:
    """Whether a configuration and its models are in the catalogue now."""
    request = path(CATALOG_INDEX, "_mget"), {"ids": configuration.documents}, {"_source": "false"}
    return all(each.get("found") for each in engine.call("POST", *request)["docs"])


def create_catalog(engine: Engine) -> None:
    """Make our index, unless it exists."""
    with ignoring(404):
        read_metadata(engine, CATALOG_INDEX, "_mapping")
        return
    try:
        engine.call("PUT", path(CATALOG_INDEX), _CATALOG_DEFINITION)
    except EngineError as error:
        if "resource_already_exists_exception" not in str(error):
            raise


def checked_name(index_name: str, field: str) -> str:
    """The document that says how far a field was checked. A searcher knows an index's name, not its UUID."""
    return f"checked-{reference_digest(f'{index_name} {field}'):x}"

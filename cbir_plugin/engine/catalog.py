"""Which fields are enabled, with what settings and models.

Settings and models are immutable documents, named by their content, in one hidden index. The ``meta``
of a field's ``blob`` mapping names its settings, so the mapping alone says what is live: a process
keeps no state that a retrain or an alias swap could outdate.
"""

import hashlib
import threading
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import NamedTuple

import orjson
from cachetools import LRUCache

from cbir_plugin.caches import SharedCache
from cbir_plugin.descriptors import DEFAULT_DESCRIPTORS, look_up
from cbir_plugin.engine.connection import Engine, Json, Params, path
from cbir_plugin.engine.metadata import read_metadata
from cbir_plugin.engine.stored import ROOT, stored_name
from cbir_plugin.errors import CorruptDataError, EngineError, NotFoundError
from cbir_plugin.sketch import SketchModel

CATALOG_INDEX = "cbir-models"
SETTINGS_META = "cbir_settings"

_VERSION = 1
_CATALOG_DEFINITION = {
    "settings": {"hidden": True, "number_of_shards": 1, "auto_expand_replicas": "0-2"},
    "mappings": {"enabled": False},
}


@dataclass(frozen=True)
class FieldSettings:
    """How one field is described.

    ``descriptors`` rank unless a query says otherwise. ``models`` are the ids of the live sketch
    models: the first encodes new pictures, and the others still have documents. ``upcoming`` replaces
    ``descriptors`` once the documents have them. ``donor`` names indices to borrow descriptors from.
    """

    base: str | None
    descriptors: tuple[str, ...]
    models: tuple[str, ...]
    upcoming: tuple[str, ...] = ()
    donor: str | None = None

    @cached_property
    def stored(self) -> tuple[str, ...]:
        """The descriptors that each picture's blob should hold."""
        wanted = look_up([*DEFAULT_DESCRIPTORS, *self.descriptors, *self.upcoming])
        return tuple(descriptor.name for descriptor in wanted)

    @property
    def documents(self) -> list[str]:
        """The ids, in the catalogue, of these settings and their models."""
        return [f"settings-{self.id}", *(f"model-{model_id}" for model_id in self.models)]

    def to_json(self) -> Json:
        return {"version": _VERSION, **asdict(self)}

    @property
    def id(self) -> str:
        return hashlib.sha256(orjson.dumps(self.to_json(), option=orjson.OPT_SORT_KEYS)).hexdigest()[:32]


class Enabled(NamedTuple):
    """An enabled field of a concrete index."""

    index_name: str
    field: str
    settings_id: str


def enabled_fields(engine: Engine, target: str, params: Params | None = None) -> list[Enabled]:
    """The enabled fields of the indices behind a name, alias or pattern, as they are now."""
    return sorted(found for fields in fields_by_index(engine, target, params).values() for found in fields)


def fields_by_index(engine: Engine, target: str, params: Params | None = None) -> dict[str, list[Enabled]]:
    """The same by index, with an empty list for each index that has none."""
    reply = read_metadata(engine, target, "_mapping", "field", stored_name("*", "blob"), params=params)
    return {
        index: [
            Enabled(index, name.removeprefix(f"{ROOT}.").removesuffix(".blob"), settings_id)
            for name, entry in found.get("mappings", {}).items()
            if (settings_id := entry["mapping"].get("blob", {}).get("meta", {}).get(SETTINGS_META))
        ]
        for index, found in reply.items()
    }


class Catalog:
    """Reads and saves settings and models. Keep one for as long as its caches should last.

    A model is reached only through settings, and each caller must be able to read those for itself.
    """

    def __init__(self) -> None:
        self._settings = SharedCache[FieldSettings](LRUCache(4096))
        self._models = SharedCache[SketchModel](LRUCache(32))
        self._loading = threading.Lock()

    def settings(self, engine: Engine, settings_id: str) -> FieldSettings:
        """Raises NotFoundError or CorruptDataError."""
        key = engine.caller, settings_id
        return self._settings.get(key) or self._settings.put(key, _read_settings(engine, settings_id))

    def model(self, engine: Engine, model_id: str) -> SketchModel:
        """Raises NotFoundError or CorruptDataError."""
        if model := self._models.get(model_id):
            return model
        with self._loading:  # A burst of requests reads a model once, not once each.
            return self._models.get(model_id) or self._models.put(model_id, _read_model(engine, model_id))

    def holds(self, engine: Engine, settings: FieldSettings) -> bool:
        """Whether these settings and their models are saved now, whatever is cached."""
        reply = engine.call(
            "POST", path(CATALOG_INDEX, "_mget"), {"ids": settings.documents}, {"_source": "false"}
        )
        return all(each.get("found") for each in reply["docs"])

    def save_settings(self, engine: Engine, settings: FieldSettings) -> None:
        _save(engine, f"settings-{settings.id}", settings.to_json())

    def save_model(self, engine: Engine, model: SketchModel) -> None:
        _save(engine, f"model-{model.id}", model.to_json())


def _read_settings(engine: Engine, settings_id: str) -> FieldSettings:
    stored = _read(engine, f"settings-{settings_id}")
    try:
        descriptors, models, upcoming = (tuple(stored[key]) for key in ("descriptors", "models", "upcoming"))
        settings = FieldSettings(stored["base"], descriptors, models, upcoming, stored["donor"])
    except KeyError, TypeError:
        settings = None
    if settings is None or settings.id != settings_id:
        raise CorruptDataError(f"the settings {settings_id} are damaged, or were written by a later release")
    return settings


def _read_model(engine: Engine, model_id: str) -> SketchModel:
    model = SketchModel.from_json(_read(engine, f"model-{model_id}"))
    if model.id != model_id:
        raise CorruptDataError(f"the model {model_id} is damaged")
    return model


def _read(engine: Engine, name: str) -> Json:
    try:
        return engine.call("GET", path(CATALOG_INDEX, "_doc", name))["_source"]
    except EngineError as error:
        if error.status != 404:
            raise
    raise NotFoundError(f"{name} is missing from the index {CATALOG_INDEX}; `cbir sync` mends that")


def create_catalog(engine: Engine) -> None:
    """Make our index, unless it exists."""
    try:
        read_metadata(engine, CATALOG_INDEX, "_mapping")
    except EngineError as error:
        if error.status != 404:
            raise
        try:
            engine.call("PUT", path(CATALOG_INDEX), _CATALOG_DEFINITION)
        except EngineError as error:
            if "resource_already_exists_exception" not in str(error):
                raise


def _save(engine: Engine, name: str, document: Json) -> None:
    create_catalog(engine)
    engine.call("PUT", path(CATALOG_INDEX, "_doc", name), document)

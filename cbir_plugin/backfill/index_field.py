"""One enabled field of one index: its configuration and models, and how they change."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from cbir_plugin.backfill.ledger import Ledger
from cbir_plugin.descriptors.table import DEFAULT_DESCRIPTORS, DESCRIPTORS
from cbir_plugin.engine.catalog import Catalog, choose_fields, enabled_fields, is_saved, save
from cbir_plugin.engine.connection import path
from cbir_plugin.engine.indices import Index, Shard, check_same, read_indices
from cbir_plugin.engine.retry import PatientEngine
from cbir_plugin.engine.scan import count
from cbir_plugin.errors import CorruptDataError, IndexStateError, NotFoundError
from cbir_plugin.json_text import Json
from cbir_plugin.sketch.model import SketchModel
from cbir_plugin.storage.configuration import Configuration
from cbir_plugin.storage.mapping import (
    configuration_id_in,
    field_mapping,
    mapped,
    spare_configuration,
    stored_fields,
)
from cbir_plugin.storage.values import CODE_BYTES, ROOT, stored_name

_NUMBER_BYTES = 160


class IndexField:
    """``configuration`` is the one last read or published, without any model that cannot be read.

    ``model`` encodes new pictures. ``faults`` says what is missing from the catalogue; while there is
    any, the configuration is a stand-in.
    """

    def __init__(self, engine: PatientEngine, index: Index, field: str) -> None:
        self.engine = engine
        self.index = index
        self.field = field
        self.ledger = Ledger(engine, index, field)
        self.catalog = Catalog()
        self._load(configuration_id_in(stored_fields(index.mapping).get(field, {})))

    def __str__(self) -> str:
        return f"{self.field} of {self.index.name}"

    def _load(self, configuration_id: str | None) -> None:
        self.configuration_id = configuration_id
        self.configuration = Configuration(None, DEFAULT_DESCRIPTORS, ())
        self.faults: list[str] = []
        self.model = SketchModel.builtin()
        if configuration_id is None:
            return
        try:
            self.configuration = self.catalog.configuration(self.engine, configuration_id)
        except (NotFoundError, CorruptDataError) as error:
            self.faults.append(str(error))
            self.configuration = spare_configuration(self.index.mapping, self.field) or self.configuration
        readable = []
        for model_id in self.configuration.models:
            try:
                readable.append(self.catalog.model(self.engine, model_id))
            except (NotFoundError, CorruptDataError) as error:
                self.faults.append(str(error))
        self.configuration = replace(self.configuration, models=tuple(model.id for model in readable))
        self.model = readable[0] if readable else self.model

    def has_changed(self) -> bool:
        """Whether another run has published another configuration, which is then loaded."""
        self.index = check_same(self.engine, self.index)
        live = enabled_fields(self.engine, self.index.name)
        configuration_id = next((each.configuration_id for each in live if each.field == self.field), None)
        if configuration_id == self.configuration_id:
            return False
        if configuration_id is None or self.configuration_id is None:
            raise IndexStateError(f"another run has {'en' if configuration_id else 'dis'}abled {self}")
        self._load(configuration_id)
        return True

    def publish(self, configuration: Configuration, new_model: SketchModel | None = None) -> None:
        """Make a configuration live. All that it names is saved before the mapping names it."""
        self.ledger.note_saved(configuration.documents)
        save(self.engine, configuration, new_model)
        self.put_mapping(configuration)
        # `disable` may have run meanwhile on an index that shared it.
        if not is_saved(self.engine, configuration):
            save(self.engine, configuration, new_model)
        self.assume(configuration, new_model)

    def put_mapping(self, configuration: Configuration | None, *, removing: bool = False) -> None:
        body = field_mapping(self.field, configuration, removing=removing)
        if mapped(self.index.mapping, ROOT):  # The object may be the user's, so its setting stays.
            del body["properties"][ROOT]["dynamic"]
        self.engine.call("PUT", path(check_same(self.engine, self.index).name, "_mapping"), body)

    def assume(self, configuration: Configuration, new_model: SketchModel | None = None) -> None:
        """Act as if this configuration were live."""
        self.configuration_id, self.configuration, self.faults = configuration.id, configuration, []
        self.model = new_model or self.model

    def goal(self, shards: Sequence[Shard]) -> str:
        """What the documents behind a checkpoint have. A restored shard has a new history, and so none."""
        parts = [
            *self.configuration.models[:1],
            *self.configuration.stored,
            *(shard.history for shard in shards),
        ]
        return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:32]

    def checkpoint(self, name: str, shards: Sequence[Shard]) -> list[int]:
        """For each shard, the sequence number up to which the pass of this name has nothing to do."""
        saved = None if self.faults else self.ledger.checkpoint(name, self.goal(shards))
        if saved is None or any(done > shard.newest for done, shard in zip(saved, shards, strict=True)):
            return [-1] * len(shards)
        return saved

    def has(self, part: str) -> Json:
        """A query for the documents on which this part is stored."""
        return {"exists": {"field": stored_name(self.field, part)}}

    def count(self, query: Json) -> int:
        return count(self.engine, self.index.name, query)

    @property
    def picture_bytes(self) -> int:
        """About how much disk one picture takes on one replica: doc values, and base64 in the source."""
        return _picture_bytes(self.configuration.stored)


@cache
def _picture_bytes(descriptors: tuple[str, ...]) -> int:
    return (sum(DESCRIPTORS[name].size + 3 for name in descriptors) + CODE_BYTES) * 7 // 3 + _NUMBER_BYTES


def index_fields(engine: PatientEngine, target: str, field: str | None) -> list[IndexField]:
    """The enabled fields behind a name, or the one asked for. Raises IndexStateError if there is none."""
    enabled = [
        (index, name)
        for index in read_indices(engine, target)
        for name, meta in stored_fields(index.mapping).items()
        if configuration_id_in(meta)
    ]
    chosen = choose_fields((name for _, name in enabled), target, field)
    return [IndexField(engine, index, name) for index, name in enabled if name in chosen]

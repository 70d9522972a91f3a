"""One enabled field of one index: its settings and models, and how they change."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache

from cbir_plugin.descriptors import DEFAULT_DESCRIPTORS, DESCRIPTORS, look_up
from cbir_plugin.engine.catalog import SETTINGS_META, Catalog, FieldSettings, enabled_fields
from cbir_plugin.engine.connection import Json, path
from cbir_plugin.engine.indices import Index, Shard, check_same, read_indices
from cbir_plugin.engine.ledger import Ledger
from cbir_plugin.engine.mapping import field_mapping, mapped, spare_settings, stored_fields
from cbir_plugin.engine.retry import PatientEngine
from cbir_plugin.engine.scan import count
from cbir_plugin.engine.stored import ROOT, stored_name
from cbir_plugin.errors import CorruptDataError, IndexStateError, NotFoundError, UsageError
from cbir_plugin.sketch import CODE_BYTES, SketchModel

_NUMBER_BYTES = 160


class LiveField:
    """``settings`` are those last read or published, without any model that cannot be read.

    ``model`` encodes new pictures. ``faults`` says what is missing from the catalogue; while there is
    any, ``settings`` are a stand-in.
    """

    def __init__(self, engine: PatientEngine, index: Index, field: str) -> None:
        self.engine = engine
        self.index = index
        self.field = field
        self.ledger = Ledger(engine, index, field)
        self.catalog = Catalog()
        self._load(stored_fields(index.mapping).get(field, {}).get(SETTINGS_META))

    def __str__(self) -> str:
        return f"{self.field} of {self.index.name}"

    def _load(self, settings_id: str | None) -> None:
        self.settings_id = settings_id
        self.settings = FieldSettings(None, DEFAULT_DESCRIPTORS, ())
        self.faults: list[str] = []
        self.model = SketchModel.builtin()
        if settings_id is None:
            return
        try:
            self.settings = self.catalog.settings(self.engine, settings_id)
        except (NotFoundError, CorruptDataError) as error:
            self.faults.append(str(error))
            self.settings = spare_settings(self.index.mapping, self.field) or self.settings
        readable = []
        for model_id in self.settings.models:
            try:
                readable.append(self.catalog.model(self.engine, model_id))
            except (NotFoundError, CorruptDataError) as error:
                self.faults.append(str(error))
        self.settings = replace(self.settings, models=tuple(model.id for model in readable))
        self.model = readable[0] if readable else self.model

    def has_changed(self) -> bool:
        """Whether another run has published other settings, which are then loaded."""
        self.index = check_same(self.engine, self.index)
        live = enabled_fields(self.engine, self.index.name)
        settings_id = next((each.settings_id for each in live if each.field == self.field), None)
        if settings_id == self.settings_id:
            return False
        if settings_id is None or self.settings_id is None:
            raise IndexStateError(f"another run has {'en' if settings_id else 'dis'}abled {self}")
        self._load(settings_id)
        return True

    def publish(self, settings: FieldSettings, new_model: SketchModel | None = None) -> None:
        """Make these settings live. All that they name is saved before the mapping names them."""
        self.ledger.note_saved(settings.documents)
        self._save(settings, new_model)
        self.put_mapping(settings)
        # `disable` on an index that shared them may have run between.
        if not self.catalog.holds(self.engine, settings):
            self._save(settings, new_model)
        self.assume(settings, new_model)

    def put_mapping(self, settings: FieldSettings | None, *, removing: bool = False) -> None:
        body = field_mapping(self.field, settings, removing=removing)
        if mapped(self.index.mapping, ROOT):  # The object may be the user's, so its setting stays.
            del body["properties"][ROOT]["dynamic"]
        self.engine.call("PUT", path(check_same(self.engine, self.index).name, "_mapping"), body)

    def _save(self, settings: FieldSettings, new_model: SketchModel | None) -> None:
        if new_model:
            self.catalog.save_model(self.engine, new_model)
        self.catalog.save_settings(self.engine, settings)

    def assume(self, settings: FieldSettings, new_model: SketchModel | None = None) -> None:
        """Act as if these settings were live."""
        self.settings_id, self.settings, self.faults = settings.id, settings, []
        self.model = new_model or self.model

    def goal(self, shards: Sequence[Shard]) -> str:
        """What a checkpoint vouches for. A restored shard has a new history, and so none."""
        vouched = [*self.settings.models[:1], *self.settings.stored, *(shard.history for shard in shards)]
        return hashlib.sha256(" ".join(vouched).encode()).hexdigest()[:32]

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
        """About how much disk one picture takes on one copy: doc values, and base64 in the source."""
        return _picture_bytes(self.settings.stored)


@cache
def _picture_bytes(descriptors: tuple[str, ...]) -> int:
    return (sum(DESCRIPTORS[name].size + 3 for name in descriptors) + CODE_BYTES) * 7 // 3 + _NUMBER_BYTES


def live_fields(engine: PatientEngine, target: str, field: str | None) -> list[LiveField]:
    """The enabled fields behind a name, or the one asked for. Raises IndexStateError if there is none."""
    found = [
        LiveField(engine, index, name)
        for index in read_indices(engine, target)
        for name, meta in stored_fields(index.mapping).items()
        if SETTINGS_META in meta and field in (None, name)
    ]
    if not found:
        raise IndexStateError(
            f"{target} has no enabled field{f' {field}' if field else ''}; "
            f"run `cbir enable {target} --field {field or 'FIELD'}`"
        )
    return found


def chosen_descriptors(names: Iterable[str]) -> tuple[str, ...]:
    """Descriptors' names, checked and in the table's order. ``default`` stands for the defaults."""
    spelled = [each for name in names for each in (DEFAULT_DESCRIPTORS if name == "default" else [name])]
    if not spelled:
        raise UsageError(f"no descriptor was named; choose from default, {', '.join(DESCRIPTORS)}")
    return tuple(descriptor.name for descriptor in look_up(spelled))

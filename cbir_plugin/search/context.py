"""What searches share in a process, and what the clauses of one search share."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from cachetools import LRUCache

from cbir_plugin.caches import SharedCache
from cbir_plugin.descriptors import neural
from cbir_plugin.descriptors.table import DEFAULT_DESCRIPTORS
from cbir_plugin.engine.catalog import Catalog, choose_fields, enabled_fields
from cbir_plugin.engine.connection import Engine
from cbir_plugin.engine.target import Target
from cbir_plugin.errors import CorruptDataError, LimitError, NotFoundError
from cbir_plugin.neural.families import FAMILIES
from cbir_plugin.search.freshness import Checkpoints
from cbir_plugin.search.scope import Scope
from cbir_plugin.settings import Settings
from cbir_plugin.sketch.model import SketchModel
from cbir_plugin.sources.reader import Reader
from cbir_plugin.storage.configuration import Configuration
from cbir_plugin.storage.encoder import Checkpoint

_CACHED_INDICES = 100_000


@dataclass(frozen=True)
class Resources:
    """The caches and picture readers of one process. None of them holds a caller's credentials."""

    settings: Settings
    catalog: Catalog = field(default_factory=Catalog)
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    scopes: SharedCache[Scope] = field(
        default_factory=lambda: SharedCache(LRUCache(_CACHED_INDICES, lambda scope: 1 + len(scope.indices)))
    )

    @cached_property
    def ranking_slots(self) -> threading.Semaphore:
        """Bounds the memory that candidates take."""
        return threading.Semaphore(self.settings.threads)

    @cached_property
    def reader(self) -> Reader:
        """Reads documents' references."""
        return Reader(self.settings.allow, self.settings)

    @cached_property
    def query_reader(self) -> Reader:
        """Reads addresses sent in searches."""
        return Reader(self.settings.allow_query, self.settings)


@dataclass(frozen=True)
class SearchedField:
    """One enabled field across the indices of a target."""

    name: str
    indices: dict[str, Configuration | None]
    models: list[SketchModel]
    damage: str | None
    """What is wrong, when settings or a model cannot be read."""

    @cached_property
    def descriptors(self) -> list[str]:
        """Those that rank in every index. Two encoders' vectors are never compared, so then neither ranks."""
        configurations = [each for each in self.indices.values() if each]
        names = (
            set.intersection(*(set(each.descriptors) for each in configurations)) if configurations else set()
        )
        if len({each.encoder and each.encoder.digest for each in configurations}) > 1:
            names.discard(neural.NAME)
        return sorted(names) or list(DEFAULT_DESCRIPTORS)

    @property
    def encoder(self) -> Checkpoint | None:
        encoders = (each.encoder for each in self.indices.values() if each)
        return next(encoders) if neural.NAME in self.descriptors else None


@dataclass
class Context:
    """One search in progress."""

    resources: Resources
    target: Target
    scope: Scope
    deadline: float
    checks_every_candidate: bool = False
    _examples: int = 0

    @property
    def settings(self) -> Settings:
        return self.resources.settings

    @property
    def spare_examples(self) -> int:
        return self.settings.max_examples - self._examples

    def count_examples(self, count: int) -> None:
        self._examples += count
        if self._examples > self.settings.max_examples:
            raise LimitError(f"the search has more than {self.settings.max_examples} examples (max_examples)")

    def check_k(self, name: str, value: int) -> int:
        if value > self.settings.max_k:
            raise LimitError(f"[{name}] is {value}, and may be at most {self.settings.max_k} (max_k)")
        return value

    def check_access(self) -> None:
        """Let the engine refuse a caller who may not search, before any picture is fetched or decoded."""
        _ = self.target.shards

    @contextmanager
    def ranking(self) -> Iterator[None]:
        """Wait for one of the process's slots for ranking, and hold it until the block ends."""
        while not self.resources.ranking_slots.acquire(timeout=self.target.engine.seconds_left()):
            pass
        try:
            yield
        finally:
            self.resources.ranking_slots.release()

    def field(self, name: str | None) -> SearchedField:
        """The field that a clause names, or the only one enabled."""
        enabled = (entry.field for entry in self.scope.enabled)
        (name,) = choose_fields(enabled, self.target.name, name, only_one=True)
        catalog, engine = self.resources.catalog, self.target.engine
        indices: dict[str, Configuration | None] = {}
        models: dict[str, SketchModel] = {}
        damage = None
        for entry in self.scope.enabled:
            if entry.field != name:
                continue
            indices[entry.index_name] = None
            try:
                stored = indices[entry.index_name] = catalog.configuration(engine, entry.configuration_id)
                models |= {model_id: catalog.model(engine, model_id) for model_id in stored.models}
            except (NotFoundError, CorruptDataError) as error:
                damage = (
                    f"[{entry.index_name}] cannot be searched by picture until `cbir sync` is run: {error}"
                )
        return SearchedField(name, indices, list(models.values()), damage)


def reads_words(engine: Engine, name: str, field: str | None) -> bool:
    """Whether words can be an example in a search of these indices."""
    catalog, enabled = (
        Catalog(),
        [each for each in enabled_fields(engine, name) if field in (None, each.field)],
    )
    indices = {each.index_name: catalog.configuration(engine, each.configuration_id) for each in enabled}
    encoder = SearchedField(field or "", dict(indices), [], None).encoder
    return len({each.field for each in enabled}) == 1 and bool(
        encoder and FAMILIES[encoder.family].word_cosines
    )

"""How one field is described: an immutable document of the catalogue, named by a hash of its content."""

import hashlib
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property

import orjson

from cbir_plugin.descriptors import neural
from cbir_plugin.descriptors.table import DEFAULT_DESCRIPTORS, look_up
from cbir_plugin.errors import CorruptDataError, LaterReleaseError
from cbir_plugin.json_text import Json
from cbir_plugin.storage.encoder import Checkpoint

_NEWEST_VERSION = 2
_TUPLES = ("descriptors", "models", "upcoming")


@dataclass(frozen=True)
class Configuration:
    """``descriptors`` rank unless a query says otherwise; ``upcoming`` replaces them once documents have it.

    ``models`` are the ids of the live sketch models: the first encodes new pictures, and the others still
    have documents. ``donor`` names indices to borrow descriptors from. ``additions`` are the members that
    version 1 lacks. Those that this release does not know are kept as they are.
    """

    base: str | None
    descriptors: tuple[str, ...]
    models: tuple[str, ...]
    upcoming: tuple[str, ...] = ()
    donor: str | None = None
    additions: Json = field(default_factory=dict)

    @cached_property
    def stored(self) -> tuple[str, ...]:
        """The descriptors that each picture's blob should hold."""
        wanted = look_up([*DEFAULT_DESCRIPTORS, *self.descriptors, *self.upcoming])
        return tuple(descriptor.name for descriptor in wanted)

    @property
    def encoder(self) -> Checkpoint | None:
        """The network behind ``neural``. It stays here until no document or model has its vectors."""
        return Checkpoint(**self.additions["encoder"]) if "encoder" in self.additions else None

    @property
    def needed_encoder(self) -> Checkpoint | None:
        """The same, if new pictures should get its vector."""
        return self.encoder if neural.NAME in self.stored else None

    def with_encoder(self, encoder: Checkpoint | None) -> Configuration:
        others = {name: value for name, value in self.additions.items() if name != "encoder"}
        return replace(self, additions=others | ({"encoder": asdict(encoder)} if encoder else {}))

    @property
    def version(self) -> int:
        """The oldest version that can hold it, so that 0.1.0 goes on reading all that it can."""
        return 2 if self.additions else 1

    @property
    def id(self) -> str:
        return content_id(self.to_json())

    @property
    def documents(self) -> list[str]:
        """The ids, in the catalogue, of this configuration and its models."""
        ids = [self.id] if self.version == 1 else [self.id, content_id(STOP_SIGN)]
        return [*map(configuration_name, ids), *map(model_name, self.models)]

    def to_json(self) -> Json:
        members = asdict(self)
        return members.pop("additions") | members | {"version": self.version}

    @classmethod
    def from_json(cls, stored: Json, expected_id: str) -> Configuration:
        """Raises CorruptDataError or LaterReleaseError."""
        if content_id(stored) != expected_id:
            raise CorruptDataError(f"the configuration {expected_id} is damaged")
        members = dict(stored)
        if members.pop("version") > _NEWEST_VERSION:
            raise LaterReleaseError("a later release has configured this index; upgrade cbir-plugin")
        known = {name: tuple(members.pop(name)) for name in _TUPLES}
        return cls(base=members.pop("base"), donor=members.pop("donor"), **known, additions=members)


STOP_SIGN: Json = Configuration(None, (), ()).to_json() | {"models": [{"needs": "a later release"}]}
"""What 0.1.0 is shown in place of a configuration of version 2.

It takes a configuration that it cannot read for a damaged one, and replaces it. This one passes its check,
and then makes every command, search and write fail to load the model, before anything is changed.
"""


def content_id(stored: Json) -> str:
    return hashlib.sha256(orjson.dumps(stored, option=orjson.OPT_SORT_KEYS)).hexdigest()[:32]


def configuration_name(configuration_id: str) -> str:
    return f"settings-{configuration_id}"


def model_name(model_id: str) -> str:
    return f"model-{model_id}"

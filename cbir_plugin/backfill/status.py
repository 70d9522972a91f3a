"""Documents counted by state, and whether an index with those counts is ready."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields

from cbir_plugin.errors import UsageError
from cbir_plugin.json_text import Json
from cbir_plugin.storage.encoder import Checkpoint
from cbir_plugin.storage.state import State

MAX_FAILED = "1%"


@dataclass
class Counts:
    """Documents by state. The ``corrupt`` are among the stale, the ``partly_failed`` among the described."""

    described: int = 0
    pending: int = 0
    stale: int = 0
    failed: int = 0
    without_picture: int = 0
    partly_failed: int = 0
    corrupt: int = 0
    pictures: int = 0
    bytes: int = 0
    causes: Counter[str] = field(default_factory=Counter)

    @property
    def documents(self) -> int:
        return sum(getattr(self, state) for state in State)

    def __add__(self, other: Counts) -> Counts:
        return Counts(*(getattr(self, each.name) + getattr(other, each.name) for each in fields(self)))

    def to_json(self) -> Json:
        return {"documents": self.documents, **vars(self)}


@dataclass
class FieldStatus:
    """One enabled field of one index. ``examples`` are ids of documents with a failed picture."""

    index: str
    field: str
    base: str | None
    descriptors: Sequence[str]
    encoder: Checkpoint | None
    model: Json | None
    counts: Counts
    examples: list[str]
    obstacles: list[str]
    advice: list[str]


@dataclass
class Status:
    """The enabled fields behind one name, and the indices behind it that have none."""

    index: str
    fields: list[FieldStatus]
    not_enabled: list[str]
    max_failed: str = MAX_FAILED

    @property
    def counts(self) -> Counts:
        """The sums over the fields."""
        return sum((each.counts for each in self.fields), Counts())

    @property
    def obstacles(self) -> list[str]:
        """Why the index is not ready to take traffic; empty if it is."""
        found = [f"{name} is not enabled; run `cbir enable`" for name in self.not_enabled]
        found += [obstacle for each in self.fields for obstacle in each.obstacles]
        found += [
            f"{each.field} of {each.index}: {each.counts.failed:,} documents failed, above all as "
            f"{each.counts.causes.most_common(1)[0][0]}, and {self.max_failed} may (--max-failed)"
            for each in self.fields
            if each.counts.failed > allowed_failures(self.max_failed, each.counts)
        ]
        return found or ([] if self.counts.described else ["no document is described"])

    @property
    def advice(self) -> list[str]:
        return self.obstacles + [line for each in self.fields for line in each.advice]

    def to_json(self) -> Json:
        details = [
            {
                name: value
                for name, value in asdict(each).items()
                if name not in ("counts", "obstacles", "advice")
            }
            | each.counts.to_json()
            for each in self.fields
        ]
        verdict = {"ready": not self.obstacles, "advice": self.advice}
        return (
            {"index": self.index, **self.counts.to_json(), "model": self.fields[0].model}
            | verdict
            | {"fields": details}
        )


def allowed_failures(max_failed: str, counts: Counts) -> float:
    """How many documents may fail. A share is one of the documents that have a picture."""
    if not re.fullmatch(r"\d+|\d*\.?\d+%", max_failed):
        raise UsageError(f"--max-failed is a count or a share, such as 20 or 0.5%, not {max_failed!r}")
    if max_failed.endswith("%"):
        return float(max_failed[:-1]) * (counts.documents - counts.without_picture) / 100
    return int(max_failed)

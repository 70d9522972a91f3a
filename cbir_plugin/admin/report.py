"""What a backfill tells its caller, while it runs and afterwards."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import NamedTuple

from cbir_plugin.admin.status import Status
from cbir_plugin.engine.connection import Json

LISTED = 100
"""A report lists this many failed pictures, and as many refused documents. It counts them all."""


class Progress(NamedTuple):
    """``done`` of about ``total`` documents have been through this step."""

    step: str
    done: int
    total: int


type OnProgress = Callable[[Progress], None]


@dataclass
class Report:
    """What one run did or, in a dry run, would do. ``status`` is the state in which it left the index.

    ``written`` counts writes, so a document that a new model encodes again counts twice. A dry run counts
    as failed the pictures that it can tell would fail. ``pictures_failed_again`` had failed before a resumed
    ``enable``.
    """

    index: str
    dry_run: bool = False
    changes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    written: int = 0
    conflicts: int = 0
    refused: int = 0
    pictures_read: int = 0
    pictures_borrowed: int = 0
    pictures_failed: int = 0
    pictures_failed_again: int = 0
    bytes_added: int = 0
    failure_causes: Counter[str] = field(default_factory=Counter)
    failures: list[Json] = field(default_factory=list)
    refusals: list[Json] = field(default_factory=list)
    status: Status | None = None

    @property
    def activity(self) -> int:
        """Grows whenever a run finds something to do."""
        return self.written + self.conflicts + self.pictures_read

    @property
    def problem(self) -> str | None:
        """Why the run does not count as done."""
        if self.refused:
            first = self.refusals[0]
            return f"{self.refused} documents were left as they were; {first['_id']}: {first['reason']}"
        counts = self.status.counts if self.status else None
        all_read_failed = self.pictures_failed_again < self.pictures_failed == self.pictures_read
        if all_read_failed or (counts and counts.failed and not counts.described):
            example = f"; {self.failures[0]['_id']}: {self.failures[0]['reason']}" if self.failures else ""
            return f"every picture {'would fail' if self.dry_run else 'failed'}{example}"
        return None

    def warn(self, warning: str) -> None:
        """Say something now, before the run goes on, and keep it for the report."""
        logging.getLogger("cbir").warning(warning)
        self.warnings.append(warning)

    def to_json(self) -> Json:
        """The status's members, if there is one, and the run's."""
        run = {member.name: getattr(self, member.name) for member in fields(self) if member.name != "status"}
        return (self.status.to_json() if self.status else {}) | run

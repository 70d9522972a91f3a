"""What a backfill tells its caller, while it runs and afterwards."""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, fields

from cbir_plugin.backfill.status import Status
from cbir_plugin.errors import IndexStateError, PictureError
from cbir_plugin.json_text import Json

_MOST_REFUSALS = 10_000
_LISTED = 100
"""A report lists this many failed pictures, and as many refused documents. It counts them all."""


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
    encoding_hours: float | None = None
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

    def note_failures(self, document: Json, errors: Mapping[int, PictureError]) -> None:
        for at, error in errors.items():
            self.pictures_failed += 1
            self.failure_causes[error.cause.label] += 1
            if len(self.failures) < _LISTED:
                self.failures.append(
                    document | {"picture": at, "cause": error.cause.label, "reason": str(error)}
                )

    def note_refusal(self, document: Json, reason: str) -> None:
        """Raises IndexStateError once so many were refused that going on is pointless."""
        self.refused += 1
        if len(self.refusals) < _LISTED:
            self.refusals.append(document | {"reason": reason})
        if self.refused >= _MOST_REFUSALS:
            raise IndexStateError(f"the run has stopped: {self.problem}")

    def warn(self, warning: str) -> None:
        """Say something now, before the run goes on, and keep it for the report."""
        logging.getLogger("cbir").warning(warning)
        self.warnings.append(warning)

    def to_json(self) -> Json:
        """The status's members, if there is one, and the run's."""
        run = {member.name: getattr(self, member.name) for member in fields(self) if member.name != "status"}
        return (self.status.to_json() if self.status else {}) | run

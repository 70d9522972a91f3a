"""Describing what was written past the proxy, once or for as long as asked."""

import threading
import time
from collections.abc import Callable, Sequence

from cbir_plugin.admin.runs import backfills
from cbir_plugin.admin.status import status_of
from cbir_plugin.backfill import changeover
from cbir_plugin.backfill.batches import Pass
from cbir_plugin.backfill.index_field import index_fields
from cbir_plugin.backfill.ledger import WHOLE
from cbir_plugin.backfill.loop import Backfill
from cbir_plugin.backfill.report import Report
from cbir_plugin.backfill.shard_scan import Slice
from cbir_plugin.engine.catalog import enabled_fields
from cbir_plugin.engine.connection import Client, as_engine
from cbir_plugin.engine.retry import PatientEngine
from cbir_plugin.errors import CbirError, UsageError
from cbir_plugin.progress import OnProgress
from cbir_plugin.settings import DEFAULT_SETTINGS, Settings

_RELOAD_SECONDS = 300
_LONGEST_WAIT = 30
_MOST_SLICES = 1024


def sync(
    client: Client,
    index: str,
    *,
    field: str | None = None,
    part: tuple[int, int] | None = None,
    retry_failed: bool = False,
    dry_run: bool = False,
    progress: OnProgress | None = None,
    settings: Settings = DEFAULT_SETTINGS,
) -> Report:
    """Describe what is pending or stale, and mend what is corrupt or missing.

    It reads only the documents written since the last run. ``part=(i, n)`` takes the i-th of n slices,
    counted from 0 or from 1: slice n is slice 0.
    """
    chosen = _slice(part)
    lives = index_fields(PatientEngine(as_engine(client), settings), index, field)
    report = Report(index, dry_run)
    with backfills(lives, report, settings, progress) as runs:
        _sync(runs, chosen, retry_failed)
    if not dry_run and not chosen:
        report.status = status_of(index, lives)
    return report


def watch(
    client: Client,
    index: str,
    on_round: Callable[[Report | CbirError], None],
    *,
    field: str | None = None,
    part: tuple[int, int] | None = None,
    retry_failed: bool = False,
    interval: float = 2,
    stop: threading.Event | None = None,
    settings: Settings = DEFAULT_SETTINGS,
) -> None:
    """Sync every ``interval`` seconds until ``stop`` is set, following an alias wherever it is moved.

    ``on_round`` gets the report of each round that did something. An error in the first round is raised;
    later ones go to ``on_round``, and the watch goes on.
    """
    chosen, stop = _slice(part), stop or threading.Event()
    engine = PatientEngine(as_engine(client), settings)
    first, pause = True, interval
    while not stop.is_set():
        try:
            lives = index_fields(engine, index, field)
            reload_at = time.monotonic() + _RELOAD_SECONDS  # Notices what the catalogue has lost.
            with backfills(lives, Report(index), settings, None) as runs:
                while True:
                    report = Report(index)
                    for run in runs:
                        run.report = report
                    _sync(runs, chosen, retry_failed and first)
                    if report != Report(index):
                        on_round(report)
                    first, pause = False, interval
                    if stop.wait(interval) or time.monotonic() > reload_at or _moved(runs, index, field):
                        break
        except CbirError as error:
            if first:
                raise
            on_round(error)
            stop.wait(pause)
            pause = min(2 * pause, max(interval, _LONGEST_WAIT))


def _moved(runs: Sequence[Backfill], index: str, field: str | None) -> bool:
    now = {each for each in enabled_fields(runs[0].live.engine, index) if field in (None, each.field)}
    known = {(run.live.index.name, run.live.field, run.live.configuration_id) for run in runs}
    return now != known or any(run.live.has_changed() for run in runs)


def _sync(runs: Sequence[Backfill], part: Slice | None, retry_failed: bool) -> None:
    for run in runs:
        changeover.mend(run)
        if not part:
            changeover.finish_rebase(run)
        if retry_failed:
            run.run(Pass("retrying failures", only=run.live.has("failure"), part=part, retry=True))
        if part:
            run.run(Pass("describing", f"slice {part.number} of {part.parts}", part=part, second_chance=True))
        else:
            changeover.catch_up(run, Pass("describing", WHOLE, second_chance=True))


def _slice(part: tuple[int, int] | None) -> Slice | None:
    if part is None:
        return None
    number, parts = part
    if not 0 <= number <= parts <= _MOST_SLICES or not parts:
        raise UsageError(f"slice {number}/{parts}: I/N needs N from 1 to {_MOST_SLICES}, and I from 0 to N")
    return Slice(number % parts, parts) if parts > 1 else None

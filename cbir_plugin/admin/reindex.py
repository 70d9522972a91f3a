"""Recomputing what is stored, in place, while searches and writes go on."""

from collections.abc import Sequence
from dataclasses import replace

from cbir_plugin.admin.choosing import Choice
from cbir_plugin.admin.runs import backfills, check_safe
from cbir_plugin.admin.status import status_of
from cbir_plugin.backfill import changeover
from cbir_plugin.backfill.batches import Pass
from cbir_plugin.backfill.index_field import index_fields
from cbir_plugin.backfill.report import Report
from cbir_plugin.engine.connection import Client, as_engine
from cbir_plugin.engine.retry import PatientEngine
from cbir_plugin.progress import OnProgress
from cbir_plugin.settings import DEFAULT_SETTINGS, Settings

_RECODE = Pass("encoding", "recode", recode=True)
_REFETCH = Pass("reading again", "refetch", recode=True, refetch=True)


def reindex(
    client: Client,
    index: str,
    *,
    field: str | None = None,
    retrain: bool = False,
    refetch: bool = False,
    descriptors: Sequence[str] | None = None,
    encoder: str | None = None,
    dry_run: bool = False,
    progress: OnProgress | None = None,
    settings: Settings = DEFAULT_SETTINGS,
) -> Report:
    """Check every document and recompute its codes, writing only those that differ. It resumes.

    ``retrain`` fits a new model first, and reads no picture. ``refetch`` reads every picture again.
    ``descriptors`` is the set that ranks; pictures are read again if it adds one. ``encoder`` names the
    network for ``neural``.
    """
    choice = Choice(descriptors, encoder, settings)
    lives = index_fields(PatientEngine(as_engine(client), settings), index, field)
    report = Report(index, dry_run)
    with backfills(lives, report, choice.settings, progress) as runs:
        for run in runs:
            check_safe(run)
            ranking, _ = choice.resolve(run.live.configuration)
            if refetch or encoder or changeover.with_descriptors(run.live.configuration, ranking).upcoming:
                run.host.check_base(run.live.configuration.base)
        for run in runs:
            live = run.live
            changeover.mend(run)
            changeover.finish_rebase(run)
            wanted = choice.apply(run, live.configuration)
            changeover.publish(run, replace(wanted, donor=None) if refetch else wanted)
            if refetch:
                changeover.catch_up(run, _REFETCH)
            # With several models, an earlier retrain is finished instead.
            if retrain and len(live.configuration.models) == 1:
                changeover.retrain(run)
            if retrain or not refetch:
                changeover.catch_up(run, _RECODE)
        choice.estimate(runs, report)
    if not dry_run:
        report.status = status_of(index, lives)
    return report

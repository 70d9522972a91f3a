"""Adding visual search to a field of an index."""

from collections.abc import Sequence
from dataclasses import replace

from cbir_plugin.admin.choosing import Choice
from cbir_plugin.admin.preflight import cautions, check_enableable
from cbir_plugin.admin.runs import backfills, check_safe
from cbir_plugin.admin.status import status_of
from cbir_plugin.backfill import changeover
from cbir_plugin.backfill.batches import Pass
from cbir_plugin.backfill.index_field import IndexField, index_fields
from cbir_plugin.backfill.loop import Backfill
from cbir_plugin.backfill.report import Report
from cbir_plugin.engine.connection import Client, as_engine
from cbir_plugin.engine.indices import read_indices
from cbir_plugin.engine.retry import PatientEngine
from cbir_plugin.engine.scan import refresh
from cbir_plugin.errors import IndexStateError
from cbir_plugin.json_text import Json
from cbir_plugin.progress import OnProgress
from cbir_plugin.settings import DEFAULT_SETTINGS, Settings
from cbir_plugin.sketch.model import FIT_SAMPLE, SketchModel
from cbir_plugin.sources.references import resolve_base
from cbir_plugin.storage.configuration import Configuration


def enable(
    client: Client,
    index: str,
    field: str,
    *,
    base: str | None = None,
    from_index: str | None = None,
    moved: bool = False,
    descriptors: Sequence[str] | None = None,
    encoder: str | None = None,
    sample_only: bool = False,
    dry_run: bool = False,
    progress: OnProgress | None = None,
    settings: Settings = DEFAULT_SETTINGS,
) -> Report:
    """Add the mapping, describe every picture and fit a model. Calling it again resumes.

    ``base`` resolves relative references, and is allowed for this call. ``from_index`` lends its settings,
    its model and its descriptors. If the base differs from the earlier one, the pictures are read again,
    unless ``moved`` says that they are the same files. ``sample_only`` stops once the model is fitted, and
    leaves the rest to ``sync``. Raises IndexStateError, with nothing changed, if writing is not safe.
    """
    engine = PatientEngine(as_engine(client), settings)
    base = None if base is None else resolve_base(base)
    choice = Choice(descriptors, encoder, settings)
    indices = read_indices(engine, index)
    for each in indices:
        check_enableable(engine, each, field)
    donors = index_fields(engine, from_index, field) if from_index else []
    if donors and donors[-1].faults:
        raise IndexStateError(donors[-1].faults[0])
    for donor in donors:
        refresh(engine, donor.index, if_allowed=True)
    report = Report(index, dry_run)
    lives = [IndexField(engine, each, field) for each in indices]
    with backfills(lives, report, choice.settings, progress, [base] if base else []) as runs:
        for run in runs:
            check_safe(run)
            choice.resolve((donors[-1] if donors else run.live).configuration)
            if base:
                run.host.check_base(base)
        for run in runs:
            if run.live.configuration_id is None:
                for caution in cautions(run.live.index):
                    report.warn(caution)
        for run in runs:
            _enable(run, _wanted(run, donors, base, choice, moved), donors, moved, sample_only)
        choice.estimate(runs, report)
    if not dry_run and not sample_only:
        report.status = status_of(index, lives)
    return report


def _wanted(
    run: Backfill, donors: Sequence[IndexField], base: str | None, choice: Choice, moved: bool
) -> Configuration:
    earlier = (donors[-1] if donors else run.live).configuration
    wanted, base = choice.apply(run, earlier), base or earlier.base
    if donors:
        # Under another base, the same reference names another file.
        lenders = [each for each in donors if moved or each.configuration.base == base]
        names = ",".join(each.index.name for each in lenders if each.index.uuid != run.live.index.uuid)
        wanted = replace(wanted, donor=names or None)
    elif base != wanted.base and not moved:
        wanted = replace(wanted, donor=None)
    return replace(wanted, base=base)


def _enable(
    run: Backfill, wanted: Configuration, donors: Sequence[IndexField], moved: bool, sample_only: bool
) -> None:
    live, report = run.live, run.report
    resuming = live.configuration_id is not None
    # A new index may hold values that were copied from the donor.
    earlier = live.configuration if resuming else donors[-1].configuration if donors else wanted
    rebasing = earlier.base != wanted.base and not moved
    if not report.dry_run:
        run.writer.prepare()
    if rebasing and not report.dry_run:
        run.host.check_sample(wanted)
        live.ledger.note_refetch(owed=True)
    # A donor's model serves unless it was fitted with another encoder's vectors, or without the ones we want.
    lends_model = bool(donors) and donors[-1].configuration.needed_encoder == wanted.needed_encoder
    model = donors[-1].model if lends_model else live.model
    changeover.publish(run, changeover.with_model(wanted, model), model)
    if rebasing and report.dry_run:
        run.run(changeover.REBASING)
        return
    changeover.finish_rebase(run)
    if resuming:
        failed = report.pictures_failed
        run.run(Pass("retrying failures", only=live.has("failure"), retry=True))
        report.pictures_failed_again += report.pictures_failed - failed
    fits = not lends_model and live.model.id == SketchModel.builtin().id
    if report.dry_run:
        _predict(run, fits, sample_only)
        return
    if fits:
        _fit(run)
    if not sample_only:
        changeover.catch_up(run)


def _fit(run: Backfill) -> None:
    """Describe a random sample under the built-in model and fit one to it, so only it is written twice."""
    live = run.live
    untried, share, described = _sampling(live)
    population = described
    if share:
        run.run(Pass("describing a sample" if share < 1 else "describing", only=_sample(share, untried)))
        population += round((live.count(live.has("model")) - described) / share)
    else:
        population += live.count(untried)
    changeover.retrain(run, population)


def _predict(run: Backfill, fits: bool, sample_only: bool) -> None:
    """Count what a real run would write. Each document that a model is fitted to is then written again."""
    report = run.report
    untried, share, described = _sampling(run.live)
    written, failed = report.written, report.pictures_failed
    if not sample_only:
        changeover.catch_up(run)
    elif fits:
        run.run(Pass("describing", only=_sample(share, untried)))
    describable = max(0, report.written - written - (report.pictures_failed - failed))
    if fits and (describable or described):
        report.changes.append(f"{run.live}: fit a model")
        report.written += 0 if sample_only else described + round(share * describable)


def _sampling(live: IndexField) -> tuple[Json, float, int]:
    """A query for the documents not yet tried, the share of them to fit to, and how many are described."""
    refresh(live.engine, live.index)
    untried = {"bool": {"must_not": live.has("digest")}}
    waiting, described = live.count(untried), live.count(live.has("model"))
    return untried, min(1, max(0, FIT_SAMPLE - described) / waiting) if waiting else 0, described


def _sample(share: float, query: Json) -> Json:
    """A query for a random share of what another matches."""
    chance = {"random_score": {"seed": 1, "field": "_seq_no"}, "boost_mode": "replace"}
    return query if share >= 1 else {"function_score": {"query": query, **chance, "min_score": 1 - share}}

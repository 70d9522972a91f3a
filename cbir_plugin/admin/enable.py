"""Adding visual search to a field of an index."""

from collections.abc import Sequence
from dataclasses import replace

from cbir_plugin.admin import changeover
from cbir_plugin.admin.backfill import Backfill
from cbir_plugin.admin.batches import Pass
from cbir_plugin.admin.live_field import LiveField, chosen_descriptors, live_fields
from cbir_plugin.admin.report import OnProgress, Report
from cbir_plugin.admin.runs import backfills, check_safe
from cbir_plugin.admin.status import status_of
from cbir_plugin.engine.catalog import FieldSettings
from cbir_plugin.engine.connection import Client, Json, as_engine
from cbir_plugin.engine.indices import read_indices
from cbir_plugin.engine.retry import PatientEngine
from cbir_plugin.engine.scan import refresh
from cbir_plugin.errors import IndexStateError
from cbir_plugin.images import resolve_base
from cbir_plugin.settings import Settings
from cbir_plugin.sketch import FIT_SAMPLE, SketchModel

_DEFAULTS = Settings()


def enable(
    client: Client,
    index: str,
    field: str,
    *,
    base: str | None = None,
    from_index: str | None = None,
    descriptors: Sequence[str] | None = None,
    sample_only: bool = False,
    dry_run: bool = False,
    progress: OnProgress | None = None,
    settings: Settings = _DEFAULTS,
) -> Report:
    """Add the mapping, describe every picture and fit a model. Calling it again resumes.

    ``base`` resolves relative references, and is allowed for this call. ``from_index`` lends its settings,
    its model and its descriptors. ``sample_only`` stops once the model is fitted, and leaves the rest to
    ``sync``. Raises IndexStateError, with nothing changed, if writing to the index is not safe.
    """
    engine = PatientEngine(as_engine(client), settings)
    base = None if base is None else resolve_base(base)
    ranking = None if descriptors is None else chosen_descriptors(descriptors)
    indices = read_indices(engine, index)
    for each in indices:
        each.check_field(engine, field)
    donors = live_fields(engine, from_index, field) if from_index else []
    if donors and donors[-1].faults:
        raise IndexStateError(donors[-1].faults[0])
    for donor in donors:
        refresh(engine, donor.index, if_allowed=True)
    report = Report(index, dry_run)
    lives = [LiveField(engine, each, field) for each in indices]
    with backfills(lives, report, settings, progress, [base] if base else []) as runs:
        for run in runs:
            check_safe(run)
            if base:
                run.batches.check_base(base)
        for run in runs:
            _enable(run, _wanted(run.live, donors, base, ranking), donors, sample_only)
    if not dry_run and not sample_only:
        report.status = status_of(index, lives)
    return report


def _wanted(
    live: LiveField, donors: Sequence[LiveField], base: str | None, ranking: tuple[str, ...] | None
) -> FieldSettings:
    wanted = live.settings
    if donors:
        lent = donors[-1].settings
        names = ",".join(donor.index.name for donor in donors if donor.index.uuid != live.index.uuid)
        wanted = replace(wanted, base=lent.base, donor=names or None)
        ranking = ranking or lent.upcoming or lent.descriptors
    wanted = replace(wanted, base=base or wanted.base)
    if live.settings_id is None:
        return replace(wanted, descriptors=ranking or wanted.descriptors)
    return changeover.with_descriptors(wanted, ranking)


def _enable(run: Backfill, wanted: FieldSettings, donors: Sequence[LiveField], sample_only: bool) -> None:
    live, dry_run = run.live, run.report.dry_run
    resuming = live.settings_id is not None
    if not dry_run:
        run.batches.writer.prepare()
    model = donors[-1].model if donors else live.model
    changeover.publish(run, changeover.with_model(wanted, model), model)
    if resuming:
        run.run(Pass("retrying failures", only=live.has("failure"), retry=True))
    if not donors and live.model.id == SketchModel.builtin().id:
        _fit(run)
    if not sample_only:
        changeover.catch_up(run)


def _fit(run: Backfill) -> None:
    """Describe a random sample under the built-in model and fit one to it, so only it is written twice."""
    live = run.live
    refresh(live.engine, live.index)
    untried = {"bool": {"must_not": live.has("digest")}}
    waiting, described = live.count(untried), live.count(live.has("model"))
    if run.report.dry_run:
        run.report.changes += [f"{live}: fit a model"] * bool(waiting or described)
        return
    population = described
    if waiting:
        share = min(1, max(0, FIT_SAMPLE - described) / waiting)
        if share:
            run.run(Pass("describing a sample" if share < 1 else "describing", only=_sample(share, untried)))
        found = live.count(live.has("model")) - described
        population += round(found / share) if share else waiting
    changeover.retrain(run, population)


def _sample(share: float, query: Json) -> Json:
    """A query for a random share of what another matches."""
    chance = {"random_score": {"seed": 1, "field": "_seq_no"}, "boost_mode": "replace"}
    return query if share >= 1 else {"function_score": {"query": query, **chance, "min_score": 1 - share}}

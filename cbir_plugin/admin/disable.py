"""Removing visual search from an index."""

from collections.abc import Sequence

from cbir_plugin.admin.backfill import Backfill
from cbir_plugin.admin.batches import Pass
from cbir_plugin.admin.live_field import LiveField
from cbir_plugin.admin.report import OnProgress, Report
from cbir_plugin.admin.runs import backfills, check_safe
from cbir_plugin.engine.catalog import CATALOG_INDEX, SETTINGS_META, Catalog
from cbir_plugin.engine.connection import Client, as_engine, ndjson, path
from cbir_plugin.engine.indices import check_same, read_indices
from cbir_plugin.engine.mapping import REMOVING_META, field_mapping, stored_fields
from cbir_plugin.engine.pipelines import KEEP_VERSION
from cbir_plugin.engine.retry import PatientEngine
from cbir_plugin.engine.scan import count, refresh
from cbir_plugin.engine.stored import PARTS, ROOT
from cbir_plugin.errors import CorruptDataError, EngineError, IndexStateError, NotFoundError
from cbir_plugin.settings import Settings

_DEFAULTS = Settings()
_PASSES = 3


def disable(
    client: Client,
    index: str,
    *,
    field: str | None = None,
    dry_run: bool = False,
    progress: OnProgress | None = None,
    settings: Settings = _DEFAULTS,
) -> Report:
    """Remove every stored value, and the settings and models that no other index uses. It resumes.

    The engine cannot remove a field from a mapping, so ours stay there, empty.
    """
    engine = PatientEngine(as_engine(client), settings)
    lives = [
        LiveField(engine, each, name)
        for each in read_indices(engine, index)
        for name in stored_fields(each.mapping)
        if field in (None, name)
    ]
    if not lives:
        raise IndexStateError(f"{f'{field} of ' if field else ''}{index} was never enabled")
    report = Report(index, dry_run)
    with backfills(lives, report, settings, progress) as runs:
        for run in runs:
            check_safe(run)
        for run in runs:
            _remove(run)
    if not dry_run and not report.refused:
        _tidy_catalogue(engine, lives)
    return report


def _remove(run: Backfill) -> None:
    live, report = run.live, run.report
    report.changes.append(f"{live}: stop searches, and remove the stored values and settings")
    if not report.dry_run:
        run.batches.writer.prepare()
        _withdraw(live, removing=True)
    run.run(Pass("removing", remove=True))
    if report.dry_run or report.refused:
        return None
    stored = {"bool": {"should": [live.has(part) for part in PARTS]}}
    for _ in range(_PASSES):
        refresh(live.engine, live.index)
        if not live.count(stored):
            return _withdraw(live, removing=False)
        run.run(Pass("removing", only=stored, remove=True))
    raise IndexStateError(f"something keeps writing {ROOT} to {live.index.name}; stop it, and run this again")


def _withdraw(live: LiveField, *, removing: bool) -> None:
    name = check_same(live.engine, live.index).name
    live.engine.call("PUT", path(name, "_mapping"), field_mapping(live.field, removing=removing))
    live.settings_id = None


def _tidy_catalogue(engine: PatientEngine, lives: Sequence[LiveField]) -> None:
    """Delete what these fields saved and no other uses. The catalogue and the pipeline go with the last."""
    ours = {name for live in lives for name in live.ledger.saved()} | {live.ledger.name for live in lives}
    everywhere = {"expand_wildcards": "all", "filter_path": f"*.mappings.properties.{ROOT}"}
    try:
        mappings = engine.call("GET", "/_mapping", params=everywhere)
    except EngineError as error:
        if error.status != 403:
            raise
        return  # These credentials cannot tell what other indices use.
    metas = [meta for found in mappings.values() for meta in stored_fields(found["mappings"]).values()]
    catalog = Catalog()
    for settings_id in {meta[SETTINGS_META] for meta in metas if SETTINGS_META in meta}:
        ours.discard(f"settings-{settings_id}")
        try:
            ours -= set(catalog.settings(engine, settings_id).documents)
        except NotFoundError, CorruptDataError:
            continue
    deletions = [ndjson([{"delete": {"_index": CATALOG_INDEX, "_id": name}}]) for name in ours]
    engine.bulk(deletions, {"refresh": "true"})
    if any(SETTINGS_META in meta or REMOVING_META in meta for meta in metas):
        return
    try:
        if not count(engine, CATALOG_INDEX, {"match_all": {}}):
            engine.call("DELETE", path(CATALOG_INDEX))
        engine.call("DELETE", path("_ingest", "pipeline", KEEP_VERSION))
    except EngineError as error:
        if error.status not in (403, 404):
            raise

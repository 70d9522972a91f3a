"""Removing visual search from an index."""

from collections.abc import Sequence
from contextlib import suppress

from cbir_plugin.admin.runs import backfills, check_safe
from cbir_plugin.backfill.batches import Pass
from cbir_plugin.backfill.index_field import IndexField
from cbir_plugin.backfill.ledger import read_ledgers
from cbir_plugin.backfill.loop import Backfill
from cbir_plugin.backfill.pipelines import KEEP_VERSION
from cbir_plugin.backfill.report import Report
from cbir_plugin.engine.catalog import CATALOG_INDEX, Catalog
from cbir_plugin.engine.connection import Client, as_engine, ndjson, path
from cbir_plugin.engine.indices import read_indices
from cbir_plugin.engine.metadata import read_metadata
from cbir_plugin.engine.retry import PatientEngine
from cbir_plugin.engine.scan import count, refresh
from cbir_plugin.errors import CorruptDataError, EngineError, IndexStateError, NotFoundError, ignoring
from cbir_plugin.json_text import Json
from cbir_plugin.progress import OnProgress
from cbir_plugin.settings import DEFAULT_SETTINGS, Settings
from cbir_plugin.storage.configuration import configuration_name
from cbir_plugin.storage.mapping import (
    REMOVING_META,
    configuration_id_in,
    is_our_mapping,
    mapped,
    stored_fields,
)
from cbir_plugin.storage.values import PARTS, PICTURES_PART, ROOT, stored_name

_PASSES = 3


def disable(
    client: Client,
    index: str,
    *,
    field: str | None = None,
    dry_run: bool = False,
    progress: OnProgress | None = None,
    settings: Settings = DEFAULT_SETTINGS,
) -> Report:
    """Remove every stored value, and the settings and models that no other index uses. It resumes.

    The engine cannot remove a field from a mapping, so ours stay there, empty.
    """
    engine = PatientEngine(as_engine(client), settings)
    lives = [
        IndexField(engine, each, name)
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
        with ignoring(403, 404):  # These credentials cannot tell what is in use, or there is no catalogue.
            _tidy_catalogue(engine, lives)
    return report


def _remove(run: Backfill) -> None:
    live, report = run.live, run.report
    report.changes.append(f"{live}: stop searches, and remove the stored values and settings")
    if not report.dry_run:
        run.writer.prepare()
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


def _withdraw(live: IndexField, *, removing: bool) -> None:
    if not is_our_mapping(mapped(live.index.mapping, stored_name(live.field, PICTURES_PART))):
        return  # Our values were copied here, and the engine guessed their types.
    live.put_mapping(None, removing=removing)
    live.configuration_id = None


def _tidy_catalogue(engine: PatientEngine, lives: Sequence[IndexField]) -> None:
    """Delete what these fields saved and no other uses. The catalogue and the pipeline go with the last.

    These credentials may not see every index, so the catalogue's own ledgers say what is in use. Mappings add
    the indices that have no ledger yet, such as restored ones.
    """
    everywhere = {"expand_wildcards": "all", "filter_path": f"*.mappings.properties.{ROOT}"}
    ledgers = read_ledgers(engine)
    mappings = engine.call("GET", "/_mapping", params=everywhere)
    ours = {live.ledger.name for live in lives}
    ended = {name for name, ledger in ledgers.items() if name in ours or _is_deleted(engine, name, ledger)}
    unused = ended.union(*(ledgers[name].get("saved", ()) for name in ended))
    for name in ledgers.keys() - ended:
        unused -= ledgers[name].get("saved", {}).keys()
    metas = [meta for found in mappings.values() for meta in stored_fields(found["mappings"]).values()]
    catalog = Catalog()
    in_use = {configuration_id for meta in metas if (configuration_id := configuration_id_in(meta))}
    for configuration_id in in_use:
        unused.discard(configuration_name(configuration_id))
        with suppress(NotFoundError, CorruptDataError):
            unused -= set(catalog.configuration(engine, configuration_id).documents)
    engine.bulk(CATALOG_INDEX, [ndjson([{"delete": {"_id": name}}]) for name in unused], {"refresh": "true"})
    if ledgers.keys() - ended or in_use or any(REMOVING_META in meta for meta in metas):
        return
    if not count(engine, CATALOG_INDEX, {"match_all": {}}):
        engine.call("DELETE", path(CATALOG_INDEX))
    engine.call("DELETE", path("_ingest", "pipeline", KEEP_VERSION))


def _is_deleted(engine: PatientEngine, ledger_name: str, ledger: Json) -> bool:
    """Whether the engine says that a ledger's index has gone. One that we may not see counts as there."""
    if "index" not in ledger:
        return False
    try:
        found = read_metadata(engine, ledger["index"], "_settings", "index.uuid")
    except EngineError as error:
        return error.status == 404
    uuids = [each["settings"]["index"]["uuid"] for each in found.values()]
    return bool(uuids) and not any(uuid in ledger_name for uuid in uuids)

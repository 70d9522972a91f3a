"""Changing a field's model or descriptors so that searches stay complete throughout.

New settings list both models, or name the descriptors as upcoming. A pass brings the documents over, and
only then do further settings drop the old model and let the new descriptors rank.
"""

from dataclasses import replace

from cbir_plugin.admin.backfill import Backfill
from cbir_plugin.admin.batches import Pass
from cbir_plugin.admin.live_field import LiveField
from cbir_plugin.engine.catalog import FieldSettings
from cbir_plugin.engine.ledger import REBASE, WHOLE
from cbir_plugin.engine.scan import refresh, search_primaries
from cbir_plugin.engine.stored import model_key, stored_name
from cbir_plugin.ingest.state import Stored
from cbir_plugin.sketch import FIT_SAMPLE, SketchModel

CATCH_UP = Pass("updating", WHOLE)
REBASING = Pass("reading under the new base", REBASE, rebase=True)

_PAGE = 1000


def with_descriptors(settings: FieldSettings, descriptors: tuple[str, ...] | None) -> FieldSettings:
    """Settings that rank by these descriptors: at once if the documents hold them, else once they do."""
    if descriptors is None:
        return settings
    if set(descriptors) <= set(replace(settings, upcoming=()).stored):
        return replace(settings, descriptors=descriptors, upcoming=())
    return replace(settings, upcoming=descriptors)


def with_model(settings: FieldSettings, model: SketchModel) -> FieldSettings:
    return replace(settings, models=tuple(dict.fromkeys([model.id, *settings.models])))


def publish(run: Backfill, settings: FieldSettings, model: SketchModel | None = None) -> None:
    """Make settings live, if they differ, and say so in the report. A dry run only assumes them."""
    live, old = run.live, run.live.settings
    if settings.id == live.settings_id and not live.faults:
        return
    changes = run.report.changes
    if live.settings_id is None:
        changes.append(f"{live}: add the mapping of {stored_name(live.field, '*')}")
    changes += [f"{live}: mend the catalogue ({fault.partition(';')[0]})" for fault in live.faults]
    for name in ("base", "descriptors", "upcoming", "donor"):
        if (value := getattr(settings, name)) != getattr(old, name) and value:
            what = "store descriptors" if name == "upcoming" else f"set {name} to"
            changes.append(f"{live}: {what} {value if isinstance(value, str) else ', '.join(value)}")
    if run.report.dry_run:
        live.assume(settings, model)
    else:
        live.publish(settings, model)


def retrain(run: Backfill, population: int | None = None) -> bool:
    """Fit a model to the stored descriptors, and put it first. False if there is nothing to fit it to."""
    live = run.live
    refresh(live.engine, live.index)
    described = live.count(live.has("model"))
    if not described:
        return False
    run.report.changes.append(f"{live}: fit a model to {min(described, FIT_SAMPLE)} documents")
    blobs = _sample_blobs(live)
    if blobs:
        model = SketchModel.fit(blobs, max(population or described, len(blobs)))
        publish(run, with_model(live.settings, model), model)
    return bool(blobs)


def _sample_blobs(live: LiveField) -> list[bytes]:
    """References' digests are random, so the first by that order are a fair sample, and always the same."""
    blob, digest = stored_name(live.field, "blob"), stored_name(live.field, "reference")
    body = {"query": live.has("reference"), "sort": digest, "size": min(_PAGE, live.index.window)}
    body |= {"docvalue_fields": [blob], "stored_fields": "_none_", "track_total_hits": False}
    blobs: dict[int, bytes] = {}
    while len(blobs) < FIT_SAMPLE:
        hits = search_primaries(live.engine, live.index.name, body)["hits"]["hits"]
        if not hits:
            break
        body["search_after"] = hits[-1]["sort"]
        for value in (value for hit in hits for value in hit["fields"].get(blob, ())):
            blobs |= {picture.digest: picture.blob for picture in Stored.of({"blob": value}).pictures}
    return list(blobs.values())[:FIT_SAMPLE]


def mend(run: Backfill) -> None:
    """Replace settings or a model that the catalogue has lost. No picture is read again for that."""
    live = run.live
    if live.faults and (live.settings.models or not retrain(run)):
        publish(run, with_model(live.settings, live.model), live.model)


def finish_rebase(run: Backfill) -> None:
    """If the base has changed, read the pictures that start from it again."""
    if run.live.ledger.owes_refetch():
        run.run(REBASING)
        if not run.report.dry_run:
            run.live.ledger.note_refetch(owed=False)


def catch_up(run: Backfill, job: Pass = CATCH_UP) -> None:
    """Make a pass over the whole index, and end any changeover that it completes."""
    live = run.live
    run.run(job)
    if run.report.dry_run or (len(live.settings.models) < 2 and not live.settings.upcoming):
        return
    settings = live.settings
    old = {"terms": {stored_name(live.field, "model"): [model_key(each) for each in settings.models[1:]]}}
    if live.count(old):
        run.run(CATCH_UP)
    if live.has_changed() or live.settings != settings or live.count(old):
        return
    ranking = settings.upcoming or settings.descriptors
    publish(run, replace(settings, models=settings.models[:1], descriptors=ranking, upcoming=()))
    run.run(CATCH_UP)  # For a write that a proxy had begun under the old settings.

"""Changing a field's model or descriptors so that searches stay complete throughout.

A new configuration lists both models, or names the descriptors as upcoming. A pass brings the documents over.
Only then does a further configuration drop the old model and let the new descriptors rank.
"""

from dataclasses import replace

from cbir_plugin.backfill.batches import Pass
from cbir_plugin.backfill.index_field import IndexField
from cbir_plugin.backfill.ledger import REBASE, WHOLE
from cbir_plugin.backfill.loop import Backfill
from cbir_plugin.descriptors import neural
from cbir_plugin.engine.scan import refresh, search_primaries
from cbir_plugin.sketch.model import FIT_SAMPLE, SketchModel
from cbir_plugin.storage.configuration import Configuration
from cbir_plugin.storage.state import Stored
from cbir_plugin.storage.values import PICTURES_PART, model_key, stored_name

CATCH_UP = Pass("updating", WHOLE)
REBASING = Pass("reading under the new base", REBASE, rebase=True)

_PAGE = 1000


def with_descriptors(configuration: Configuration, descriptors: tuple[str, ...]) -> Configuration:
    """One that ranks by these descriptors: at once if the documents hold them, or else once they do."""
    if set(descriptors) <= set(replace(configuration, upcoming=()).stored):
        return replace(configuration, descriptors=descriptors, upcoming=())
    return replace(configuration, upcoming=descriptors)


def with_model(configuration: Configuration, model: SketchModel) -> Configuration:
    return replace(configuration, models=tuple(dict.fromkeys([model.id, *configuration.models])))


def publish(run: Backfill, configuration: Configuration, model: SketchModel | None = None) -> None:
    """Make a configuration live, if it differs, and say so in the report. A dry run only assumes it."""
    live, old = run.live, run.live.configuration
    if configuration.id == live.configuration_id and not live.faults:
        return
    changes = run.report.changes
    if live.configuration_id is None:
        changes.append(f"{live}: add the mapping of {stored_name(live.field, '*')}")
    changes += [f"{live}: mend the catalogue ({fault.partition(';')[0]})" for fault in live.faults]
    for name in ("base", "descriptors", "upcoming", "donor"):
        if (value := getattr(configuration, name)) != getattr(old, name) and value:
            what = "store descriptors" if name == "upcoming" else f"set {name} to"
            changes.append(f"{live}: {what} {value if isinstance(value, str) else ', '.join(value)}")
    if run.report.dry_run:
        live.assume(configuration, model)
    else:
        live.publish(configuration, model)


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
        model = SketchModel.fit(
            blobs, max(population or described, len(blobs)), encoder=live.configuration.needed_encoder
        )
        publish(run, with_model(live.configuration, model), model)
    return bool(blobs)


def _sample_blobs(live: IndexField) -> list[bytes]:
    """References' digests are random, so the first by that order are a fair sample, and always the same."""
    blob, digest = stored_name(live.field, PICTURES_PART), stored_name(live.field, "reference")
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
    """Replace a configuration or a model that the catalogue has lost. No picture is read again for that."""
    live = run.live
    if live.faults and (live.configuration.models or not retrain(run)):
        publish(run, with_model(live.configuration, live.model), live.model)


def finish_rebase(run: Backfill) -> None:
    """If the base has changed, read the pictures that start from it again."""
    if run.live.ledger.owes_refetch():
        run.run(REBASING)
        if not run.report.dry_run:
            run.live.ledger.note_refetch(owed=False)


def catch_up(run: Backfill, job: Pass = CATCH_UP) -> None:
    """Make a pass over the whole index, and end any changeover that it completes.

    The model is fitted again before the network's vectors go, and after they have come.
    """
    live = run.live
    if live.model.encoder_key and not live.configuration.needed_encoder and not retrain(run):
        publish(run, with_model(live.configuration, SketchModel.builtin()), SketchModel.builtin())
    run.run(job)
    if run.report.dry_run or live.configuration == _settled(live.configuration):
        return
    adds_vectors = neural.NAME in live.configuration.upcoming and not live.model.encoder_key
    if adds_vectors and retrain(run):
        run.run(CATCH_UP)
    configuration = live.configuration
    old = {
        "terms": {stored_name(live.field, "model"): [model_key(each) for each in configuration.models[1:]]}
    }
    if live.count(old):
        run.run(CATCH_UP)
    if live.has_changed() or live.configuration != configuration or live.count(old):
        return
    publish(run, _settled(configuration))
    run.run(CATCH_UP)  # For a write that a proxy had begun under the old configuration.


def _settled(configuration: Configuration) -> Configuration:
    """The configuration once its changeover has ended."""
    ranking = configuration.upcoming or configuration.descriptors
    settled = replace(configuration, models=configuration.models[:1], descriptors=ranking, upcoming=())
    return settled.with_encoder(settled.needed_encoder)

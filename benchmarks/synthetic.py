"""Large indices of mixed descriptors.

Each document takes each section of its blob from a random real picture of one class, so documents are
distinct and cluster much as real ones do. They serve for time and memory, never for recall.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.rig import SETS, Rig
from cbir_plugin.admin.enable import enable
from cbir_plugin.admin.sync import sync
from cbir_plugin.backfill import changeover
from cbir_plugin.backfill.index_field import index_fields
from cbir_plugin.describing import describe
from cbir_plugin.descriptors.table import DEFAULT_DESCRIPTORS
from cbir_plugin.engine.connection import ndjson
from cbir_plugin.ingest.draft import FieldDraft, stored_values
from cbir_plugin.settings import Settings
from cbir_plugin.sketch.model import FIT_SAMPLE, SketchModel
from cbir_plugin.storage.description import Description
from cbir_plugin.storage.state import Stored
from cbir_plugin.storage.values import ROOT

BUCKETS = 1000
"""Each document has a random ``bucket`` below this, so a range on it keeps a known share."""

type Classes = list[list[Description]]

_BATCH = 1000
_VOCABULARY = 20_000
_TITLE_WORDS = 8


def word(rank: int) -> str:
    """The titles' words follow Zipf's law."""
    return f"w{rank}"


@functools.cache
def _classes(data: Path) -> Classes:
    folders = sorted(folder for name in SETS for folder in (data / name).iterdir())
    return [[describe(file.read_bytes()) for file in sorted(folder.iterdir())] for folder in folders]


def _pictures(classes: Classes, names: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    rng = np.random.default_rng(0)
    by_picture = [members for members in classes for _ in members]
    for number in itertools.count():
        members = by_picture[rng.integers(len(by_picture))]
        picks = rng.integers(len(members), size=len(names))
        sections = {name: members[at].sections[name] for name, at in zip(names, picks, strict=True)}
        yield f"mixed/{number}.jpg", Description(sections).pack()


def synthetic_index(rig: Rig, count: int, *extras: str, classes: Classes | None = None) -> str:
    """An enabled one-shard index with ids 0 to count - 1. A kept one is used again.

    ``classes`` must be given with ``extras``, and hold those descriptors.
    """
    index, engine = "-".join(["bench-mixed", *extras, str(count)]), rig.engine
    if rig.exists(index):
        return index
    mapping = {"title": {"type": "text"}, "image": {"type": "keyword"}, "bucket": {"type": "integer"}}
    engine.call(
        "PUT", f"/{index}", {"settings": {"number_of_replicas": 0}, "mappings": {"properties": mapping}}
    )
    classes, names = classes or _classes(rig.data), [*DEFAULT_DESCRIPTORS, *extras]
    enable(engine, index, "image", base=str(rig.data), descriptors=names)
    [live] = index_fields(engine, index, "image")
    sample = [blob for _, blob in itertools.islice(_pictures(classes, names), min(count, FIT_SAMPLE))]
    model = SketchModel.fit(sample, count, encoder=live.configuration.encoder)
    live.publish(changeover.with_model(live.configuration, model), model)

    rng, pictures = np.random.default_rng(1), _pictures(classes, names)
    zipf = 1 / np.arange(1, _VOCABULARY + 1)
    engine.call("PUT", f"/{index}/_settings", {"refresh_interval": "60s"})
    with ThreadPoolExecutor(1) as sender:
        sending = sender.submit(dict)
        for start in range(0, count, _BATCH):
            drafts = []
            for reference, blob in itertools.islice(pictures, min(_BATCH, count - start)):
                drafts.append(FieldDraft({0: reference}, Stored.of({}), live.configuration))
                drafts[-1].settle(0, blob)
            titles = rng.choice(_VOCABULARY, (len(drafts), _TITLE_WORDS), p=zipf / zipf.sum())
            lines = []
            for at, (draft, value) in enumerate(zip(drafts, stored_values(drafts, model), strict=True)):
                source = {"title": " ".join(map(word, titles[at])), "bucket": int(rng.integers(BUCKETS))}
                lines += [
                    {"index": {"_id": start + at}},
                    source | {"image": draft.references[0], ROOT: {"image": value}},
                ]
            assert not sending.result().get("errors")
            sending = sender.submit(
                engine.call, "POST", f"/{index}/_bulk", ndjson(lines), {"filter_path": "errors"}
            )
    engine.call("PUT", f"/{index}/_settings", {"refresh_interval": None})
    engine.call("POST", f"/{index}/_flush")
    sync(engine, index, settings=Settings(allow=(str(rig.data),)))
    return index

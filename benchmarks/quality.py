"""The default ranking's quality, with no engine. It prints the tables of docs/quality.md.

python -m benchmarks.quality --data FOLDER [--queries N] [--only TABLE]
"""

import argparse
import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import imagehash
import numpy as np
from PIL import Image, ImageColor
from threadpoolctl import threadpool_limits

from benchmarks.copies import EDITS
from benchmarks.rig import SETS, table
from cbir_plugin.describing import describe
from cbir_plugin.evaluation import LabelledSet, Measures, measure, read_classes
from cbir_plugin.evaluation.labelled import Positions
from cbir_plugin.evaluation.memory_index import MemoryIndex
from cbir_plugin.images.decoding import decode
from cbir_plugin.ranking.examples import ColorExample, PictureExample, similarity
from cbir_plugin.ranking.query import Query
from cbir_plugin.search.clauses import DEFAULT_K
from cbir_plugin.sketch.model import SketchModel
from cbir_plugin.storage.description import Description

SCANNED = 0.03  # The share of a million documents that the default scan budget covers.
_LIGHT = ("JPEG quality 30", "A third of the size", "Mirrored", "Turned 90 degrees", "10% cropped")
_THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_COLORS = (
    "Black",
    "White",
    "Grey",
    "Red",
    "Green",
    "Blue",
    "Navy Blue",
    "Yellow",
    "Pink",
    "Purple",
    "Orange",
)


@dataclass(frozen=True)
class Collection:
    """A labelled set, described and indexed."""

    folder: Path
    labelled: LabelledSet
    index: MemoryIndex

    @classmethod
    def read(cls, folder: Path) -> Collection:
        labelled = read_classes(folder)
        blobs = [describe((folder / name).read_bytes()).pack() for name in labelled.pictures]
        return cls(folder, labelled, MemoryIndex(blobs))

    def image(self, row: int) -> Image.Image:
        return decode((self.folder / self.labelled.pictures[row]).read_bytes())


def _spread(rows: Positions, count: int) -> Positions:
    return rows[np.linspace(0, len(rows) - 1, min(count, len(rows))).astype(int)]


def _like(index: MemoryIndex, row: int) -> Query:
    return Query(index.model, [PictureExample(Description.unpack(index.blobs[row]))])


def _measure(labelled: LabelledSet, index: MemoryIndex, k: int = DEFAULT_K, diffuse: bool = True) -> Measures:
    rows = [topic.examples[0] for topic in labelled.topics]
    return measure(
        labelled, (index.search(_like(index, row), np.delete(index.rows, row), k, diffuse) for row in rows)
    )


def precision(sets: dict[str, Collection], queries: int) -> Iterator[list[str]]:
    yield ["P@10 (first hit right), %", *sets, "Corel1K MAP, k=1000"]
    for name, model, diffuse in (
        ("Default", None, True),
        ("`diffuse: false`", None, False),
        ("Built-in model", SketchModel.builtin(), True),
    ):
        indices = {key: MemoryIndex(one.index.blobs, model or one.index.model) for key, one in sets.items()}
        found = [
            _measure(one.labelled.sample(queries), indices[key], DEFAULT_K, diffuse)
            for key, one in sets.items()
        ]
        deep = _measure(sets["corel1k"].labelled.sample(queries), indices["corel1k"], 1000, diffuse)
        cells = [f"{100 * one.precision[10]:.1f} ({100 - 100 * one.error_rate:.1f})" for one in found]
        yield [name, *cells, f"{100 * deep.map:.1f}"]


def copies(sets: dict[str, Collection], queries: int) -> Iterator[list[str]]:
    """pHash gets the benefit of ties. So do we where a set holds one picture twice."""
    yield ["Original first, % (pHash)", *sets]
    hashes = {
        name: np.array([imagehash.phash(one.image(row)).hash for row in one.index.rows])
        for name, one in sets.items()
    }
    for label, edit in EDITS.items():
        cells = []
        for name, one in sets.items():
            index, outcomes = one.index, []
            for row in _spread(index.rows, queries // 4):
                data = edit(one.image(row))
                first = index.search(Query(index.model, [PictureExample(describe(data))]), index.rows)[0]
                same = first == row or one.image(first).tobytes() == one.image(row).tobytes()
                bits = (hashes[name] != imagehash.phash(Image.open(io.BytesIO(data))).hash).sum(axis=(1, 2))
                outcomes.append((same, bits[row] == bits.min()))
            cells.append("{:.1f} ({:.0f})".format(*100 * np.mean(outcomes, axis=0)))
        yield [label, *cells]


def scale(sets: dict[str, Collection], queries: int) -> Iterator[list[str]]:
    """Every set counts alike."""
    yield ["Pairs at or above a similarity, %", "Median", *map(str, _THRESHOLDS)]
    random, pairs = np.random.default_rng(0), {}
    for one in sets.values():
        blobs, classes = one.index.blobs, np.array([Path(name).parent.name for name in one.labelled.pictures])
        for row in _spread(one.index.rows, min(queries, 180)):
            others = np.delete(one.index.rows, row)
            kin = others[classes[others] == classes[row]]
            edited = {name: describe(edit(one.image(row))).pack() for name, edit in EDITS.items()}
            hits = one.index.search(_like(one.index, row), others)
            for name, group in {
                "Copies: recompressed, resized, mirrored, turned, 10% cropped": [
                    edited.pop(name) for name in _LIGHT
                ],
                "Copies: cropped further, or brighter": list(edited.values()),
                "A search's first hit": [blobs[hits[0]]],
                "A search's tenth hit": [blobs[hits[9]]],
                "Same class": [blobs[at] for at in random.permutation(kin)[:10]],
                "Another class": [blobs[at] for at in random.choice(np.setdiff1d(others, kin), 10)],
            }.items():
                pairs.setdefault(name, []).extend(similarity(Description.unpack(blobs[row]), group))
    for name, values in pairs.items():
        yield [
            name,
            f"{np.median(values):.2f}",
            *(f"{100 * np.mean(np.array(values) >= bar):.1f}" for bar in _THRESHOLDS),
        ]


def recall(sets: dict[str, Collection], queries: int) -> Iterator[list[str]]:
    """All the sets in one index. A filter keeps a random share of it."""
    blobs = [blob for one in sets.values() for blob in one.index.blobs]
    budget, random = round(SCANNED * len(blobs)), np.random.default_rng(0)
    shares = (1, 0.5, 0.05, 0.001)
    yield [f"Recall@10 in {len(blobs):,} pictures", *(f"Filter keeps {share:.1%}" for share in shares)]
    own = MemoryIndex(blobs)
    sampled = MemoryIndex(blobs, SketchModel.fit(blobs[::2], 1_000_000))
    for name, index, scanned in (
        ("Every code scanned", own, None),
        (f"{budget} codes scanned, {len(own.model.cell_shares)} cells", own, budget),
        (f"The same, {len(sampled.model.cell_shares):,} cells fitted to half the pictures", sampled, budget),
    ):
        found = np.zeros(len(shares))
        rows = _spread(index.rows, queries // 10)
        for row in rows:
            query, shuffled = _like(index, row), random.permutation(np.delete(index.rows, row))
            for at, share in enumerate(shares):
                allowed = shuffled[: round(share * len(blobs))]
                best = index.order(query, index.candidates(query, allowed, DEFAULT_K, scanned))[:10]
                found[at] += np.isin(index.order(query, allowed)[:10], best).mean()
        yield [name, *(f"{total / len(rows):.3f}" for total in found)]


def colors(sets: dict[str, Collection], _: int) -> Iterator[list[str]]:
    """Each CSS colour as the example, judged by the colour that the shop gives for the product."""
    shop = sets["fashion"]
    with shop.folder.with_suffix(".csv").open(encoding="utf-8") as file:
        given = {row["image"]: row["colour"] for row in csv.DictReader(file)}
    labels = np.array([given[name] for name in shop.labelled.pictures])
    yield ["Colour", *_COLORS]
    queries = [
        Query(shop.index.model, [ColorExample(ImageColor.getrgb(name.split()[0]))]) for name in _COLORS
    ]
    hits = [labels[shop.index.search(query, shop.index.rows)[:10]] for query in queries]
    yield [
        "P@10, %",
        *(f"{100 * np.mean(found == name):.0f}" for found, name in zip(hits, _COLORS, strict=True)),
    ]


def main() -> None:
    """Print the tables."""
    tables = {one.__name__: one for one in (precision, copies, scale, recall, colors)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--queries", type=int, default=1000, help="Most queries from one set.")
    parser.add_argument("--only", choices=tables, action="append")
    options = parser.parse_args()
    with threadpool_limits(1):
        sets = {name: Collection.read(options.data / name) for name in SETS}
        for name in options.only or tables:
            head, *rows = tables[name](sets, options.queries)
            table(head, rows)


if __name__ == "__main__":
    main()

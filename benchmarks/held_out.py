"""Quality on pictures that played no part in choosing the defaults. Never tune on these.

They come from Debian's dataset-fashion-mnist, openclipart-png and tuxpaint-stamps-default, installed or
unpacked so that ``--data`` is their usr/share.
"""

import gzip
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import orjson
from PIL import Image
from threadpoolctl import threadpool_limits

from benchmarks.duplicates import quality as duplicates
from benchmarks.quality import SCANNED, Collection, copies
from benchmarks.rig import Rig, open_rig, table
from cbir_plugin.ranking.examples import EVEN_WEIGHTS, PictureExample
from cbir_plugin.ranking.query import LIKELY_COPY, Query
from cbir_plugin.storage.description import Description, Descriptions

_GARMENTS = "datasets/fashion-mnist"
_DRAWINGS = {"openclipart": "openclipart/png", "tuxpaint": "tuxpaint/stamps"}
_LEAST, _MOST = 20, 100
_MOST_PIXELS = 4_000_000
_METHODS = {
    "cbir-plugin": "default",
    "The thesis's three methods together": "ltp+emass+dct2kl:source=pixels",
    "MPEG-7 edge histogram and colour structure": "edge_histogram+color_structure",
    "Colour correlogram": "color_correlogram",
}


def _garments(source: Path, folder: Path, parts: Sequence[str], most: int | None = None) -> None:
    """The first ``most`` pictures of each class in each part."""
    for part in parts:
        labels, pixels = (
            np.frombuffer(gzip.decompress((source / f"{part}-{name}-ubyte.gz").read_bytes()), np.uint8)
            for name in ("labels-idx1", "images-idx3")
        )
        labels, pixels = labels[8:], pixels[16:].reshape(-1, 28, 28)
        for label in np.unique(labels):
            (folder / str(label)).mkdir(parents=True, exist_ok=True)
            for row in np.flatnonzero(labels == label)[:most]:
                Image.fromarray(pixels[row]).save(folder / str(label) / f"{part}-{row}.png")


def _drawings(source: Path, folder: Path) -> None:
    """A class is a folder of the second level. Links, which file one drawing twice, are left out."""
    for topic in sorted(source.glob("*/*/")):
        files = [file for file in sorted(topic.rglob("*.png")) if not file.is_symlink() and _is_small(file)]
        if len(files) >= _LEAST:
            (kept := folder / f"{topic.parent.name}-{topic.name}").mkdir(parents=True)
            for at in np.linspace(0, len(files) - 1, min(len(files), _MOST)).astype(int):
                shutil.copyfile(files[at], kept / f"{at}.png")


def _is_small(png: Path) -> bool:
    """The baselines read every pixel, and a few drawings have hundreds of millions."""
    width, height = np.fromfile(png, ">u4", 2, offset=16).tolist()
    return width * height <= _MOST_PIXELS


def _precision(rig: Rig, folders: list[Path]) -> Iterator[list[str]]:
    yield [
        "Pictures, classes",
        *(f"{len([*each.glob('*/*')])}, {len([*each.iterdir()])}" for each in folders),
    ]
    for title, method in _METHODS.items():
        runs = [rig.command("evaluate", folder, "--method", method, "--json") for folder in folders]
        found = [orjson.loads(run.output) for run in runs]
        yield [title, *(f"{100 * each['precision']['10']:.1f} / {100 * each['map']:.1f}" for each in found)]


def _recall(garments: Collection, queries: int) -> Iterator[list[str]]:
    """An ordinary search that scans the share of a million documents, beside an exact one."""
    index = garments.index
    classes = np.array([Path(name).parent.name for name in garments.labelled.pictures])
    recalls, ordinary_right, exact_right, missed = [], [], [], []
    for row in np.random.default_rng(0).choice(index.rows, queries, replace=False):
        example, others = Description.unpack(index.blobs[row]), np.delete(index.rows, row)
        query = Query(index.model, [PictureExample(example)])
        ordinary = index.order(query, index.candidates(query, others, budget=round(SCANNED * len(others))))
        ordinary, exact = ordinary[:10], index.order(query, others)[:10]
        recalls.append(np.isin(exact, ordinary))
        ordinary_right.append(classes[ordinary] == classes[row])
        exact_right.append(classes[exact] == classes[row])
        lost = Descriptions.unpack([index.blobs[at] for at in exact])
        missed += PictureExample(example).compare(lost, EVEN_WEIGHTS).as_copy[~recalls[-1]].tolist()
    for title, outcomes in {
        "Recall@10": recalls,
        "P@10": ordinary_right,
        "P@10 of `exact`": exact_right,
        "Missed hits that `exact` raised as likely copies": np.array(missed) > LIKELY_COPY,
    }.items():
        yield [title, f"{100 * np.mean(outcomes):.1f}"]


if __name__ == "__main__":
    with open_rig(__doc__, queries=1000) as rig, tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, name) for name in ("fashion-mnist", *_DRAWINGS)]
        _garments(rig.data / _GARMENTS, folders[0], ["t10k"], _MOST)
        for folder in folders[1:]:
            _drawings(rig.data / _DRAWINGS[folder.name], folder)
        table(["P@10 / MAP, %", *(folder.name for folder in folders)], _precision(rig, folders))
        head, *rows = copies({each.name: Collection.read(each) for each in folders}, rig.options.queries)
        table(head, rows)
        duplicates(rig, folders)
        _garments(rig.data / _GARMENTS, Path(scratch, "all"), ["train", "t10k"])
        with threadpool_limits(1):
            everything = Collection.read(Path(scratch, "all"))
            table(["All of Fashion-MNIST", "%"], _recall(everything, rig.options.queries // 5))

"""Quality on pictures that played no part in choosing the defaults. Never tune on these.

They come from Debian's dataset-fashion-mnist, openclipart-png and tuxpaint-stamps-default, installed or
unpacked so that ``--data`` is their usr/share.
"""

import gzip
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import orjson
from PIL import Image

from benchmarks.duplicates import quality as duplicates
from benchmarks.quality import Collection, copies
from benchmarks.rig import Rig, open_rig, table

_DRAWINGS = {"openclipart": "openclipart/png", "tuxpaint": "tuxpaint/stamps"}
_LEAST, _MOST = 20, 100
_MOST_PIXELS = 4_000_000
_METHODS = {
    "cbir-plugin": "default",
    "The thesis's three methods together": "ltp+emass+dct2kl:source=pixels",
    "MPEG-7 edge histogram and colour structure": "edge_histogram+color_structure",
    "Colour correlogram": "color_correlogram",
}


def _garments(source: Path, folder: Path) -> None:
    """The first pictures of each class of the test set."""
    labels, pixels = (
        np.frombuffer(gzip.decompress((source / f"t10k-{name}-ubyte.gz").read_bytes()), np.uint8, offset=head)
        for name, head in (("labels-idx1", 8), ("images-idx3", 16))
    )
    for label in np.unique(labels):
        (folder / str(label)).mkdir(parents=True)
        for row in np.flatnonzero(labels == label)[:_MOST]:
            Image.fromarray(pixels.reshape(-1, 28, 28)[row]).save(folder / str(label) / f"{row}.png")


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


if __name__ == "__main__":
    with open_rig(__doc__, queries=1000) as rig, tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, name) for name in ("fashion-mnist", *_DRAWINGS)]
        _garments(rig.data / "datasets/fashion-mnist", folders[0])
        for folder in folders[1:]:
            _drawings(rig.data / _DRAWINGS[folder.name], folder)
        table(["P@10 / MAP, %", *(folder.name for folder in folders)], _precision(rig, folders))
        head, *rows = copies({each.name: Collection.read(each) for each in folders}, rig.options.queries)
        table(head, rows)
        duplicates(rig, folders)

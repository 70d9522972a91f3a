"""Describing and rescoring, each beside its yardstick, on one core.

python -m benchmarks.kernels --data FOLDER
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from skimage.feature import local_binary_pattern
from sklearn.mixture import GaussianMixture

from benchmarks.copies import jpeg
from benchmarks.rig import table
from benchmarks.timing import side_by_side
from cbir_plugin.describing import describe
from cbir_plugin.descriptors.frame import Frame
from cbir_plugin.descriptors.ltp import ltp_histogram
from cbir_plugin.descriptors.table import DESCRIPTORS
from cbir_plugin.evaluation.memory_index import MemoryIndex
from cbir_plugin.images.decoding import decode
from cbir_plugin.mixtures.emass import emass
from cbir_plugin.ranking.examples import PictureExample
from cbir_plugin.ranking.query import Query
from cbir_plugin.search.clauses import DEFAULT_K
from cbir_plugin.storage.description import Description

_PARTS, _PIXELS, _FLOOR = 16, 2048, 4.0


def _pillow(data: bytes) -> None:
    Image.open(io.BytesIO(data)).load()


def _ms(seconds: float) -> str:
    return f"{seconds * 1000:.2f} ms"


def _describing(files: list[bytes], camera: Path) -> Iterator[list[str]]:
    large = jpeg(decode(camera.read_bytes()).resize((4000, 3000)))
    for name, inputs, target in (("384x256", files, "at most 5"), ("12-megapixel", [large], "under 1")):
        ours, theirs = side_by_side([describe, _pillow], inputs)
        yield [
            f"`describe`, {name} JPEG",
            _ms(ours),
            f"Pillow's decode, {_ms(theirs)}",
            f"{ours / theirs:.2f} times its time",
            target,
        ]


def _mixtures(files: list[bytes]) -> Iterator[list[str]]:
    random = np.random.default_rng(0)
    samples = [random.permutation(np.asarray(decode(data), float).reshape(-1, 3)) for data in files[::5]]

    def fit_ours(pixels: np.ndarray) -> object:
        return emass(pixels[:_PIXELS], _PARTS, floor=_FLOOR)

    def fit_theirs(pixels: np.ndarray) -> object:
        return GaussianMixture(_PARTS, reg_covar=_FLOOR, random_state=0).fit(pixels[:_PIXELS])

    ours, theirs = side_by_side([fit_ours, fit_theirs], samples, rounds=3)
    work = f"EMass, {_PARTS} parts, {_PIXELS:,} pixels"
    yield [
        work,
        _ms(ours),
        f"scikit-learn, {_ms(theirs)}",
        f"{theirs / ours:.0f} times as fast",
        "at least 100",
    ]
    ours = np.mean([fit_ours(pixels).log_density(pixels[-4 * _PIXELS :]).mean() for pixels in samples])
    theirs = np.mean([fit_theirs(pixels).score(pixels[-4 * _PIXELS :]) for pixels in samples])
    gap = f"{(ours - theirs) / abs(theirs):+.2%}"
    yield ["Its held-out log-likelihood", f"{ours:.3f}", f"scikit-learn, {theirs:.3f}", gap, "within 1%"]


def _patterns(files: list[bytes]) -> Iterator[list[str]]:
    greys = [np.array(decode(data).convert("L")) for data in files[::5]]
    ours, theirs = side_by_side([ltp_histogram, lambda grey: local_binary_pattern(grey, 8, 1)], greys)
    yield [
        "LTP, 384x256",
        _ms(ours),
        f"scikit-image's LBP, {_ms(theirs)}",
        f"{theirs / ours:.0f} times as fast",
        "at least 60",
    ]


def _rescoring(paths: list[Path]) -> Iterator[list[str]]:
    index = MemoryIndex([describe(path.read_bytes()).pack() for path in paths])
    searches = []
    for blob in index.blobs[::20]:
        rows = index.candidates(Query(index.model, [PictureExample(Description.unpack(blob))]), index.rows)
        searches.append((blob, [index.blobs[row] for row in rows]))

    def search(one: tuple[bytes, list[bytes]]) -> None:
        query = Query(index.model, [PictureExample(Description.unpack(one[0]))])
        query.probes()
        query.rank(one[1], k=DEFAULT_K)

    (seconds,) = side_by_side([search], searches)
    yield [
        f"Probe, then rescore {DEFAULT_K} candidates",
        _ms(seconds),
        "",
        "",
        "a third of the engine's request",
    ]


def _cold_start() -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as cache:
        for name in ("First search of a process, empty numba cache", "The same, cache filled"):
            start = sum(os.times()[2:4])
            program = "from cbir_plugin.ranking import warm_up; warm_up()"
            subprocess.run(
                [sys.executable, "-c", program], env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True
            )
            yield [name, f"{sum(os.times()[2:4]) - start:.1f} s", "", "", ""]


def _by_descriptor(files: list[bytes]) -> Iterator[list[object]]:
    frames = [Frame.of(decode(data)) for data in files[::5]]
    for name, descriptor in DESCRIPTORS.items():
        if name == "neural":  # It has a benchmark of its own.
            continue
        (extracting,) = side_by_side([descriptor.extract], frames)
        sections = np.resize([descriptor.extract(frame) for frame in frames], (DEFAULT_K, descriptor.size))
        (comparing,) = side_by_side([lambda rows, d=descriptor: d.distance(rows[0], rows)], [sections] * 5)
        yield [f"`{name}`", descriptor.size, _ms(extracting), _ms(comparing)]


def main() -> None:
    """Print the tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    data = parser.parse_args().data
    paths = sorted(data.glob("corel1k/*/*"))
    files = [path.read_bytes() for path in paths[::10]]
    camera = max(data.glob("formats/camera/*.jpg"), key=lambda path: path.stat().st_size)
    rows = [
        *_describing(files, camera),
        *_mixtures(files),
        *_patterns(files),
        *_rescoring(paths),
        *_cold_start(),
    ]
    table(["Work", "Ours", "Beside", "Ratio", "Target"], rows)
    table(
        ["Descriptor", "Bytes", "Extract, from the prepared frame", f"Compare with {DEFAULT_K}"],
        _by_descriptor(files),
    )


if __name__ == "__main__":
    main()

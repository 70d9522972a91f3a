"""`cbir duplicates`: planted copies found and groups that are pure, beside pHash; then time and memory."""

import itertools
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import imagehash
import numpy as np

from benchmarks.planting import PLANTED, Planted, plant
from benchmarks.rig import SETS, Rig, open_rig, table
from benchmarks.synthetic import synthetic_index
from cbir_plugin.admin.enable import enable
from cbir_plugin.duplicates.finding import find_duplicates
from cbir_plugin.engine.target import Target
from cbir_plugin.images.decoding import decode
from cbir_plugin.importing.indexing import import_folder
from cbir_plugin.ranking.examples import similarity
from cbir_plugin.storage.description import Description
from cbir_plugin.storage.values import stored_name, unpack_pictures

_PHASH_BITS = (4, 10)
_SAMPLE = 2000


def our_groups(rig: Rig, planted: Planted) -> list[list[int]]:
    index = "bench-planted"
    rig.delete(index)
    with tempfile.TemporaryDirectory() as folder:
        for number, data in enumerate(planted.files):
            Path(folder, f"{number}.jpg").write_bytes(data)
        import_folder(rig.engine, Path(folder), index)
        enable(rig.engine, index, "image", base=folder)
    groups = find_duplicates(rig.engine, index).groups
    rig.delete(index)
    return [[int(Path(member.key.id).stem) for member in group] for group in groups]


def phash_groups(hashes: np.ndarray, bits: int) -> list[list[int]]:
    """All pairs, grouped around leaders as ours are."""
    near = [np.flatnonzero(np.bitwise_count(hashes ^ one) <= bits).tolist() for one in hashes]
    free, groups = set(range(len(hashes))), []
    for leader in sorted(free, key=lambda picture: -len(near[picture])):
        if leader in free:
            groups.append([picture for picture in near[leader] if picture in free])
            free.difference_update(groups[-1])
    return [group for group in groups if len(group) > 1]


def _percent(outcomes: Sequence[bool]) -> str:
    return f"{100 * np.mean(outcomes):.1f}"


def quality(rig: Rig, folders: Sequence[Path]) -> None:
    methods = ["cbir", *(f"pHash, {bits} bits" for bits in _PHASH_BITS)]
    by_edit: dict[str, dict[str, list[bool]]] = {edit: {method: [] for method in methods} for edit in PLANTED}

    def rows() -> Iterator[list[object]]:
        for folder in folders:
            planted = plant(folder)
            hashes = np.array(
                [int(str(imagehash.phash(decode(data))), 16) for data in planted.files], np.uint64
            )
            results = [our_groups(rig, planted), *(phash_groups(hashes, bits) for bits in _PHASH_BITS)]
            cells = []
            for method, groups in zip(methods, results, strict=True):
                found = planted.found(groups)
                for edit, outcomes in found.items():
                    by_edit[edit][method] += outcomes
                pure = [planted.is_pure(group) for group in groups]
                cells.append(f"{_percent(list(itertools.chain(*found.values())))} / {_percent(pure)}")
            yield [folder.name, len(planted.files), len(planted.edits), *cells]

    table(["Set", "Pictures", "Copies", *(f"{method}: found / pure, %" for method in methods)], rows())
    table(
        ["Copies found, %", *methods],
        ([edit, *map(_percent, each.values())] for edit, each in by_edit.items()),
    )


def cost(rig: Rig, count: int) -> list[object]:
    """All pairs are estimated from the rate of the same comparison on one large batch, its best case."""
    index, name = synthetic_index(rig, count), stored_name("image", "blob")
    hits = Target(rig.engine, index).search({"size": _SAMPLE, "_source": False, "docvalue_fields": [name]})
    blobs = [unpack_pictures(hit["fields"][name][0])[0].blob for hit in hits["hits"]["hits"]]
    seconds = []
    for blob in blobs[:21]:
        started = time.perf_counter()
        similarity(Description.unpack(blob), blobs)
        seconds.append(time.perf_counter() - started)
    all_pairs = np.median(seconds) / len(blobs) * count * (count - 1) / 2
    run = rig.command("duplicates", index, "--json")
    return [
        count,
        f"{run.seconds:.1f}",
        f"{run.megabytes:.0f}",
        f"{all_pairs:.0f}",
        f"{all_pairs / run.seconds:.0f}",
    ]


def main() -> None:
    with open_rig(__doc__, quality=1, small=5000, large=50_000) as rig:
        if rig.options.quality:
            quality(rig, [rig.data / name for name in SETS])
        counts = filter(None, (rig.options.small, rig.options.large))
        table(
            ["Pictures", "Seconds", "Peak MB", "All pairs, seconds", "Ratio"], (cost(rig, n) for n in counts)
        )


if __name__ == "__main__":
    main()

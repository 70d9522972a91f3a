"""How much of Corel1K's classes the DCT methods read from the files' JPEG quality."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.papers_runs import Runs, percent

_SHIFT = 3
_METHODS = ("dct2kl", "low_frequency_dct", "dct2kl:source=pixels")


def leak(corel: Runs, cache: Path) -> Iterator[list[str]]:
    """Both sets of copies lose the same border and are encoded once more; they differ in the tables alone."""
    names = corel.labelled.pictures
    tables = [_tables(corel.folder / name) for name in names]
    kinds = np.unique([repr(table) for table in tables], return_inverse=True)[1]
    classes = np.array(corel.labelled.classes)
    other_class = classes != classes[:, None]
    sets = {
        "As they are": corel,
        "Moved 3 pixels, saved with their own tables": _copies(corel, cache, "own-tables", tables),
        "Moved 3 pixels, all saved with one table": _copies(
            corel, cache, "one-table", tables[:1] * len(names)
        ),
    }
    yield ["Files", *(f"`{method}`" for method in _METHODS)]
    for label, runs in sets.items():
        row = [label]
        for method in _METHODS:
            stranger = np.where(other_class, runs.distances(method), np.inf).argmin(axis=1)
            row.append(f"{percent(runs.measures(method).map)} ({np.mean(kinds[stranger] == kinds):.0%})")
        yield row
    yield ["Chance", *[f"({np.mean((kinds == kinds[:, None])[other_class]):.0%})"] * len(_METHODS)]


def _tables(path: Path) -> dict[int, list[int]]:
    with Image.open(path) as image:
        return image.quantization


def _copies(corel: Runs, cache: Path, label: str, tables: list[dict[int, list[int]]]) -> Runs:
    folder = cache / label
    for name, table in zip(corel.labelled.pictures, tables, strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with Image.open(corel.folder / name) as image:
            # Whole blocks only: a ragged edge would add flat padding to the coefficients.
            box = (_SHIFT, _SHIFT, image.width - 16 + _SHIFT, image.height - 16 + _SHIFT)
            image.crop(box).save(folder / name, qtables=table)
    return Runs(folder, cache)

"""The sketch model: a projection and cells, stored as one immutable JSON document."""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib import resources
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cbir_plugin.descriptors import Batch, is_intact
from cbir_plugin.descriptors.base import Bytes, Floats
from cbir_plugin.errors import CorruptDataError
from cbir_plugin.sketch.fitting import SWATCH_LEVELS, fit_blocks, fit_cells, fit_joint, fit_swatches, nearest
from cbir_plugin.sketch.projection import Projection

CODE_BYTES = 64
FIT_SAMPLE = 16_000
"""How many blobs ``SketchModel.fit`` can use."""
FORMAT = 1
_LEAST_TO_PROJECT = 100  # On fewer pictures, the built-in projection does better than one of their own.
_MOST_CELLS = 4096
_PICTURES_A_CELL = 4
_BATCH = 2048


class SketchModel:
    """Turns descriptors into sketches, and sketches into the codes and cells that the engine searches.

    Arrays are rounded to their stored precision at once, so a model acts the same before and after storing.
    ``id`` is a digest of the stored bytes. ``cell_shares`` is the share of the fitted pictures in each cell,
    and ``population`` the size of the index when it was fitted.
    """

    def __init__(
        self, projection: Projection, centres: Floats, counts: Floats, swatches: Floats, population: int
    ) -> None:
        arrays = {"centres": centres, "counts": counts, "swatches": swatches}
        arrays |= {f"mean{i}": mean for i, mean in enumerate(projection.means)}
        arrays |= {f"axes{i}": axes for i, axes in enumerate(projection.axes)}
        if projection.joint is not None:
            arrays["joint"] = projection.joint
        self._stored = {name: arrays[name].astype("<f2") for name in sorted(arrays)}
        self.project, self._centres, counts, self._swatches = _assemble(self._stored)
        self.cell_shares = counts.astype(np.float64) / counts.sum(dtype=np.float64)
        self.population = int(population)
        digest = hashlib.sha256(f"{FORMAT} {self.population}".encode())
        for name, array in self._stored.items():
            digest.update(f" {name} {list(array.shape)}".encode() + array.tobytes())
        self.id = digest.hexdigest()

    @staticmethod
    @cache
    def builtin() -> SketchModel:
        """The model that serves an index until one is fitted to it."""
        stored = resources.files("cbir_plugin.sketch").joinpath("builtin.json").read_bytes()
        return SketchModel.from_json(json.loads(stored))

    @classmethod
    def fit(cls, blobs: Sequence[bytes], population: int, *, joint: bool = True) -> SketchModel:
        """Fit a model to a sample of an index of ``population`` pictures. The blobs' order does not matter.

        ``joint=False`` learns nothing from neighbours, for a sample that is unlike the pictures to come.
        """
        # A blob ends with its checksum, so this order is both fixed and as good as random.
        sample = sorted(filter(is_intact, blobs), key=lambda blob: (blob[-4:], blob))[:FIT_SAMPLE]
        if not sample:
            return cls.builtin()
        batch = Batch.unpack(sample)
        distinct = np.array([True, *(one != other for one, other in pairwise(sample))])
        sections = {name: rows[distinct] for name, rows in batch.sections.items()}
        if distinct.sum() < _LEAST_TO_PROJECT:
            projection = cls.builtin().project
        else:
            projection = fit_blocks(sections)
            if joint:
                projection = replace(projection, joint=fit_joint(projection(sections)))
        sketches = projection(batch.sections)
        cells = min(16 * population**0.5, distinct.sum() / _PICTURES_A_CELL, _MOST_CELLS)
        centres = fit_cells(sketches[distinct], max(round(cells), 1))
        counts = np.bincount(nearest(sketches, centres), minlength=len(centres))
        swatches = fit_swatches(sketches[distinct], sections["color"])
        return cls(
            projection, centres[counts > 0], counts[counts > 0].astype(np.float32), swatches, population
        )

    def to_json(self) -> dict[str, Any]:
        """The stored form. Each array is its shape and its little-endian half floats, in base64."""
        arrays = {
            name: {"shape": list(array.shape), "data": base64.b64encode(array.tobytes()).decode()}
            for name, array in self._stored.items()
        }
        return {"format": FORMAT, "id": self.id, "population": self.population, "arrays": arrays}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> SketchModel:
        """Read the stored form, or raise ``CorruptDataError``."""
        try:
            if stored["format"] != FORMAT:
                raise ValueError(f"it has format {stored['format']}, and this release reads format {FORMAT}")
            arrays = {
                name: np.frombuffer(base64.b64decode(array["data"]), "<f2").reshape(array["shape"])
                for name, array in stored["arrays"].items()
            }
            model = cls(*_assemble(arrays), stored["population"])
            if model.id != stored["id"]:
                raise ValueError("it fails its checksum")
        except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
            raise CorruptDataError(
                f"the sketch model cannot be read ({error}); `cbir reindex --retrain` fits a new one"
            ) from None
        return model

    def encode(self, blobs: Sequence[bytes]) -> tuple[Bytes, NDArray[np.intp]]:
        """The code, shaped (n, ``CODE_BYTES``), and the cell of each blob."""
        codes, cells = np.empty((len(blobs), CODE_BYTES), np.uint8), np.empty(len(blobs), np.intp)
        for start in range(0, len(blobs), _BATCH):
            rows = slice(start, start + _BATCH)
            sketches = self.project(Batch.unpack(blobs[rows]).sections)
            codes[rows], cells[rows] = self.codes(sketches), nearest(sketches, self._centres)
        return codes, cells

    def codes(self, sketches: Floats) -> Bytes:
        """The signs of the rotated sketches. Their Hamming distance grows with the sketches' angle."""
        return np.packbits(sketches @ _rotation()[: sketches.shape[1]] > 0, axis=1)

    def color_sketches(self, rgb: tuple[int, int, int]) -> Floats:
        """A sketch, shaped (1, width), near those of the pictures in which this colour is prominent."""
        shares = np.maximum(1 - np.abs(np.array(rgb)[:, None] - SWATCH_LEVELS) / SWATCH_LEVELS[1], 0)
        return (np.einsum("r,g,b->rgb", *shares).reshape(1, -1) @ self._swatches).astype(np.float32)

    def cell_cosines(self, sketches: Floats) -> Floats:
        """How near each sketch is to each cell's centre, shaped (n, cells)."""
        return (self._centres @ sketches.T).T


def _assemble(stored: Mapping[str, NDArray[np.float16]]) -> tuple[Projection, Floats, Floats, Floats]:
    arrays = {name: array.astype(np.float32) for name, array in stored.items()}
    blocks = range(sum(name.startswith("mean") for name in arrays))
    means, axes = (tuple(arrays[f"{kind}{i}"] for i in blocks) for kind in ("mean", "axes"))
    return (
        Projection(means, axes, arrays.get("joint")),
        arrays["centres"],
        arrays["counts"],
        arrays["swatches"],
    )


@cache
def _rotation() -> Floats:
    """A fixed orthogonal matrix, up to scale, that is exactly the same on every machine."""
    size = 8 * CODE_BYTES
    signs = np.unpackbits(np.frombuffer(hashlib.shake_128(b"cbir sketch").digest(size // 4), np.uint8))
    first, second = 1 - 2 * signs.reshape(2, size, 1).astype(np.float32)
    hadamard = 1 - 2 * (np.bitwise_count(np.arange(size)[:, None] & np.arange(size)) % 2).astype(np.float32)
    return (first * hadamard) @ (second * hadamard)

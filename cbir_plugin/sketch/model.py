"""The sketch model: a projection and cells, fitted to an index's own pictures."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from importlib import resources
from itertools import pairwise, starmap

import numpy as np
from numpy.typing import NDArray

from cbir_plugin.descriptors.base import Bytes, Floats
from cbir_plugin.json_text import Json
from cbir_plugin.sketch.fitting import SWATCH_LEVELS, fit_blocks, fit_cells, fit_joint, fit_swatches, nearest
from cbir_plugin.sketch.projection import PAPERS_INPUTS, Input, Projection
from cbir_plugin.storage.description import REQUIRED, Descriptions, is_intact
from cbir_plugin.storage.model import StoredModel
from cbir_plugin.storage.values import CODE_BYTES

FIT_SAMPLE = 16_000
"""How many blobs ``SketchModel.fit`` can use."""
_LEAST_TO_PROJECT = 100  # On fewer pictures, the built-in projection does better than one of their own.
_MOST_CELLS = 4096
_PICTURES_A_CELL = 4
_BATCH = 2048


class SketchModel:
    """Turns descriptors into sketches, and sketches into the codes and cells that the engine searches.

    It is always built from its stored form, so it acts the same before and after storing. ``cell_shares`` is
    the share of the fitted pictures in each cell, and ``population`` the size of the index at that time.
    """

    def __init__(self, stored: StoredModel) -> None:
        self.id, self.population, self.to_json = stored.id, stored.population, stored.to_json
        arrays = {name: array.astype(np.float32) for name, array in stored.arrays.items()}
        inputs = PAPERS_INPUTS if stored.inputs is None else tuple(starmap(Input, stored.inputs["blocks"]))
        self.descriptors = tuple(dict.fromkeys(each.descriptor for each in inputs))
        self.project = Projection.of(inputs, arrays)
        self._centres, self._swatches = arrays["centres"], arrays["swatches"]
        self.cell_shares = arrays["counts"].astype(np.float64) / arrays["counts"].sum(dtype=np.float64)

    @classmethod
    def from_json(cls, stored: Json) -> SketchModel:
        return cls(StoredModel.from_json(stored))

    @staticmethod
    @cache
    def builtin() -> SketchModel:
        """The model that serves an index until one is fitted to it."""
        stored = resources.files("cbir_plugin.sketch").joinpath("builtin.json").read_bytes()
        return SketchModel.from_json(json.loads(stored))

    @classmethod
    def fit(
        cls,
        blobs: Sequence[bytes],
        population: int,
        *,
        joint: bool = True,
        inputs: tuple[Input, ...] = PAPERS_INPUTS,
    ) -> SketchModel:
        """Fit a model to a sample of an index of ``population`` pictures. The blobs' order does not matter.

        ``joint=False`` learns nothing from neighbours, for a sample that is unlike the pictures to come.
        """
        # A blob ends with its checksum, so this order is both fixed and as good as random.
        sample = sorted(filter(is_intact, blobs), key=lambda blob: (blob[-4:], blob))[:FIT_SAMPLE]
        if not sample:
            return cls.builtin()
        batch = Descriptions.unpack(sample, [*REQUIRED, *(each.descriptor for each in inputs)])
        distinct = np.array([True, *(one != other for one, other in pairwise(sample))])
        sections = {name: rows[distinct] for name, rows in batch.sections.items()}
        if distinct.sum() < _LEAST_TO_PROJECT:
            projection = cls.builtin().project
        else:
            projection = fit_blocks(inputs, sections)
            if joint:
                projection = replace(projection, joint=fit_joint(projection(sections)))
        sketches = projection(batch.sections)
        cells = min(16 * population**0.5, distinct.sum() / _PICTURES_A_CELL, _MOST_CELLS)
        centres = fit_cells(sketches[distinct], max(round(cells), 1))
        counts = np.bincount(nearest(sketches, centres), minlength=len(centres))
        swatches = fit_swatches(sketches[distinct], sections["color"])
        arrays: dict[str, NDArray[np.number]] = projection.arrays() | {
            "centres": centres[counts > 0],
            "counts": counts[counts > 0],
            "swatches": swatches,
        }
        named = None if projection.inputs == PAPERS_INPUTS else {"blocks": list(map(list, projection.inputs))}
        return cls(
            StoredModel(int(population), named, {name: each.astype("<f2") for name, each in arrays.items()})
        )

    def encode(self, blobs: Sequence[bytes]) -> tuple[Bytes, NDArray[np.intp]]:
        """The code, shaped (n, ``CODE_BYTES``), and the cell of each blob."""
        codes, cells = np.empty((len(blobs), CODE_BYTES), np.uint8), np.empty(len(blobs), np.intp)
        for start in range(0, len(blobs), _BATCH):
            rows = slice(start, start + _BATCH)
            sketches = self.project(Descriptions.unpack(blobs[rows], self.descriptors).sections)
            codes[rows], cells[rows] = self.codes(sketches), nearest(sketches, self._centres)
        return codes, cells

    def codes(self, sketches: Floats) -> Bytes:
        """The signs of the rotated sketches. Their Hamming distance grows with the sketches' angle."""
        return np.packbits(sketches @ _rotation(sketches.shape[1]) > 0, axis=1)

    def color_sketches(self, rgb: tuple[int, int, int]) -> Floats:
        """A sketch, shaped (1, width), near those of the pictures in which this colour is prominent."""
        shares = np.maximum(1 - np.abs(np.array(rgb)[:, None] - SWATCH_LEVELS) / SWATCH_LEVELS[1], 0)
        return (np.einsum("r,g,b->rgb", *shares).reshape(1, -1) @ self._swatches).astype(np.float32)

    def cell_cosines(self, sketches: Floats) -> Floats:
        """How near each sketch is to each cell's centre, shaped (n, cells)."""
        return (self._centres @ sketches.T).T


@cache
def _rotation(width: int) -> Floats:
    """Part of a fixed orthogonal matrix, shaped (width, bits). It is exactly the same on every machine."""
    size = max(8 * CODE_BYTES, 1 << (width - 1).bit_length())
    signs = np.unpackbits(np.frombuffer(hashlib.shake_128(b"cbir sketch").digest(size // 4), np.uint8))
    first, second = 1 - 2 * signs.reshape(2, size, 1).astype(np.float32)
    hadamard = 1 - 2 * (np.bitwise_count(np.arange(size)[:, None] & np.arange(size)) % 2).astype(np.float32)
    return (first * hadamard)[:width] @ (second * hadamard)[:, : 8 * CODE_BYTES]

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

from cbir_plugin.descriptors import neural
from cbir_plugin.descriptors.base import Bytes, Floats
from cbir_plugin.json_text import Json
from cbir_plugin.sketch.fitting import (
    SWATCH_LEVELS,
    fit_blocks,
    fit_cells,
    fit_joint,
    fit_slopes,
    fit_swatches,
    fit_vector_axes,
    nearest,
)
from cbir_plugin.sketch.projection import PAPERS_INPUTS, Input, Projection, Sketcher, VectorProjection, unit
from cbir_plugin.storage.description import REQUIRED, Descriptions, is_intact
from cbir_plugin.storage.encoder import Checkpoint
from cbir_plugin.storage.model import StoredModel
from cbir_plugin.storage.values import CODE_BYTES

FIT_SAMPLE = 16_000
"""How many blobs ``SketchModel.fit`` can use."""
_LEAST_TO_PROJECT = 100  # On fewer pictures, the built-in projection does better than one of their own.
_MOST_CELLS = 4096
_PICTURES_A_CELL = 4
_BATCH = 2048
_WORD_RIDGE = 0.03  # Words often point along the weak directions, so those are damped little.


class SketchModel:
    """Turns descriptors into sketches, and sketches into the codes and cells that the engine searches.

    It is always built from its stored form, so it acts the same before and after storing. ``cell_shares`` is
    the share of the fitted pictures in each cell, and ``population`` the size of the index at that time.
    """

    def __init__(self, stored: StoredModel) -> None:
        self.id, self.population, self.to_json = stored.id, stored.population, stored.to_json
        arrays = {name: array.astype(np.float32) for name, array in stored.arrays.items()}
        inputs = stored.inputs or {"blocks": PAPERS_INPUTS}
        self.encoder_key = bytes.fromhex(inputs["encoder"]) if "encoder" in inputs else None
        self.project = Sketcher(
            Projection.of(tuple(starmap(Input, inputs["blocks"])), arrays),
            VectorProjection(self.encoder_key, arrays["vector_mean"], arrays["vector_axes"])
            if self.encoder_key
            else None,
        )
        self.descriptors = self.project.descriptors
        self._word_slopes = arrays.get("word_slopes")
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
        encoder: Checkpoint | None = None,
    ) -> SketchModel:
        """Fit a model to a sample of an index of ``population`` pictures. The blobs' order does not matter.

        ``joint=False`` learns nothing from neighbours, for a sample that is unlike the pictures to come.
        The vectors of ``encoder`` join the sketch, if enough pictures have one.
        """
        # A blob ends with its checksum, so this order is both fixed and as good as random.
        sample = sorted(filter(is_intact, blobs), key=lambda blob: (blob[-4:], blob))[:FIT_SAMPLE]
        if not sample:
            return cls.builtin()
        batch = Descriptions.unpack(sample, [*REQUIRED, neural.NAME, *(each.descriptor for each in inputs)])
        distinct = np.array([True, *(one != other for one, other in pairwise(sample))])
        sections = {name: rows[distinct] for name, rows in batch.sections.items()}
        if distinct.sum() < _LEAST_TO_PROJECT:
            projection = cls.builtin().project.papers
        else:
            projection = fit_blocks(inputs, sections)
            if joint:
                projection = replace(projection, joint=fit_joint(projection(sections)))
        sketcher = Sketcher(projection, _fit_vectors(sections[neural.NAME], encoder) if encoder else None)
        sketches = sketcher(batch.sections)
        cells = min(16 * population**0.5, distinct.sum() / _PICTURES_A_CELL, _MOST_CELLS)
        centres = fit_cells(sketches[distinct], max(round(cells), 1))
        counts = np.bincount(nearest(sketches, centres), minlength=len(centres))
        swatches = fit_swatches(sketches[distinct], sections["color"])
        arrays: dict[str, NDArray[np.number]] = projection.arrays() | {
            "centres": centres[counts > 0],
            "counts": counts[counts > 0],
            "swatches": swatches,
        }
        blocks = {"blocks": list(map(list, projection.inputs))}
        named: Json | None = None if projection.inputs == PAPERS_INPUTS else blocks
        if side := sketcher.vectors:
            vectors = neural.vectors(sections[neural.NAME], side.key, len(side.mean))
            slopes = fit_slopes(sketches[distinct], vectors.T, _WORD_RIDGE)
            arrays |= {"vector_mean": side.mean, "vector_axes": side.axes, "word_slopes": slopes}
            named = blocks | {"encoder": side.key.hex()}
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

    def word_sketches(self, vector: Floats) -> Floats:
        """A sketch, shaped (1, width), near those of the pictures whose vectors are nearest to some words'.

        Words lie far from all pictures, so projecting them as a picture would find less.
        """
        if self._word_slopes is None or len(self._word_slopes) != len(vector):
            return np.zeros((1, self._centres.shape[1]), np.float32)
        return unit(vector[None] @ self._word_slopes, 1e-12)

    def cell_cosines(self, sketches: Floats) -> Floats:
        """How near each sketch is to each cell's centre, shaped (n, cells)."""
        return (self._centres @ sketches.T).T


def _fit_vectors(sections: Bytes, encoder: Checkpoint) -> VectorProjection | None:
    vectors = neural.vectors(sections[neural.made_by(sections, encoder.key)], encoder.key, encoder.width)
    if len(vectors) < _LEAST_TO_PROJECT:
        return None
    mean = vectors.mean(axis=0)
    return VectorProjection(encoder.key, mean, fit_vector_axes(vectors - mean))


@cache
def _rotation(width: int) -> Floats:
    """Part of a fixed orthogonal matrix, shaped (width, bits). It is exactly the same on every machine."""
    size = max(8 * CODE_BYTES, 1 << (width - 1).bit_length())
    signs = np.unpackbits(np.frombuffer(hashlib.shake_128(b"cbir sketch").digest(size // 4), np.uint8))
    first, second = 1 - 2 * signs.reshape(2, size, 1).astype(np.float32)
    hadamard = 1 - 2 * (np.bitwise_count(np.arange(size)[:, None] & np.arange(size)) % 2).astype(np.float32)
    return (first * hadamard)[:width] @ (second * hadamard)[:, : 8 * CODE_BYTES]

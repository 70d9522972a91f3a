"""The sketch model."""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import resources
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cbir_plugin.descriptors import Batch
from cbir_plugin.descriptors.base import Bytes, Floats
from cbir_plugin.descriptors.table import DEFAULTS
from cbir_plugin.errors import CorruptDataError

CODE_BYTES = 64
FIT_SAMPLE = 20_000


def _unit(x: Floats) -> Floats:
    return x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-6)


def _blocks(sections: Mapping[str, Bytes]) -> list[Floats]:
    return [block for d in DEFAULTS for block in d.features(sections[d.name])]


class SketchModel:
    """Turns descriptors into sketches, codes and cells."""

    def __init__(self, arrays: Mapping[str, Floats]) -> None:
        self._arrays = {name: a.astype("<f2").astype("f4") for name, a in arrays.items()}
        self.id = hashlib.sha256(json.dumps(self.to_json(), sort_keys=True).encode()).hexdigest()
        self.cell_shares = self._arrays["shares"] / self._arrays["shares"].sum()
        self._rotation = np.random.default_rng(0).normal(size=(self._arrays["cells"].shape[1], 512))

    @classmethod
    @cache
    def builtin(cls) -> "SketchModel":
        return cls.from_json(json.loads(resources.files(__package__).joinpath("builtin.json").read_bytes()))

    @classmethod
    def fit(cls, blobs: Sequence[bytes], population: int) -> "SketchModel":
        arrays, parts = {}, []
        for i, block in enumerate(_blocks(Batch.unpack(blobs).sections)):
            arrays[f"mean{i}"] = mean = block.mean(0)
            values, vectors = np.linalg.eigh((block - mean).T @ (block - mean) / len(block))
            arrays[f"axes{i}"] = vectors[:, -32:] * (np.abs(values[-32:]) + 1e-4) ** -0.25
            parts.append(_unit((block - mean) @ arrays[f"axes{i}"]))
        x = _unit(np.hstack(parts))
        cells = x[:: max(len(x) // max(round(population**0.5), 1), 1)]
        shares = np.bincount((x @ cells.T).argmax(1), minlength=len(cells)) / len(x)
        return cls(arrays | {"cells": cells, "shares": shares})

    def to_json(self) -> dict[str, Any]:
        return {
            name: {"shape": list(a.shape), "data": base64.b64encode(a.astype("<f2").tobytes()).decode()}
            for name, a in self._arrays.items()
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "SketchModel":
        try:
            return cls(
                {
                    name: np.frombuffer(base64.b64decode(a["data"]), "<f2").reshape(a["shape"])
                    for name, a in stored.items()
                }
            )
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise CorruptDataError(f"the sketch model cannot be read: {error}") from None

    def sketch(self, sections: Mapping[str, Bytes]) -> Floats:
        a = self._arrays
        parts = [_unit((b - a[f"mean{i}"]) @ a[f"axes{i}"]) for i, b in enumerate(_blocks(sections))]
        return _unit(np.hstack(parts))

    def codes(self, sketches: Floats) -> Bytes:
        return np.packbits(sketches @ self._rotation > 0, axis=1)

    def cell_scores(self, sketches: Floats) -> Floats:
        return sketches @ self._arrays["cells"].T

    def encode(self, blobs: Sequence[bytes]) -> tuple[Bytes, NDArray[np.intp]]:
        sketches = self.sketch(Batch.unpack(blobs).sections)
        return self.codes(sketches), self.cell_scores(sketches).argmax(1)

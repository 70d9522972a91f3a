"""The stored form of a sketch model: a header, and arrays of half floats. Its id is a hash of both."""

import base64
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import orjson
from numpy.typing import NDArray

from cbir_plugin.errors import CorruptDataError, LaterReleaseError
from cbir_plugin.json_text import Json

_NEWEST_FORMAT = 2


@dataclass(frozen=True)
class StoredModel:
    """``inputs`` says what the model reads. In format 1 it is None, and means the six first descriptors."""

    population: int
    inputs: Json | None
    arrays: Mapping[str, NDArray[np.float16]]

    @property
    def format(self) -> int:
        return 1 if self.inputs is None else 2

    @cached_property
    def id(self) -> str:
        digest = hashlib.sha256(f"{self.format} {self.population}".encode())
        if self.inputs is not None:
            digest.update(orjson.dumps(self.inputs, option=orjson.OPT_SORT_KEYS))
        for name, array in sorted(self.arrays.items()):
            digest.update(f" {name} {list(array.shape)}".encode() + array.tobytes())
        return digest.hexdigest()

    def to_json(self) -> Json:
        arrays = {
            name: {"shape": list(array.shape), "data": base64.b64encode(array.tobytes()).decode()}
            for name, array in sorted(self.arrays.items())
        }
        inputs = {} if self.inputs is None else {"inputs": self.inputs}
        return {
            "format": self.format,
            "id": self.id,
            "population": self.population,
            **inputs,
            "arrays": arrays,
        }

    @classmethod
    def from_json(cls, stored: Json) -> StoredModel:
        """Raises CorruptDataError or LaterReleaseError."""
        try:
            if stored["format"] > _NEWEST_FORMAT:
                raise LaterReleaseError(
                    f"the sketch model has format {stored['format']}; upgrade cbir-plugin"
                )
            arrays = {
                name: np.frombuffer(base64.b64decode(array["data"]), "<f2").reshape(array["shape"])
                for name, array in stored["arrays"].items()
            }
            model = cls(stored["population"], stored.get("inputs"), arrays)
            if (model.id, model.format) != (stored["id"], stored["format"]):
                raise ValueError("it fails its checksum")
        except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
            raise CorruptDataError(
                f"the sketch model cannot be read ({error}); `cbir reindex --retrain` fits a new one"
            ) from None
        return model

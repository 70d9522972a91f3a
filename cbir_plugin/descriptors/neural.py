"""A neural network's vector of the picture.

The section is the key of the encoder (4 bytes), that encoder's typical distance between unrelated photos
(1 byte, in 200ths), and the square roots of the vector's values as signed bytes. A few values are far larger
than the rest, for which plain bytes would leave too few steps. ``cbir_plugin.neural`` runs the network.
"""

import numpy as np
from numpy.typing import NDArray

from cbir_plugin.descriptors.base import Bytes, Descriptor, Floats, Frame
from cbir_plugin.errors import UsageError

NAME = "neural"
KEY_BYTES = 4
_HEAD = KEY_BYTES + 1
_TYPICAL_STEPS = 200


def pack(vector: Floats, key: bytes, typical: float) -> bytes:
    levels = np.rint(127 * np.sign(vector) * np.sqrt(np.abs(vector) / np.abs(vector).max())).astype(np.int8)
    return key + bytes([round(typical * _TYPICAL_STEPS)]) + levels.tobytes()


def made_by(sections: Bytes, key: bytes) -> NDArray[np.bool_]:
    return (sections[:, :KEY_BYTES] == np.frombuffer(key, np.uint8)).all(axis=1)


def vectors(sections: Bytes, key: bytes, width: int) -> Floats:
    """Unit vectors, shaped (n, width). A section that is absent, or from another encoder, gives zeros."""
    rows = np.zeros((len(sections), width), np.float32)
    levels = sections[:, _HEAD : _HEAD + width].view(np.int8)
    rows[:, : levels.shape[1]] = levels
    rows *= np.abs(rows)
    return rows * (made_by(sections, key) / np.sqrt(np.vecdot(rows, rows) + 1e-9)).astype(np.float32)[:, None]


def _distance(query: Bytes, sections: Bytes) -> Floats:
    """One minus the cosine, over its typical value. Another encoder's vector counts as unrelated."""
    key, width = query[:KEY_BYTES].tobytes(), len(query) - _HEAD
    cosines = vectors(sections, key, width) @ vectors(query[None], key, width)[0]
    distances = (1 - cosines).clip(0) * _TYPICAL_STEPS / max(int(query[KEY_BYTES]), 1)
    return np.where(made_by(sections, key), distances, 1).astype(np.float32)


def _extract(_: Frame) -> Bytes:
    raise UsageError("the neural descriptor needs an encoder; name it in --descriptors")


DESCRIPTOR = Descriptor(
    name=NAME, tag=64, size=_HEAD + 768, varies=True, extract=_extract, distance=_distance, weight=12
)

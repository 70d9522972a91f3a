"""What a descriptor is: a way from pixels to bytes, and a distance between such bytes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cbir_plugin.descriptors.frame import Frame

__all__ = ["Bytes", "Descriptor", "Floats", "Frame", "SketchedDescriptor"]

type Bytes = NDArray[np.uint8]
type Floats = NDArray[np.float32]


@dataclass(frozen=True, kw_only=True)
class Descriptor:
    """One entry of the table of descriptors.

    ``tag`` names its section in the stored blob and never changes. ``extract`` gives ``size`` bytes,
    or about as many if the section ``varies``.
    ``distance`` takes the query's section, shaped (size,), and the candidates', shaped (n, size), and
    gives n finite distances, 0 for the query itself, whatever the bytes hold. ``typical`` is about the
    median distance between unrelated photos, which puts all descriptors on one scale. ``weight`` is its
    weight in a query that gives none.
    """

    name: str
    tag: int
    size: int
    extract: Callable[[Frame], Bytes]
    distance: Callable[[Bytes, Bytes], Floats]
    typical: float = 1.0
    varies: bool = False
    weight: float = 1.0

    def extract_many(self, frames: Sequence[Frame]) -> list[Bytes]:
        """The sections of a batch of pictures."""
        return [self.extract(frame) for frame in frames]


@dataclass(frozen=True, kw_only=True)
class SketchedDescriptor(Descriptor):
    """A default descriptor, which is also part of the sketch.

    ``features`` turns sections, shaped (n, size), into blocks of vectors that a mirror image leaves
    unchanged; the sketch whitens each block on its own. ``turn`` gives the section of the same picture
    turned a quarter anticlockwise.
    """

    features: Callable[[Bytes], list[Floats]]
    turn: Callable[[Bytes], Bytes]

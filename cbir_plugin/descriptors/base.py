"""What a descriptor is: a way from pixels to a fixed number of bytes, and a distance between such bytes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Frame:
    """An upright sRGB picture at the working size. ``rgb`` is C-contiguous, shaped (height, width, 3)."""

    rgb: Bytes


@dataclass(frozen=True, kw_only=True)
class Descriptor:
    """One entry of the table of descriptors.

    ``tag`` names its section in the stored blob and never changes. ``extract`` gives ``size`` bytes.
    ``distance`` takes the query's section, shaped (size,), and the candidates', shaped (n, size), and
    gives n finite distances, 0 for the query itself, whatever the bytes hold.
    """

    name: str
    tag: int
    size: int
    extract: Callable[[Frame], Bytes]
    distance: Callable[[Bytes, Bytes], Floats]

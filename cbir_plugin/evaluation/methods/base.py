"""What a method is: a way from a picture to features, and distances between them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import Field

from cbir_plugin.descriptors.base import Bytes
from cbir_plugin.evaluation.labelled import Positions
from cbir_plugin.images.decoding import decode
from cbir_plugin.settings import Settings

LARGEST_AREA = 1_000_000
SMALLEST_SIDE = 32

Levels = Annotated[int, Field(ge=2, le=256)]
type Distances = Callable[[Positions], NDArray[np.floating[Any]]]
"""From q pictures of a collection to all n of them, shaped (q, n)."""


class Picture:
    """A file, and its pixels at the size that the papers use: the file's own.

    A picture above ``LARGEST_AREA`` is reduced to it, and a side below ``SMALLEST_SIDE`` is padded.
    """

    def __init__(self, data: bytes, settings: Settings) -> None:
        self.data = data
        self.settings = settings
        image = decode(data, area=LARGEST_AREA, settings=settings)
        scale = math.sqrt(LARGEST_AREA / (image.width * image.height))
        if scale < 1:
            image = image.resize((math.ceil(image.width * scale), math.ceil(image.height * scale)))
        padding = [(0, max(0, SMALLEST_SIDE - side)) for side in (image.height, image.width)]
        self.rgb: Bytes = np.pad(np.asarray(image), [*padding, (0, 0)], mode="edge")

    def grey(self, levels: int = 256) -> Bytes:
        """The luma, in ``levels`` groups of equal width."""
        groups = [level * levels // 256 for level in range(256)]
        return np.array(Image.fromarray(self.rgb).convert("L").point(groups))

    def colors(self, levels: int) -> NDArray[np.intp]:
        """Each pixel's cell in an RGB cube with ``levels`` cells a side."""
        red, green, blue = np.moveaxis(self.rgb.astype(np.uint16) * levels >> 8, 2, 0)
        return (red.astype(np.intp) * levels + green) * levels + blue


@dataclass(frozen=True)
class Method[Features]:
    """``compare`` takes a whole collection's features, so that it can prepare them once."""

    extract: Callable[[Picture], Features]
    compare: Callable[[Sequence[Features]], Distances]

"""The picture that descriptors see: one working area, so that size and the JPEG grid do not matter."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cbir_plugin.descriptors.filters import Pixels, halve, responses
from cbir_plugin.jit import kernel

WORKING_AREA = 44_000
_SIDE_STEP = 16  # Sides are multiples of this, so that blocks and halvings fit exactly.
_MOST_ASPECT = 9.0  # Thinner pictures are stretched.


@dataclass(frozen=True)
class Frame:
    """An upright sRGB picture at the working size. ``rgb`` is C-contiguous, shaped (height, width, 3)."""

    rgb: Pixels

    @classmethod
    def of(cls, image: Image.Image) -> Frame:
        """Resize an RGB image to about ``WORKING_AREA`` pixels, with a triangle filter."""
        stretch = min(max(image.width / image.height, 1 / _MOST_ASPECT), _MOST_ASPECT) ** 0.5
        width, height = (
            round(WORKING_AREA**0.5 * s / _SIDE_STEP) * _SIDE_STEP for s in (stretch, 1 / stretch)
        )
        factors = max(image.width // (2 * width), 1), max(image.height // (2 * height), 1)
        if factors != (1, 1):
            image = image.reduce(factors)
        source = np.frombuffer(image.tobytes(), np.uint8).reshape(image.height, -1)
        rgb = np.empty((height, width, 3), np.uint8)
        _resize(source, *_taps(image.height, height), *_taps(image.width, width), rgb)
        return cls(rgb)

    @cached_property
    def ycc(self) -> Pixels:
        """The Y, Cb and Cr planes of JPEG, shaped (3, height, width)."""
        planes = np.empty((3, *self.rgb.shape[:2]), np.uint8)
        _to_ycc(self.rgb.reshape(-1), planes.reshape(3, -1))
        return planes

    @cached_property
    def half(self) -> Pixels:
        """``ycc`` at half the width and height."""
        return halve(self.ycc)

    @cached_property
    def quarter(self) -> Pixels:
        """``ycc`` at a quarter of the width and height."""
        return halve(self.half)

    @cached_property
    def contrast(self) -> NDArray[np.float32]:
        """The ``responses`` of Y at full, half and quarter size, each on the grid of ``quarter``."""
        return np.array(
            [responses(self.ycc[0], 4), responses(self.half[0], 2), responses(self.quarter[0], 1)]
        )


@lru_cache(maxsize=256)
def _taps(source: int, target: int) -> tuple[NDArray[np.uint32], NDArray[np.float32]]:
    """For each target pixel, the first source pixel under the filter and the weights from there on."""
    reach = max(source / target, 1.0)
    count = min(int(np.ceil(2 * reach)), source)
    centres = (np.arange(target) + 0.5) * source / target - 0.5
    first = np.clip(np.floor(centres - reach) + 1, 0, source - count)
    weights = np.maximum(1 - np.abs(first[:, None] + np.arange(count) - centres[:, None]) / reach, 0)
    return first.astype(np.uint32), (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


@kernel
def _resize(
    source: Pixels,
    tops: NDArray[np.uint32],
    down: NDArray[np.float32],
    lefts: NDArray[np.uint32],
    across: NDArray[np.float32],
    out: Pixels,
) -> None:
    line = np.empty(source.shape[1], np.float32)
    for y in range(out.shape[0]):
        for i in range(len(line)):
            line[i] = 0.5  # Rounds the result, because the weights add up to 1.
        for tap in range(down.shape[1]):
            weight, row = down[y, tap], source[tops[y] + tap]
            for i in range(len(line)):
                line[i] += weight * np.float32(row[i])
        for x in range(out.shape[1]):
            red = green = blue = np.float32(0)
            for tap in range(across.shape[1]):
                weight, at = across[x, tap], 3 * (lefts[x] + tap)
                red += weight * line[np.uint64(at)]
                green += weight * line[np.uint64(at + 1)]
                blue += weight * line[np.uint64(at + 2)]
            out[y, x, 0], out[y, x, 1], out[y, x, 2] = np.int32(red), np.int32(green), np.int32(blue)


@kernel
def _to_ycc(rgb: Pixels, planes: Pixels) -> None:
    luma, blueness, redness = planes[0], planes[1], planes[2]
    for i in range(len(luma)):
        red, green, blue = np.int32(rgb[3 * i]), np.int32(rgb[3 * i + 1]), np.int32(rgb[3 * i + 2])
        luma[i] = np.int32(19595 * red + 38470 * green + 7471 * blue + 32768) >> 16
        blueness[i] = np.int32(32768 * blue - 11059 * red - 21709 * green + (257 << 15) - 1) >> 16
        redness[i] = np.int32(32768 * red - 27439 * green - 5329 * blue + (257 << 15) - 1) >> 16

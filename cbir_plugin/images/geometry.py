"""Crops and EXIF orientation."""

import math

from PIL import Image
from PIL.Image import Transpose

from cbir_plugin.errors import UsageError

type Crop = tuple[float, float, float, float]
"""Left, top, width and height, as fractions of the upright picture."""

type Box = tuple[int, int, int, int]

_ORIENTATION_TAG = 0x0112
_UPRIGHT = {
    2: Transpose.FLIP_LEFT_RIGHT,
    3: Transpose.ROTATE_180,
    4: Transpose.FLIP_TOP_BOTTOM,
    5: Transpose.TRANSPOSE,
    6: Transpose.ROTATE_270,
    7: Transpose.TRANSVERSE,
    8: Transpose.ROTATE_90,
}
_SWAPS_AXES = (Transpose.TRANSPOSE, Transpose.ROTATE_270, Transpose.TRANSVERSE, Transpose.ROTATE_90)
_REVERSES_X = (Transpose.FLIP_LEFT_RIGHT, Transpose.ROTATE_180, Transpose.ROTATE_270, Transpose.TRANSVERSE)
_REVERSES_Y = (Transpose.FLIP_TOP_BOTTOM, Transpose.ROTATE_180, Transpose.ROTATE_90, Transpose.TRANSVERSE)
_ROUNDING = 0.011  # fractions written with two decimals can add up to 1.01


def check_crop(crop: Crop) -> None:
    """Raise ``UsageError`` unless the crop has an area and lies inside the picture."""
    if len(crop) != 4 or not all(
        0 <= start < 1 and length > 0 and start + length <= 1 + _ROUNDING
        for start, length in (crop[::2], crop[1::2])
    ):
        raise UsageError(
            f"crop {list(crop)} must be left, top, width and height as fractions from 0 to 1, "
            "with an area, and inside the picture"
        )


def upright_turn(image: Image.Image) -> Transpose | None:
    """The turn that makes a loaded picture upright. A corrupt EXIF block is ignored."""
    if "exif" not in image.info and "Raw profile type exif" not in image.info:
        return None
    try:
        return _UPRIGHT.get(image.getexif().get(_ORIENTATION_TAG, 1))
    except Exception:
        return None


def stored_box(size: tuple[int, int], crop: Crop | None, turn: Transpose | None) -> Box:
    """The pixels, at least one, that a crop of the upright picture covers in the picture as it is stored."""
    if crop is None:
        return (0, 0, *size)
    width, height = size[::-1] if turn in _SWAPS_AXES else size
    left, right = _span(crop[0], crop[2], width, reverse=turn in _REVERSES_X)
    top, bottom = _span(crop[1], crop[3], height, reverse=turn in _REVERSES_Y)
    return (top, left, bottom, right) if turn in _SWAPS_AXES else (left, top, right, bottom)


def shrink_factor(pixels: float, area: int | None) -> int:
    """The largest whole number by which both sides can be divided while ``area`` pixels remain."""
    return max(1, math.isqrt(int(pixels / area))) if area else 1


def _span(start: float, length: float, extent: int, *, reverse: bool) -> tuple[int, int]:
    low = min(round(start * extent), extent - 1)
    high = min(max(round((start + length) * extent), low + 1), extent)
    return (extent - high, extent - low) if reverse else (low, high)

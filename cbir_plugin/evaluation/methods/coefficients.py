"""Histograms of DCT coefficients, read from a JPEG file or computed from pixels (chapter 4 of the thesis)."""

import tempfile
import threading
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from cbir_plugin.descriptors.base import Floats
from cbir_plugin.descriptors.dct import ZIGZAG, block_dct
from cbir_plugin.descriptors.filters import halve
from cbir_plugin.descriptors.frame import Frame
from cbir_plugin.evaluation.extra import require
from cbir_plugin.evaluation.methods.base import Method, Picture
from cbir_plugin.evaluation.methods.histograms import (
    EMPTY_SHARE,
    EmptyShare,
    Histograms,
    kl_divergence,
    l1_between_histograms,
)
from cbir_plugin.images.formats import identify

Source = Literal["jpeg", "pixels"]
_Step = Annotated[float, Field(ge=1, le=1024)]
_LARGEST = 2048
_DC_TRANSFORM = np.array([[1, 1, 1, 1], [1, -1, 1, -1], [1, 1, -1, -1], [1, -1, -1, 1]]) / 2
_LIBJPEG = threading.Lock()


def dct2kl(
    k: Annotated[int, Field(ge=1, le=67)] = 13,
    source: Source = "jpeg",
    step: _Step = 1,
    empty: EmptyShare = EMPTY_SHARE,
) -> Method[Histograms]:
    """Algorithm 3: a histogram for each of the first k sequences of Y, Cb and Cr, by KL."""

    def extract(picture: Picture) -> Histograms:
        channels = coefficients(picture, source)
        return Histograms.of(_counts(values, step) for one in channels for values in sequences(one, k))

    return Method(extract, partial(kl_divergence, empty=empty))


def low_frequency_dct(source: Source = "jpeg", step: _Step = 1) -> Method[Histograms]:
    """Lay and Guan's histograms of the lowest 1x1, 2x2 and 3x3 coefficients, by L1."""

    def extract(picture: Picture) -> Histograms:
        channels = coefficients(picture, source)
        return Histograms.of(_counts(one[:side, :side], step) for one in channels for side in (1, 2, 3))

    return Method(extract, l1_between_histograms)


def coefficients(picture: Picture, source: Source) -> list[Floats]:
    """Y, Cb and Cr, level-shifted, each shaped (8, 8, block rows, block columns).

    From pixels, chroma is halved first, as most encoders do. A file whose own coefficients cannot be
    had, such as a PNG or a CMYK or arithmetic-coded JPEG, is always taken from pixels.
    """
    if source == "jpeg" and identify(picture.data).name == "JPEG" and (own := _dequantised(picture.data)):
        return own
    planes = Frame(picture.rgb).ycc
    channels = [*block_dct(planes[:1]), *block_dct(halve(planes[1:]))]
    for channel in channels:
        channel[0, 0] -= 8 * 128
    return channels


def sequences(channel: Floats, k: int) -> list[NDArray[np.floating]]:
    """The first ``k`` of: four from a 2x2 DCT of the DC image, then the AC coefficients in zigzag order."""
    dc = np.pad(channel[0, 0], [(0, side % 2) for side in channel.shape[2:]], mode="edge")
    corners = np.array([dc[row::2, column::2].ravel() for row in (0, 1) for column in (0, 1)])
    return [*_DC_TRANSFORM @ corners, *(channel[row, column] for row, column in ZIGZAG[1:k])][:k]


def _counts(values: NDArray[np.floating], step: float) -> NDArray[np.intp]:
    reach = int(_LARGEST / step)
    bins = np.floor(values.ravel() / step + 0.5).clip(-reach, reach).astype(np.intp)
    return np.bincount(bins + reach, minlength=2 * reach + 1)


def _dequantised(data: bytes) -> list[Floats] | None:
    jpeglib = require("jpeglib")
    with tempfile.TemporaryDirectory() as folder, _LIBJPEG:
        path = Path(folder, "picture.jpg")
        path.write_bytes(data)
        try:
            jpeg = jpeglib.read_dct(str(path))
            if jpeg.jpeg_color_space.name not in ("JCS_YCbCr", "JCS_GRAYSCALE"):
                return None
            stored = [jpeg.Y, jpeg.Cb, jpeg.Cr] if jpeg.has_chrominance else [jpeg.Y]
            tables = [jpeg.qt[number].astype(np.float32) for number in jpeg.quant_tbl_no[: len(stored)]]
        except OSError:
            return None
    channels = [(blocks * table).transpose(2, 3, 0, 1) for blocks, table in zip(stored, tables, strict=True)]
    return channels + [np.zeros((8, 8, 2, 2), np.float32)] * (3 - len(channels))

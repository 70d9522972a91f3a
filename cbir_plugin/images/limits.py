"""The limits on one picture: bytes and pixels."""

from cbir_plugin.errors import Cause, PictureError
from cbir_plugin.settings import Settings

_LONGEST_SIDE = 500_000
_MOST_BYTES_PER_PIXEL = 10

SNIFF_ABOVE = 1 << 20
"""A file larger than this is not read on unless it begins like a picture."""


def check_bytes(size: int, settings: Settings) -> None:
    """Refuse a file that has, or has reached, too many bytes."""
    if size > settings.max_picture_bytes:
        raise PictureError(
            Cause.TOO_MANY_BYTES,
            f"the file has more than the {settings.max_picture_bytes:,} bytes that max_picture_bytes allows",
        )


def check_pixels(size: tuple[int, int], settings: Settings) -> None:
    """Refuse a picture whose header claims too many pixels."""
    width, height = size
    if width * height > settings.max_picture_pixels:
        raise PictureError(
            Cause.TOO_MANY_PIXELS,
            f"the picture is {width:,} x {height:,}, more than the {settings.max_picture_pixels:,} pixels "
            "that max_picture_pixels allows",
        )
    if max(size) > _LONGEST_SIDE:
        raise PictureError(Cause.TOO_MANY_PIXELS, f"the picture has a side of over {_LONGEST_SIDE:,} pixels")


def check_decoder_memory(size: int, settings: Settings) -> None:
    """Hold the formats whose decoders need the most memory to fewer pixels."""
    if size > _MOST_BYTES_PER_PIXEL * settings.max_picture_pixels:
        raise PictureError(
            Cause.TOO_MANY_PIXELS,
            f"decoding needs {size:,} bytes, over {_MOST_BYTES_PER_PIXEL} for each of max_picture_pixels",
        )

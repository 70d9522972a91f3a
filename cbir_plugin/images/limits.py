"""The limits on one picture."""

from cbir_plugin.errors import Cause, PictureError
from cbir_plugin.settings import Settings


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

"""Copies of a picture as they come about in practice."""

import io
from collections.abc import Callable

from PIL import Image, ImageEnhance, ImageOps


def jpeg(image: Image.Image, quality: int = 90) -> bytes:
    """``image`` as a JPEG file."""
    file = io.BytesIO()
    image.save(file, "JPEG", quality=quality)
    return file.getvalue()


def _cropped(image: Image.Image, share: float, left: float = 0.5, top: float = 0.5) -> bytes:
    """Remove ``share`` of the width and of the height. ``left`` and ``top`` say how much of it goes there."""
    x, y = share * image.width, share * image.height
    return jpeg(image.crop((left * x, top * y, image.width - (1 - left) * x, image.height - (1 - top) * y)))


EDITS: dict[str, Callable[[Image.Image], bytes]] = {
    "JPEG quality 30": lambda image: jpeg(image, 30),
    "A third of the size": lambda image: jpeg(image.resize((image.width // 3, image.height // 3))),
    "Mirrored": lambda image: jpeg(ImageOps.mirror(image)),
    "10% cropped": lambda image: _cropped(image, 0.1),
    "25% cropped": lambda image: _cropped(image, 0.25),
    "25% cropped, off centre": lambda image: _cropped(image, 0.25, 0, 0.8),
    "Middle two thirds of the width": lambda image: jpeg(
        image.crop((image.width / 6, 0, image.width * 5 / 6, image.height))
    ),
    "Turned 90 degrees": lambda image: jpeg(image.rotate(90, expand=True)),
    "15% brighter": lambda image: jpeg(ImageEnhance.Brightness(image).enhance(1.15)),
}

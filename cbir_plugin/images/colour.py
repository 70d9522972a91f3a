"""From a file's own kind of pixels to opaque 8-bit sRGB."""

import functools
import io
from collections.abc import Callable

from PIL import Image, ImageCms, ImageStat

_PLAIN_MODES = ("RGB", "L", "CMYK", "LAB")
_SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
_FAINT = 10
_LARGEST_CACHED_PROFILE = 4 << 20


def is_plain(image: Image.Image) -> bool:
    """Whether the pixels are opaque and 8-bit already, so that they can be averaged as they are."""
    return image.mode in _PLAIN_MODES and "transparency" not in image.info


def flattener(image: Image.Image, page: str) -> Callable[[Image.Image], Image.Image]:
    """A function that makes any part of ``image`` opaque and 8-bit, all parts alike, on a ``page`` colour."""
    if image.mode.startswith(("I", "F")):
        return functools.partial(_narrow, white=_white_level(image), clear=image.info.get("transparency"))
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        return functools.partial(_on_page, colour=page, mode=mode)
    return lambda part: part.convert(mode)


def is_blank(picture: Image.Image) -> bool:
    """Whether an opaque picture is one colour, or so nearly that nothing can be seen in it."""
    return all(most - least <= _FAINT for least, most in ImageStat.Stat(picture).extrema)


def to_srgb(image: Image.Image, profile: object) -> Image.Image:
    """A plain picture in sRGB. A profile that is corrupt, or made for other channels, is ignored."""
    transform = None
    if image.mode == "LAB":
        transform = _from_lab()
    elif isinstance(profile, bytes) and 0 < len(profile) <= _LARGEST_CACHED_PROFILE:
        transform = _from_profile(profile, image.mode)
    if transform:
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


def _on_page(part: Image.Image, colour: str, mode: str) -> Image.Image:
    layer = part if part.mode == "RGBA" else part.convert("RGBA")
    page = Image.new("RGB", part.size, colour)
    page.paste(layer, mask=layer)
    return page if mode == "RGB" else page.convert(mode)


def _white_level(image: Image.Image) -> float:
    """The value of white in a deep grey picture. Only 32-bit files leave it to be judged from the pixels."""
    if image.mode.startswith("I;16"):
        return 4095 if getattr(image, "tag_v2", {}).get(258) == (12,) else 65535
    if image.format == "PPM":
        return 65535
    brightest = image.getextrema()[1]
    assert not isinstance(brightest, tuple)
    return next((level for level in (1, 255, 65535) if brightest < 1.5 * level), brightest)


def _narrow(part: Image.Image, white: float, clear: int | None) -> Image.Image:
    import numpy as np

    deep = np.asarray(part)
    grey = np.nan_to_num(deep).clip(0, white) * (255 / white) if np.isfinite(white) else np.zeros(deep.shape)
    if clear is not None:
        grey[deep == clear] = 255
    return Image.fromarray(grey.round().astype(np.uint8))


def _transform(source: ImageCms.ImageCmsProfile, mode: str) -> ImageCms.ImageCmsTransform:
    # Threads share a transform, so LittleCMS must not keep its one-pixel cache in it.
    return ImageCms.ImageCmsTransform(source, _SRGB, mode, "RGB", flags=ImageCms.Flags.NOCACHE)


@functools.cache
def _from_lab() -> ImageCms.ImageCmsTransform:
    return _transform(ImageCms.ImageCmsProfile(ImageCms.createProfile("LAB")), "LAB")


@functools.lru_cache(maxsize=16)
def _from_profile(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """The transform to sRGB, or None when the profile is unusable or is sRGB under another name."""
    try:
        transform = _transform(ImageCms.ImageCmsProfile(io.BytesIO(profile)), mode)
    except OSError, ValueError, ImageCms.PyCMSError:
        return None
    if mode == "RGB":
        levels = range(0, 256, 51)
        chart = bytes(value for r in levels for g in levels for b in levels for value in (r, g, b))
        seen = transform.apply(Image.frombytes("RGB", (len(chart) // 3, 1), chart)).tobytes()
        if all(abs(before - after) <= 1 for before, after in zip(chart, seen, strict=True)):
            return None
    return transform

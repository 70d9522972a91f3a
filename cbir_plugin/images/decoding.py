"""From a file's bytes to upright sRGB pixels."""

import io
import itertools
import re
from contextlib import closing

from PIL import Image
from PIL.ImageFile import ImageFile

from cbir_plugin.errors import Cause, CbirError, PictureError
from cbir_plugin.images import colour
from cbir_plugin.images.formats import Format, identify
from cbir_plugin.images.geometry import Box, Crop, check_crop, shrink_factor, stored_box, upright_turn
from cbir_plugin.images.limits import check_bytes, check_decoder_memory, check_pixels
from cbir_plugin.images.memory import pixel_budget
from cbir_plugin.settings import DEFAULT_SETTINGS, Settings

_BAND_PIXELS = 1 << 20
_END_OF_JPEG = b"\xff\xd9"
_MOST_SCANS = 100
_SCAN_HEADER = re.compile(rb"\xff\xda\0(?:\x08\x01|\x0a\x02|\x0c\x03|\x0e\x04)")


def decode(
    data: bytes, *, area: int | None = None, crop: Crop | None = None, settings: Settings = DEFAULT_SETTINGS
) -> Image.Image:
    """The picture in ``data``: upright, opaque, in sRGB, cropped, in mode "RGB".

    An animation gives its first frame and a document its first page. With ``area``, a large picture
    comes at a reduced scale that keeps at least about that many pixels.

    Raises ``PictureError`` for a file that cannot be used, and ``UsageError`` for a wrong crop.
    """
    if crop is not None:
        check_crop(crop)
    check_bytes(len(data), settings)
    kind = identify(data)
    try:
        return _decode(kind, data, area, crop, settings)
    except CbirError:
        raise
    except (MemoryError, Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        limit = "the memory here" if isinstance(error, MemoryError) else "PIL.Image.MAX_IMAGE_PIXELS"
        message = f"this {kind.name} file has more pixels than {limit} allows. {error}"
        raise PictureError(Cause.TOO_MANY_PIXELS, message.strip()) from None
    except Exception as error:  # decoders raise errors of every class on bad input
        cause = Cause.UNSUPPORTED if re.search("cannot handle|[Uu]nsupported", str(error)) else Cause.DAMAGED
        raise PictureError(cause, f"this {kind.name} file cannot be decoded: {error}") from None


def is_large(data: bytes, area: int, settings: Settings) -> bool:
    """Whether decoding would have to wait among the large pictures. A file that will fail is not large."""
    try:
        kind = identify(data)
        with closing(kind.open(data)) as image:
            return _plan(kind, image, data, area, None) > pixel_budget(settings.picture_memory).largest_small
    except Exception:  # Decoders raise errors of every class on bad input.
        return False


def thumbnail(data: bytes, *, size: int, settings: Settings = DEFAULT_SETTINGS) -> bytes:
    """A JPEG of the picture, with no metadata, whose longer side is at most ``size`` pixels."""
    image = decode(data, area=size * size, settings=settings)
    image.thumbnail((size, size), Image.Resampling.LANCZOS)
    image.info = {}
    output = io.BytesIO()
    image.save(output, "JPEG", quality=85)
    return output.getvalue()


def _decode(
    kind: Format, data: bytes, area: int | None, crop: Crop | None, settings: Settings
) -> Image.Image:
    if kind.name == "JPEG" and not data.endswith(_END_OF_JPEG):
        data += bytes(16)  # the decoder looks ahead, so a whole picture without its end mark would fail
    image = kind.open(data)
    check_pixels(image.size, settings)
    memory = _plan(kind, image, data, area, crop)
    check_decoder_memory(memory, settings)
    with pixel_budget(settings.picture_memory).hold(memory), closing(image):
        return _render(image, area, crop)


def _plan(kind: Format, image: ImageFile, data: bytes, area: int | None, crop: Crop | None) -> int:
    """Prepare an opened picture for decoding. Gives the bytes that the decoder will need."""
    memory = _plan_jpeg(image, data, area, crop) if kind.name == "JPEG" else 0
    return memory + image.width * image.height * kind.bytes_per_pixel


def _plan_jpeg(image: ImageFile, data: bytes, area: int | None, crop: Crop | None) -> int:
    """Choose the smallest scale that keeps ``area``. Gives the bytes that decoding needs at any scale."""
    pixels = image.width * image.height
    image.decodermaxblock = len(data)  # the arithmetic decoder cannot pause for more input
    factor = shrink_factor(pixels * (crop[2] * crop[3] if crop else 1), area)
    if factor > 1:
        image.draft(None, (max(1, image.width // factor), max(1, image.height // factor)))
    if not image.info.get("progressive"):
        return 0
    # Each scan is a pass over every coefficient, however few bytes it has.
    if any(itertools.islice(_SCAN_HEADER.finditer(data), _MOST_SCANS, None)):
        raise PictureError(Cause.UNSUPPORTED, f"this progressive JPEG has more than {_MOST_SCANS} scans")
    return 2 * len(image.getbands()) * pixels


def _render(image: ImageFile, area: int | None, crop: Crop | None) -> Image.Image:
    image.load()
    turn = upright_turn(image)
    box = stored_box(image.size, crop, turn)
    # Averaging boxes aliases, so it stops at twice the size wanted and leaves the rest to a better filter.
    factor = shrink_factor((box[2] - box[0]) * (box[3] - box[1]) / 4, area)
    if not colour.is_plain(image):
        picture = _flatten(image, box, factor, "white")
        if image.has_transparency_data and colour.is_blank(picture):
            # On white, every white logo would be a copy of every other.
            on_black = _flatten(image, box, factor, "black")
            picture = picture if colour.is_blank(on_black) else on_black
    else:
        picture = image.reduce(factor, box) if factor > 1 or crop else image.copy()
    picture = colour.to_srgb(picture, image.info.get("icc_profile"))
    if turn is not None:
        picture = picture.transpose(turn)
    picture.info = {}
    return picture


def _flatten(image: Image.Image, box: Box, factor: int, page: str) -> Image.Image:
    """Flatten and reduce band by band, so that no second copy of a large picture is made."""
    left, top, right, bottom = box
    flatten = colour.flattener(image, page)
    rows = factor * max(1, _BAND_PIXELS // ((right - left) * factor))
    whole = None
    for y in range(top, bottom, rows):
        band = flatten(image.crop((left, y, right, min(y + rows, bottom)))).reduce(factor)
        whole = whole or Image.new(band.mode, (band.width, -((top - bottom) // factor)))
        whole.paste(band, (0, (y - top) // factor))
    assert whole is not None
    return whole

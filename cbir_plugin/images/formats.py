"""The formats that are read, recognised by content. None of them runs an external program."""

import functools
import importlib
import io
import re
from dataclasses import dataclass

from PIL.ImageFile import ImageFile

from cbir_plugin.errors import Cause, PictureError


@dataclass(frozen=True)
class Format:
    """A file format: how its files begin, Pillow's class for it, and its decoder's bytes a pixel."""

    name: str
    signature: bytes
    opener: str
    bytes_per_pixel: int

    def open(self, data: bytes) -> ImageFile:
        """Parse the header. ``Image.open`` is avoided: it would try formats that run external programs."""
        try:
            opener = _opener(self.opener)
        except ModuleNotFoundError as error:  # Someone who redistributes may remove pillow-heif.
            raise PictureError(Cause.UNSUPPORTED, f"reading {self.name} needs {error.name}") from None
        return opener(io.BytesIO(data))


FORMATS = (
    Format("JPEG", rb"\xff\xd8\xff", "PIL.JpegImagePlugin:JpegImageFile", 4),
    Format("PNG", rb"\x89PNG\r\n\x1a\n", "PIL.PngImagePlugin:PngImageFile", 4),
    Format("WebP", rb"RIFF....WEBP", "PIL.WebPImagePlugin:WebPImageFile", 16),
    Format("GIF", rb"GIF8[79]a", "PIL.GifImagePlugin:GifImageFile", 4),
    Format(
        "AVIF", rb"....ftyp(?:avi[fs]|m[is]f1(?:....){1,8}avi[fs])", "PIL.AvifImagePlugin:AvifImageFile", 12
    ),
    Format("HEIC", rb"....ftyp(?:he[iv][cxms]|m[is]f1)", "pillow_heif.as_plugin:HeifImageFile", 12),
    Format("TIFF", rb"II[*+]\0|MM\0[*+]", "PIL.TiffImagePlugin:TiffImageFile", 8),
    Format("BMP", rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0", "PIL.BmpImagePlugin:BmpImageFile", 4),
    Format("JPEG 2000", rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51", "PIL.Jpeg2KImagePlugin:Jpeg2KImageFile", 20),
    Format("Netpbm", rb"P[1-6]\s", "PIL.PpmImagePlugin:PpmImageFile", 8),
    Format("Photoshop", rb"8BPS", "PIL.PsdImagePlugin:PsdImageFile", 4),
)

_OTHERS = (
    (Cause.UNSUPPORTED, "an SVG drawing", rb"(?i)(?!.*<html)(?:\xef\xbb\xbf)?\s*(?:<[?!].*)?<svg"),
    (Cause.UNSUPPORTED, "a PDF file", rb"%PDF"),
    (Cause.UNSUPPORTED, "a PostScript file", rb"%!PS|\xc5\xd0\xd3\xc6"),
    (Cause.UNSUPPORTED, "a JPEG XL picture", rb"\xff\x0a|\0\0\0\x0cJXL "),
    (
        Cause.UNSUPPORTED,
        "a video or a camera's raw file",
        rb"....ftyp|\x1a\x45\xdf\xa3|FUJIFILM|IIR[OS]|IIU\0",
    ),
    (Cause.NOT_A_PICTURE, "an HTML or XML page", rb"(?:\xef\xbb\xbf)?\s*<"),
    (Cause.NOT_A_PICTURE, "JSON", rb"\s*[\[{]\s*[\"{]"),
    (Cause.NOT_A_PICTURE, "a Git LFS pointer", rb"version https://git-lfs"),
)
_HEAD = 1024
_SIGNATURES = re.compile(b"|".join(b"(%b)" % known.signature for known in FORMATS), re.DOTALL)


def recognise(data: bytes) -> Format | None:
    """The format that ``data`` begins like, if it is one that is read."""
    match = _SIGNATURES.match(data)
    return FORMATS[match.lastindex - 1] if match and match.lastindex else None


def identify(data: bytes) -> Format:
    """The format of ``data``, or a ``PictureError`` that says what arrived instead."""
    if known := recognise(data):
        return known
    if not data:
        raise PictureError(Cause.EMPTY, "the file is empty")
    wanted = ", ".join(known.name for known in FORMATS)
    for cause, what, signature in _OTHERS:
        if re.match(signature, data[:_HEAD], re.DOTALL):
            raise PictureError(cause, f"this is {what}; the formats that are read are {wanted}")
    raise PictureError(Cause.NOT_A_PICTURE, f"these {len(data):,} bytes are in none of the formats {wanted}")


class _FirstFrame(ImageFile):
    """Keeps Pillow's classes from work that one frame does not need, and that our limits would not cover."""

    # GIF and APNG would fill a canvas for the second frame while the header is still being read.
    disposal_method = dispose_op = property(lambda _: 0, lambda _, __: None)

    def _read_dpi_from_exif(self) -> None:
        """JPEG would parse its EXIF block here, and stumble on a corrupt one."""


@functools.cache
def _opener(path: str) -> type[ImageFile]:
    module, name = path.split(":")
    return type(name, (_FirstFrame, getattr(importlib.import_module(module), name)), {})

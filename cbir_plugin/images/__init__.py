"""Pictures as they really come: reading a reference safely, and turning bytes into pixels."""

from cbir_plugin.images.decoding import decode, is_large, thumbnail
from cbir_plugin.images.geometry import Crop, check_crop
from cbir_plugin.images.limits import TransientPictureError
from cbir_plugin.images.process import configure_pillow
from cbir_plugin.images.reader import Reader
from cbir_plugin.images.references import clean_reference, inline_bytes, is_inline, is_relative, resolve_base

__all__ = [
    "Crop",
    "Reader",
    "TransientPictureError",
    "check_crop",
    "clean_reference",
    "configure_pillow",
    "decode",
    "inline_bytes",
    "is_inline",
    "is_large",
    "is_relative",
    "resolve_base",
    "thumbnail",
]

"""Pictures as they really come: reading a reference safely, and turning bytes into pixels."""

from cbir_plugin.images.decoding import decode, thumbnail
from cbir_plugin.images.geometry import Crop, check_crop

__all__ = ["Crop", "check_crop", "decode", "thumbnail"]

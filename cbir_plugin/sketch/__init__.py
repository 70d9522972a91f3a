"""The sketch: a short whitened vector of a picture, the code made of its signs, and its cell."""

from cbir_plugin.sketch.model import CODE_BYTES, FIT_SAMPLE, SketchModel

__all__ = ["CODE_BYTES", "FIT_SAMPLE", "SketchModel"]

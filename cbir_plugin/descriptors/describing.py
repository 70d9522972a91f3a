"""From a picture's bytes, or from a colour, to its description."""

from collections.abc import Sequence
from dataclasses import replace

from PIL import Image

from cbir_plugin.descriptors.blob import Description
from cbir_plugin.descriptors.frame import WORKING_AREA, Frame
from cbir_plugin.descriptors.table import DEFAULT_DESCRIPTORS, look_up
from cbir_plugin.images import Crop, decode
from cbir_plugin.settings import Settings

_DEFAULT_SETTINGS = Settings()


def describe(
    data: bytes,
    *,
    descriptors: Sequence[str] = DEFAULT_DESCRIPTORS,
    crop: Crop | None = None,
    settings: Settings = _DEFAULT_SETTINGS,
) -> Description:
    """Describe the picture in ``data``, or raise ``PictureError``.

    The default descriptors are always included, because the sketch is made of them. ``crop`` is left, top,
    width and height, as fractions of the upright picture.
    """
    return describe_image(decode(data, area=WORKING_AREA, crop=crop, settings=settings), descriptors)


def describe_image(image: Image.Image, descriptors: Sequence[str] = DEFAULT_DESCRIPTORS) -> Description:
    """Describe an upright image in mode ``RGB``."""
    chosen = look_up([*DEFAULT_DESCRIPTORS, *descriptors])
    frame = Frame.of(image)
    return Description({descriptor.name: descriptor.extract(frame).tobytes() for descriptor in chosen})


def describe_color(rgb: tuple[int, int, int]) -> Description:
    """An example that finds the pictures in which this colour is prominent."""
    return replace(describe_image(Image.new("RGB", (1, 1), rgb)), color=rgb)


def sample_description() -> Description:
    """The description of a small picture that takes every path through the default descriptors."""
    return describe_image(Image.radial_gradient("L").convert("RGB"))


def warm_up() -> None:
    """Compile the kernels that describe a picture, or load them from the cache, ahead of need."""
    sample_description()

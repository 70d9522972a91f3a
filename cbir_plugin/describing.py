"""From pictures to their descriptions."""

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

from PIL import Image

from cbir_plugin.descriptors import neural
from cbir_plugin.descriptors.frame import WORKING_AREA, Frame
from cbir_plugin.descriptors.table import DEFAULT_DESCRIPTORS, look_up
from cbir_plugin.errors import TimeLimitError
from cbir_plugin.images.decoding import decode
from cbir_plugin.images.geometry import Crop
from cbir_plugin.neural.encoder import Encoder
from cbir_plugin.settings import DEFAULT_SETTINGS, Settings
from cbir_plugin.storage.description import Description


def describe(
    data: bytes,
    *,
    descriptors: Sequence[str] = DEFAULT_DESCRIPTORS,
    crop: Crop | None = None,
    settings: Settings = DEFAULT_SETTINGS,
) -> Description:
    """Describe the picture in ``data``, or raise ``PictureError``.

    The default descriptors are always included, because the sketch is made of them. ``crop`` is left, top,
    width and height, as fractions of the upright picture.
    """
    return describe_image(decode(data, area=WORKING_AREA, crop=crop, settings=settings), descriptors)


def describe_with(
    encoder: Encoder | None,
    data: bytes,
    descriptors: Sequence[str],
    settings: Settings,
    *,
    crop: Crop | None = None,
    deadline: float | None = None,
    is_search: bool = False,
    core: AbstractContextManager[object] | None = None,
) -> Description:
    """The same, with the encoder's vector as ``neural``. ``core`` is held for all but the network's part."""
    with core or nullcontext():
        if deadline and time.monotonic() > deadline:
            raise TimeLimitError("the time ran out before the picture could be described")
        others = [name for name in descriptors if name != neural.NAME]
        description = describe(data, descriptors=others, crop=crop, settings=settings)
        if encoder is None:
            return description
        image = encoder.pixels(data, crop)
    return Description(
        {**description.sections, neural.NAME: encoder.section(image, deadline, is_search=is_search)}
    )


def describe_image(image: Image.Image, descriptors: Sequence[str] = DEFAULT_DESCRIPTORS) -> Description:
    """Describe an upright image in mode ``RGB``."""
    return describe_images([image], descriptors)[0]


def describe_images(images: Sequence[Image.Image], descriptors: Sequence[str]) -> list[Description]:
    """The same for a batch. Each descriptor goes through all of it in turn."""
    frames = [Frame.of(image) for image in images]
    chosen = look_up([*DEFAULT_DESCRIPTORS, *descriptors])
    sections = {descriptor.name: descriptor.extract_many(frames) for descriptor in chosen}
    return [
        Description({name: each[at].tobytes() for name, each in sections.items()})
        for at in range(len(frames))
    ]


def sample_description() -> Description:
    """The description of a small picture that takes every path through the default descriptors."""
    return describe_image(Image.radial_gradient("L").convert("RGB"))


def warm_up() -> None:
    """Compile the kernels that describe a picture, or load them from the cache, ahead of need."""
    sample_description()

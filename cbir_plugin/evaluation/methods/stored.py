"""One of the descriptors that an index can store, on its own."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from cbir_plugin.descriptors.base import Bytes, Descriptor
from cbir_plugin.descriptors.frame import Frame
from cbir_plugin.evaluation.methods.base import Distances, Method, Picture


def stored(descriptor: Descriptor) -> Method[Bytes]:
    """The descriptor's own bytes and distance, at the working size."""

    def extract(picture: Picture) -> Bytes:
        return descriptor.extract(Frame.of(Image.fromarray(picture.rgb)))

    def compare(collection: Sequence[Bytes]) -> Distances:
        sections = np.array(collection)
        return lambda queries: np.array([descriptor.distance(sections[at], sections) for at in queries])

    return Method(extract, compare)

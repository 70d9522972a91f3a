"""What is computed from a picture's pixels and stored with its document."""

from cbir_plugin.descriptors.base import Descriptor, Frame
from cbir_plugin.descriptors.blob import Batch, Description, is_intact
from cbir_plugin.descriptors.describing import describe, describe_color, describe_image, warm_up
from cbir_plugin.descriptors.table import DEFAULT_DESCRIPTORS, DESCRIPTORS, look_up

__all__ = [
    "DEFAULT_DESCRIPTORS",
    "DESCRIPTORS",
    "Batch",
    "Description",
    "Descriptor",
    "Frame",
    "describe",
    "describe_color",
    "describe_image",
    "is_intact",
    "look_up",
    "warm_up",
]

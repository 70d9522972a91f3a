"""The table of descriptors. A new one is a module that exports ``DESCRIPTOR``, and an entry here."""

from collections.abc import Iterable

from cbir_plugin.descriptors import (
    block_mixture,
    color,
    color_structure,
    covariance,
    dct,
    edge_histogram,
    edges,
    layout,
    ltp,
    scalable_color,
)
from cbir_plugin.descriptors.base import Descriptor, SketchedDescriptor
from cbir_plugin.errors import UsageError

DEFAULTS: tuple[SketchedDescriptor, ...] = tuple(
    module.DESCRIPTOR for module in (ltp, dct, color, covariance, edges, layout)
)
_OPTIONAL: tuple[Descriptor, ...] = (
    edge_histogram.DESCRIPTOR,
    scalable_color.DESCRIPTOR,
    color_structure.DESCRIPTOR,
    block_mixture.DESCRIPTOR,
)

DESCRIPTORS: dict[str, Descriptor] = {descriptor.name: descriptor for descriptor in DEFAULTS + _OPTIONAL}
DEFAULT_DESCRIPTORS: tuple[str, ...] = tuple(descriptor.name for descriptor in DEFAULTS)


def look_up(names: Iterable[str]) -> list[Descriptor]:
    """The descriptors with these names, each once, in the order of the table."""
    wanted = set(names)
    if unknown := sorted(wanted - DESCRIPTORS.keys()):
        raise UsageError(f"unknown descriptor {unknown[0]!r}; choose from {', '.join(DESCRIPTORS)}")
    return [descriptor for name, descriptor in DESCRIPTORS.items() if name in wanted]

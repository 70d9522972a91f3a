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
    neural,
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
    neural.DESCRIPTOR,
)

DESCRIPTORS: dict[str, Descriptor] = {descriptor.name: descriptor for descriptor in DEFAULTS + _OPTIONAL}
DEFAULT_DESCRIPTORS: tuple[str, ...] = tuple(descriptor.name for descriptor in DEFAULTS)


def look_up(names: Iterable[str]) -> list[Descriptor]:
    """The descriptors with these names, each once, in the order of the table."""
    wanted = set(names)
    if unknown := sorted(wanted - DESCRIPTORS.keys()):
        raise UsageError(f"unknown descriptor {unknown[0]!r}; choose from {', '.join(DESCRIPTORS)}")
    return [descriptor for name, descriptor in DESCRIPTORS.items() if name in wanted]


def default_weights(names: Iterable[str]) -> dict[str, float]:
    return {descriptor.name: descriptor.weight for descriptor in look_up(names)}


def chosen_descriptors(names: Iterable[str]) -> tuple[str, ...]:
    """Descriptors' names, checked and in the table's order. ``default`` stands for the defaults."""
    spelled = [each for name in names for each in (DEFAULT_DESCRIPTORS if name == "default" else [name])]
    if not spelled:
        raise UsageError(f"no descriptor was named; choose from default, {', '.join(DESCRIPTORS)}")
    return tuple(descriptor.name for descriptor in look_up(spelled))

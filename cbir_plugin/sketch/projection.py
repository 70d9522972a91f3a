"""From descriptors to a sketch: a unit vector whose dot product with another is the pictures' likeness."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from cbir_plugin.descriptors.base import Bytes, Floats
from cbir_plugin.descriptors.table import DEFAULTS

BLOCKS: dict[str, tuple[tuple[int, float], ...]] = {
    "ltp": ((64, 0.9), (48, 0.6)),
    "dct": ((24, 0.4), (32, 0.4)),
    "color": ((48, 0.8), (40, 0.5)),
    "covariance": ((160, 3.0),),
    "edges": ((64, 1.5),),
    "layout": ((32, 0.4),),
}
"""For each block of each descriptor's features: the axes that it keeps, and its weight in the sketch."""
_FAINT = 0.1  # A whitened block is about 1 long. One much shorter than this is noise, and stays short.


def unit(rows: Floats, faint: float = 1e-6) -> Floats:
    """``rows`` scaled to length 1. A row of zeros stays so."""
    return rows / np.sqrt(np.vecdot(rows, rows) + np.float32(faint**2))[..., None]


def feature_blocks(sections: Mapping[str, Bytes]) -> Iterator[tuple[str, Floats, int, float]]:
    """Each block's descriptor, its vectors (one row a picture), and its entry in ``BLOCKS``."""
    for descriptor in DEFAULTS:
        blocks = descriptor.features(sections[descriptor.name])
        for block, entry in zip(blocks, BLOCKS[descriptor.name], strict=True):
            yield descriptor.name, block, *entry


@dataclass(frozen=True)
class Projection:
    """Each block is centred and whitened on its own. ``joint``, where there is one, then mixes them."""

    means: tuple[Floats, ...]
    axes: tuple[Floats, ...]
    joint: Floats | None = None

    def __call__(self, sections: Mapping[str, Bytes], weights: Mapping[str, float] | None = None) -> Floats:
        """One sketch for each row of the sections. ``weights`` scales descriptors; those absent count 0."""
        parts = []
        for (name, block, _, weight), mean, axes in zip(
            feature_blocks(sections), self.means, self.axes, strict=True
        ):
            scale = weight if weights is None else weight * weights.get(name, 0)
            parts.append(unit((block - mean) @ axes, _FAINT) * np.float32(scale**0.5))
        joined = np.concatenate(parts, axis=1)
        return unit(joined if self.joint is None else joined @ self.joint)

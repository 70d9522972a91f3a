"""From descriptors to a sketch: a unit vector whose dot product with another says how alike they are."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from cbir_plugin.descriptors import neural
from cbir_plugin.descriptors.base import Bytes, Floats, SketchedDescriptor
from cbir_plugin.descriptors.table import DESCRIPTORS


class Input(NamedTuple):
    """One block of a descriptor's features: the axes that it keeps, and its weight in the sketch."""

    descriptor: str
    axes: int
    weight: float


PAPERS_INPUTS = (
    *(Input("ltp", 64, 0.9), Input("ltp", 48, 0.6)),
    *(Input("dct", 24, 0.4), Input("dct", 32, 0.4)),
    *(Input("color", 48, 0.8), Input("color", 40, 0.5)),
    *(Input("covariance", 160, 3.0), Input("edges", 64, 1.5), Input("layout", 32, 0.4)),
)
"""What a model of format 1 reads. Stored models depend on it, so it never changes."""
_VECTOR_SHARE = 2 / 3
"""The network's share in the codes and cells that are stored, so it never changes either."""
_FAINT = 0.1  # A whitened block is about 1 long. One much shorter than this is noise, and stays short.


def unit(rows: Floats, faint: float = 1e-6) -> Floats:
    """``rows`` scaled to length 1. A row of zeros stays so."""
    return rows / np.sqrt(np.vecdot(rows, rows) + np.float32(faint**2))[..., None]


def feature_blocks(inputs: Sequence[Input], sections: Mapping[str, Bytes]) -> Iterator[Floats]:
    """The vectors of each input, with one row a picture."""
    for name in dict.fromkeys(each.descriptor for each in inputs):
        yield from cast(SketchedDescriptor, DESCRIPTORS[name]).features(sections[name])


@dataclass(frozen=True)
class Projection:
    """Each input is centred and reduced to its own axes. ``joint``, where there is one, then mixes them."""

    inputs: tuple[Input, ...]
    means: tuple[Floats, ...]
    axes: tuple[Floats, ...]
    joint: Floats | None = None

    def __call__(self, sections: Mapping[str, Bytes], weights: Mapping[str, float] | None = None) -> Floats:
        """One sketch for each row of the sections. ``weights`` scales descriptors; those absent count 0."""
        parts = []
        blocks = feature_blocks(self.inputs, sections)
        for (name, _, weight), block, mean, axes in zip(
            self.inputs, blocks, self.means, self.axes, strict=True
        ):
            scale = weight if weights is None else weight * weights.get(name, 0)
            parts.append(unit((block - mean) @ axes, _FAINT) * np.float32(scale**0.5))
        joined = np.concatenate(parts, axis=1)
        return unit(joined if self.joint is None else joined @ self.joint)

    def arrays(self) -> dict[str, Floats]:
        """Its arrays, by their stored names."""
        named = {f"mean{at}": mean for at, mean in enumerate(self.means)}
        named |= {f"axes{at}": axes for at, axes in enumerate(self.axes)}
        return named if self.joint is None else named | {"joint": self.joint}

    @classmethod
    def of(cls, inputs: tuple[Input, ...], arrays: Mapping[str, Floats]) -> Projection:
        means, axes = (tuple(arrays[f"{kind}{at}"] for at in range(len(inputs))) for kind in ("mean", "axes"))
        return cls(inputs, means, axes, arrays.get("joint"))


@dataclass(frozen=True)
class VectorProjection:
    """The network's part of a sketch, from the vectors of the encoder with this ``key``."""

    key: bytes
    mean: Floats
    axes: Floats

    def __call__(self, sections: Bytes) -> Floats:
        """A row of zeros for a picture that has no such vector."""
        centred = neural.vectors(sections, self.key, len(self.mean)) - self.mean
        return unit(centred @ self.axes) * neural.made_by(sections, self.key)[:, None]


@dataclass(frozen=True)
class Sketcher:
    """The papers' descriptors and, where there is one, the network's vector, side by side."""

    papers: Projection
    vectors: VectorProjection | None = None

    @property
    def descriptors(self) -> tuple[str, ...]:
        names = [each.descriptor for each in self.papers.inputs] + [neural.NAME] * bool(self.vectors)
        return tuple(dict.fromkeys(names))

    def __call__(self, sections: Mapping[str, Bytes], weights: Mapping[str, float] | None = None) -> Floats:
        """One sketch for each row of the sections. Each side's share of the cosine is that of its weights."""
        sketches = self.papers(sections, weights)
        if self.vectors is None:
            return sketches
        share = (
            _VECTOR_SHARE
            if weights is None
            else weights.get(neural.NAME, 0) / sum(weights.get(name, 0) for name in self.descriptors)
        )
        parts = [sketches * (1 - share) ** 0.5, self.vectors(sections[neural.NAME]) * share**0.5]
        return unit(np.concatenate(parts, axis=1))

"""One example against many candidates, on the fixed scale of similarity. No fitted model plays a part."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cbir_plugin.descriptors import DEFAULT_DESCRIPTORS, DESCRIPTORS, Batch, Description
from cbir_plugin.descriptors.base import Floats
from cbir_plugin.descriptors.color import subject_distance
from cbir_plugin.descriptors.prominence import prominence
from cbir_plugin.ranking.alignment import Aligner

COPY_SIMILARITY = 0.9
"""At this similarity and above, a picture is a copy: resized, recompressed, mirrored, turned or trimmed."""
EVEN_WEIGHTS: Mapping[str, float] = dict.fromkeys(DEFAULT_DESCRIPTORS, 1.0)
_MOST_COLOR_CHANGE = 1.0  # A copy's colours are nearer than this, so other candidates need no aligning.


class Comparison(NamedTuple):
    """Arrays with one entry a candidate, each from 0 to 1."""

    likeness: Floats  # From the weighted mean of the descriptors' distances.
    copy: Floats  # From how exactly the pictures can be laid over each other.
    parts: dict[str, Floats]  # The likeness by each descriptor alone.

    @property
    def similarity(self) -> NDArray[np.float64]:
        """The number that users see."""
        return np.maximum(self.likeness, self.copy).astype(np.float64).round(4)


class Example:
    """A picture or a colour, and the weights of the descriptors that compare it."""

    def __init__(self, description: Description, weights: Mapping[str, float] = EVEN_WEIGHTS) -> None:
        self.description = description
        self._weights = weights

    def compare(self, batch: Batch) -> Comparison:
        """Compare with every candidate. A descriptor that either side lacks is left out of the mean."""
        count = len(batch.intact)
        parts = {name: np.zeros(count, np.float32) for name in self._weights}
        if self.description.color:
            shares = np.sqrt(prominence(np.array([self.description.color]), batch.sections["color"])[0])
            return Comparison(shares, np.zeros_like(shares), parts | {"color": shares})
        sums, weights = np.full((2, count), 1e-12, np.float32)  # With nothing to compare, a typical distance.
        for name, weight in self._weights.items():
            if name in self.description.sections:
                descriptor, present = DESCRIPTORS[name], batch.present[name]
                distances = descriptor.distance(self.description[name], batch.sections[name])
                distances = np.maximum(distances / descriptor.typical, 0)
                sums += weight * distances * present
                weights += weight * present
                parts[name] = _likeness(distances) * present
        return Comparison(_likeness(sums / weights), self._copy(batch), parts)

    def _copy(self, batch: Batch) -> Floats:
        changes = subject_distance(self.description["color"], batch.sections["color"])
        rows = np.flatnonzero(changes < _MOST_COLOR_CHANGE)
        scores = np.zeros(len(changes), np.float32)
        if len(rows):
            misfits, details = self._aligner.fit(batch.sections["layout"][rows])
            # The powers are those of a logistic regression of copies against their nearest look-alikes.
            doubts = (misfits + 3e-4) * (changes[rows] + 0.01) ** 0.55 * (details + 1) ** 0.28
            scores[rows] = (misfits < 1) / (1 + (doubts / 0.13) ** 0.9)
        return scores

    @cached_property
    def _aligner(self) -> Aligner:
        return Aligner(self.description["layout"])


def similarity(description: Description, blobs: Sequence[bytes]) -> NDArray[np.float64]:
    """How like ``description`` each blob is, from 0 to 1; 0 for a corrupt blob.

    Swapping the two pictures changes it little.
    """
    batch = Batch.unpack(blobs)
    return Example(description).compare(batch).similarity * batch.intact


def _likeness(distances: Floats) -> Floats:
    """1 at no distance and 0.2 at a typical one. Only all but equal pictures reach ``COPY_SIMILARITY``."""
    return 0.85 / (1 + 3.25 * distances**1.5) + 0.15 / (1 + (distances / 0.002) ** 2)

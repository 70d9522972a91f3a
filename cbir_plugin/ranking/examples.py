"""The kinds of example. Each has its own sketches, and its own comparison with candidates."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cbir_plugin.descriptors import neural
from cbir_plugin.descriptors.base import Floats, SketchedDescriptor
from cbir_plugin.descriptors.prominence import prominence
from cbir_plugin.descriptors.table import DEFAULT_DESCRIPTORS, DESCRIPTORS, look_up
from cbir_plugin.neural.families import FAMILIES
from cbir_plugin.ranking.alignment import Aligner
from cbir_plugin.ranking.copy_score import copy_scores
from cbir_plugin.sketch.model import SketchModel
from cbir_plugin.storage.description import Description, Descriptions
from cbir_plugin.storage.encoder import Checkpoint

type Weights = Mapping[str, float]

EVEN_WEIGHTS: Weights = dict.fromkeys(DEFAULT_DESCRIPTORS, 1.0)


class Comparison(NamedTuple):
    """Similarities from 0 to 1, with one entry a candidate. No fitted model plays a part in them."""

    overall: Floats  # From the weighted mean of the descriptors' distances.
    as_copy: Floats  # From how exactly the pictures can be laid over each other.
    by_descriptor: dict[str, Floats]

    @property
    def similarity(self) -> NDArray[np.float64]:
        """The number that users see."""
        return np.maximum(self.overall, self.as_copy).astype(np.float64).round(4)


class Example(ABC):
    @abstractmethod
    def sketches(self, model: SketchModel, weights: Weights | None) -> Floats:
        """Sketches near those of its best matches, the main one first."""

    @abstractmethod
    def compare(self, candidates: Descriptions, weights: Weights) -> Comparison: ...


@dataclass(frozen=True)
class PictureExample(Example):
    description: Description

    def sketches(self, model: SketchModel, weights: Weights | None) -> Floats:
        """The picture, and its three quarter turns."""
        sections = {}
        for descriptor in look_up(model.descriptors):
            held = self.description.sections.get(descriptor.name, bytes(descriptor.size))
            forms = [np.frombuffer(held, np.uint8)]
            for _ in range(3):  # A network's vector cannot be turned, and stays as it is.
                forms.append(
                    descriptor.turn(forms[-1]) if isinstance(descriptor, SketchedDescriptor) else forms[0]
                )
            sections[descriptor.name] = np.array(forms)
        return model.project(sections, weights)

    def compare(self, candidates: Descriptions, weights: Weights) -> Comparison:
        """A descriptor that either side lacks is left out of the mean."""
        count = len(candidates.intact)
        parts = {name: np.zeros(count, np.float32) for name in weights}
        sums, totals = np.full((2, count), 1e-12, np.float32)  # With nothing to compare, a typical distance.
        for name, weight in weights.items():
            if name in self.description.sections:
                descriptor, present = DESCRIPTORS[name], candidates.present[name]
                distances = descriptor.distance(self.description[name], candidates.sections[name])
                distances = np.maximum(distances / descriptor.typical, 0)
                sums += weight * distances * present
                totals += weight * present
                parts[name] = _similarity_at(distances) * present
        as_copy = copy_scores(self.description, candidates, lambda: self._aligner)
        return Comparison(_similarity_at(sums / totals), as_copy, parts)

    @cached_property
    def _aligner(self) -> Aligner:
        return Aligner(self.description["layout"])


@dataclass(frozen=True)
class ColorExample(Example):
    """Finds the pictures in which a colour is prominent."""

    rgb: tuple[int, int, int]

    def sketches(self, model: SketchModel, weights: Weights | None) -> Floats:
        return model.color_sketches(self.rgb)

    def compare(self, candidates: Descriptions, weights: Weights) -> Comparison:
        shares = np.sqrt(prominence(np.array([self.rgb]), candidates.sections["color"])[0])
        nothing = np.zeros_like(shares)
        return Comparison(shares, nothing, dict.fromkeys(weights, nothing) | {"color": shares})


@dataclass(frozen=True, eq=False)
class WordsExample(Example):
    """Finds the pictures that some words describe, by the plain cosine of their vectors."""

    vector: Floats
    encoder: Checkpoint

    def sketches(self, model: SketchModel, weights: Weights | None) -> Floats:
        return model.word_sketches(self.vector)

    def compare(self, candidates: Descriptions, weights: Weights) -> Comparison:
        """Unrelated words give about 0.2 and fitting ones 0.6. None reaches the similarity of a copy."""
        sections, key = candidates.sections[neural.NAME], self.encoder.key
        unrelated, fitting = FAMILIES[self.encoder.family].word_cosines or (0, 1)
        steps = (neural.vectors(sections, key, len(self.vector)) @ self.vector - unrelated) / (
            fitting - unrelated
        )
        shares = (0.85 / (1 + 3.25 * 7.8**-steps) * neural.made_by(sections, key)).astype(np.float32)
        nothing = np.zeros_like(shares)
        return Comparison(shares, nothing, dict.fromkeys(weights, nothing) | {neural.NAME: shares})


def similarity(description: Description, blobs: Sequence[bytes]) -> NDArray[np.float64]:
    """How like ``description`` each blob is, from 0 to 1; 0 for a corrupt blob.

    Swapping the two pictures changes it little.
    """
    candidates = Descriptions.unpack(blobs)
    return PictureExample(description).compare(candidates, EVEN_WEIGHTS).similarity * candidates.intact


def _similarity_at(distances: Floats) -> Floats:
    """1 at no distance and 0.2 at a typical one. Only nearly equal pictures get the second term."""
    return 0.85 / (1 + 3.25 * distances**1.5) + 0.15 / (1 + (distances / 0.002) ** 2)

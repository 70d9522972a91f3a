"""A visual query: examples to be like and unlike, and the order that they give to candidates."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cbir_plugin.descriptors import DEFAULT_DESCRIPTORS, Batch, Description, look_up
from cbir_plugin.descriptors.base import Floats
from cbir_plugin.descriptors.describing import sample_description
from cbir_plugin.errors import UsageError
from cbir_plugin.ranking.diffusion import support
from cbir_plugin.ranking.examples import EVEN_WEIGHTS, Example
from cbir_plugin.ranking.probes import Probe, candidate_count, sketches_of
from cbir_plugin.sketch import SketchModel

_SKETCH_SHARE = 0.8  # Of closeness; the rest is the descriptors' own distances, KL and UT among them.
_COMPARED = 2  # Of many example pictures, a candidate is compared in full with this many of the nearest.
LIKELY_COPY = 0.75  # From here, the evidence of a copy can raise a candidate's closeness.
_LEADING_COPY = 0.85  # From here, a copy goes above everything else.
_SUPPORT_WEIGHT = 2
_MOST_DIFFUSED = 1000
_FAIR_SHARE = 0.06
_WIDE_NET = 1000
_CHUNK = 2048


@dataclass(frozen=True)
class Ranking:
    """Arrays with one entry a blob, in the order given.

    ``score``, in (0, 1], orders these candidates. ``similarity``, in [0, 1], depends on no other candidate;
    ``breakdown`` gives it by descriptor. A corrupt blob is not ``usable``, and comes last.
    """

    score: NDArray[np.float64]
    similarity: NDArray[np.float64]
    usable: NDArray[np.bool_]
    breakdown: dict[str, NDArray[np.float64]]


class _Nearest(NamedTuple):
    """For each candidate: which example it is closest to, how close (-1 to 1), and its best likenesses."""

    example: NDArray[np.intp]
    closeness: Floats
    copy: Floats
    similarity: NDArray[np.float64]
    parts: Floats  # One column a weighted descriptor.


class Query:
    """``weights`` names every descriptor that ranks; without it, each default counts once."""

    def __init__(
        self,
        model: SketchModel,
        like: Sequence[Description],
        unlike: Sequence[Description] = (),
        weights: Mapping[str, float] | None = None,
    ) -> None:
        if not like:
            raise UsageError("a visual query needs at least one example in 'like'")
        self._model = model
        self._weights = _shares(EVEN_WEIGHTS if weights is None else weights)
        sketched = sum(self._weights.get(name, 0) for name in DEFAULT_DESCRIPTORS)
        self._sketch_share = _SKETCH_SHARE * sketched
        self._sketch_weights = self._weights if sketched else None
        self._like, self._unlike = (
            [(Example(one, self._weights), sketches_of(model, one, self._sketch_weights)) for one in side]
            for side in (like, unlike)
        )

    def probes(self) -> list[Probe]:
        """One for each example in ``like``."""
        return [Probe.of(self._model, sketches) for _, sketches in self._like]

    def candidate_count(self, k: int) -> int:
        """How many documents to fetch for each probe. Codes mix all the defaults, so a part needs more."""
        colored = any(example.description.color for example, _ in self._like)
        uneven = min(self._weights.get(name, 0) for name in DEFAULT_DESCRIPTORS) < _FAIR_SHARE
        return candidate_count(max(k, _WIDE_NET) if colored or uneven else k)

    def rank(
        self, blobs: Sequence[bytes], *, k: int, diffuse: bool = True, breakdown: bool = False
    ) -> Ranking:
        """Score ``blobs``, of which the best ``k`` are wanted. Their order makes no difference."""
        distinct = sorted(set(blobs))
        chunks = []
        for start in range(0, max(len(distinct), 1), _CHUNK):
            batch, sketches = self._read(distinct[start : start + _CHUNK])
            like = self._nearest(self._like, batch, sketches)
            against = (
                self._nearest(self._unlike, batch, sketches).closeness if self._unlike else like.closeness
            )
            chunks.append((batch.intact, np.maximum(against - like.closeness, 0), *like))
        usable, excess, *columns = map(np.concatenate, zip(*chunks, strict=True))
        like = _Nearest(*columns)

        wanted = usable & (excess == 0)
        gain = np.zeros(len(distinct))
        if diffuse and wanted.any():
            rows, places = _leaders(like, wanted, min(candidate_count(k) // 2, _MOST_DIFFUSED))
            leaders = sketches[rows] if len(chunks) == 1 else self._read([distinct[row] for row in rows])[1]
            gain[rows] = support(leaders, places)
            # A colour says nothing of what else a picture should be like, so its order stays.
            colored = np.array([bool(example.description.color) for example, _ in self._like])[like.example]
            gain[colored] = like.closeness[colored]

        # Three bands: copies, the rest, and what is nearer to an `unlike` example.
        merit = (1 + like.closeness + _SUPPORT_WEIGHT * gain) / (2 + _SUPPORT_WEIGHT * diffuse)
        score = np.where(like.copy >= _LEADING_COPY, 0.9 + 0.1 * like.similarity, 0.1 + 0.8 * merit)
        score = np.where(wanted, score, 0.025 * (3 + like.closeness - excess) * usable).clip(1e-6, 1)

        positions = {blob: row for row, blob in enumerate(distinct)}
        order = np.array([positions[blob] for blob in blobs], np.intp)
        parts = (like.parts * usable[:, None])[order].astype(np.float64).round(4).T if breakdown else ()
        similarity = like.similarity * usable
        return Ranking(
            score[order], similarity[order], usable[order], dict(zip(self._weights, parts, strict=False))
        )

    def _read(self, blobs: Sequence[bytes]) -> tuple[Batch, Floats]:
        batch = Batch.unpack(blobs, [*EVEN_WEIGHTS, *self._weights])
        return batch, self._model.project(batch.sections, self._sketch_weights)

    def _nearest(
        self, examples: Sequence[tuple[Example, Floats]], batch: Batch, sketches: Floats
    ) -> _Nearest:
        count = len(sketches)
        best = _Nearest(
            np.zeros(count, np.intp),
            np.full(count, -1, np.float32),
            np.zeros(count, np.float32),
            np.zeros(count),
            np.zeros((count, len(self._weights)), np.float32),
        )
        cosines = [forms @ sketches.T for _, forms in examples]
        # Turned forms count in choosing whom to compare, because the candidate may be a turned copy.
        pictures = [i for i, (example, _) in enumerate(examples) if not example.description.color]
        promise = {i: np.maximum(cosines[i][0], cosines[i].max(axis=0) - 0.1) for i in pictures}
        bar = np.sort(list(promise.values()), axis=0)[-_COMPARED] if len(pictures) > _COMPARED else -np.inf
        for i, (example, _) in enumerate(examples):
            rows = np.flatnonzero(promise[i] >= bar) if i in promise else np.arange(count)
            if not len(rows):
                continue
            found = example.compare(batch if len(rows) == count else batch.take(rows))
            share = self._sketch_share if i in promise else 0
            closeness = share * cosines[i][0, rows] + (1 - share) * found.likeness
            closeness = np.where(found.copy > LIKELY_COPY, np.maximum(closeness, found.copy), closeness)
            best.example[rows[closeness > best.closeness[rows]]] = i
            parts = np.stack([found.parts[name] for name in self._weights], axis=1)
            columns: list[NDArray[np.floating]] = [best.closeness, best.copy, best.similarity, best.parts]
            news: list[NDArray[np.floating]] = [closeness, found.copy, found.similarity, parts]
            for kept, values in zip(columns, news, strict=True):
                kept[rows] = np.maximum(kept[rows], values)
        return best


def warm_up() -> None:
    """Compile every kernel that a search needs, or load it from the cache, before the first real one."""
    sample = sample_description()
    Query(SketchModel.builtin(), [sample]).rank([sample.pack()], k=1)


def _shares(weights: Mapping[str, float]) -> dict[str, float]:
    """The weights that are above 0, scaled to add up to 1."""
    names = [descriptor.name for descriptor in look_up(weights)]
    if not all(math.isfinite(weight) and weight >= 0 for weight in weights.values()) or not any(
        weights.values()
    ):
        raise UsageError(f"descriptor weights must be 0 or more, and not all 0; got {dict(weights)}")
    scaled = {name: weights[name] / max(weights.values()) for name in names if weights[name]}
    return {name: weight / sum(scaled.values()) for name, weight in scaled.items()}


def _leaders(
    like: _Nearest, wanted: NDArray[np.bool_], count: int
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The best ``count`` rows, and the place of each among those of its own example.

    Counting by example keeps one with many close matches from crowding out the others.
    """
    rows = np.flatnonzero(wanted)
    rows = rows[np.lexsort((-like.closeness[rows], like.example[rows]))]
    places = np.arange(len(rows)) - np.searchsorted(like.example[rows], like.example[rows])
    first = np.argsort(places, kind="stable")[:count]
    return rows[first], places[first]

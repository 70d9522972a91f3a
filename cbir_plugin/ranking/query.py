"""A visual query: examples to be like and unlike, and the order that they give to candidates."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cbir_plugin.describing import sample_description
from cbir_plugin.descriptors import neural
from cbir_plugin.descriptors.base import Floats
from cbir_plugin.descriptors.table import default_weights, look_up
from cbir_plugin.errors import UsageError
from cbir_plugin.ranking.diffusion import support
from cbir_plugin.ranking.examples import EVEN_WEIGHTS, Example, PictureExample, Weights, WordsExample
from cbir_plugin.ranking.probes import Probe, candidate_count
from cbir_plugin.sketch.model import SketchModel
from cbir_plugin.sketch.projection import unit
from cbir_plugin.storage.description import REQUIRED, Descriptions

LIKELY_COPY = 0.75
"""From this similarity as a copy, a candidate is at least that relevant."""
_LEADING_COPY = 0.85
"""From this one, it goes above everything else."""
_SKETCH_SHARE = 0.8
"""The sketches' part in relevance. The rest is the descriptors' own distances, KL and UT among them."""
_COMPARED = 2
"""Of many example pictures, a candidate is compared in full with this many of the nearest."""
_TURN_PENALTY = 0.1
_SUPPORT_WEIGHT = 2
_MOST_DIFFUSED = 1000
_WORDS_SHARE = 0.6
"""How far words in ``like`` or ``unlike`` move the relevance that a picture in ``like`` gives."""
_SLIGHT_WEIGHT = 0.36
"""A descriptor with less than this share of its usual weight is as good as left out."""
_MANY_CANDIDATES = 1000
_CHUNK = 2048

# The three bands of scores, each as its lowest score and its height.
_COPIES, _ORDINARY, _UNWANTED = (0.9, 0.1), (0.1, 0.8), (0, 0.1)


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


class _Matches(NamedTuple):
    """For each candidate: its nearest example, its relevance (-1 to 1), and its best similarities."""

    example: NDArray[np.intp]
    relevance: Floats
    as_copy: Floats
    similarity: NDArray[np.float64]
    by_descriptor: Floats  # One column a weighted descriptor.


class Query:
    """``weights`` names every descriptor that ranks; without it, each default counts once.

    Beside a picture, words say what else its matches should or should not show: "this, but in leather".
    """

    def __init__(
        self,
        model: SketchModel,
        like: Sequence[Example],
        unlike: Sequence[Example] = (),
        weights: Weights | None = None,
    ) -> None:
        if not like:
            raise UsageError("a visual query needs at least one example in 'like'")
        self._model = model
        self._weights = _shares(EVEN_WEIGHTS if weights is None else weights)
        sketched = sum(self._weights.get(name, 0) for name in model.descriptors)
        self._sketch_share = _SKETCH_SHARE * sketched
        self._sketch_weights = self._weights if sketched else None
        words = [neural.NAME for example in (*like, *unlike) if isinstance(example, WordsExample)]
        self._names = list({*REQUIRED, *model.descriptors, *self._weights, *words})
        self._steering: list[tuple[WordsExample, int]] = []
        if any(isinstance(example, PictureExample) for example in like):
            sides = [(example, 1) for example in like] + [(example, -1) for example in unlike]
            self._steering = [(each, sign) for each, sign in sides if isinstance(each, WordsExample)]
            like, unlike = (
                [each for each in side if not isinstance(each, WordsExample)] for side in (like, unlike)
            )
        self._like, self._unlike = (
            [(example, example.sketches(model, self._sketch_weights)) for example in side]
            for side in (like, unlike)
        )
        self._is_picture = np.array([isinstance(example, PictureExample) for example in like])

    def probes(self) -> list[Probe]:
        """One for each example in ``like`` and, if words steer them, one more for each as it is steered."""
        sketches = [forms for _, forms in self._like]
        if self._steering:
            push = sum(sign * words.sketches(self._model, None) for words, sign in self._steering)
            sketches += [unit(forms[:1] + push) for forms in sketches]
        return [Probe.of(self._model, forms) for forms in sketches]

    def candidate_count(self, k: int) -> int:
        """How many documents to fetch for each probe.

        A code blends all the model's descriptors, so a search by only some of them needs more candidates.
        """
        usual = _shares(default_weights(self._model.descriptors))
        pictures = [example for example, _ in self._like if isinstance(example, PictureExample)]
        by_all = all(
            self._weights.get(name, 0) >= _SLIGHT_WEIGHT * share
            and all(name in example.description.sections for example in pictures)
            for name, share in usual.items()
        )
        return candidate_count(k if by_all and self._is_picture.all() else max(k, _MANY_CANDIDATES))

    def rank(
        self, blobs: Sequence[bytes], *, k: int, diffuse: bool = True, breakdown: bool = False
    ) -> Ranking:
        """Score ``blobs``, of which the best ``k`` are wanted. Their order makes no difference."""
        distinct = sorted(set(blobs))
        usable, matches, aversion, sketches = self._compare(distinct)
        wanted = usable & (aversion == 0)
        gains = np.zeros(len(distinct))
        if diffuse and wanted.any():
            gains = self._diffuse(distinct, sketches, matches, wanted, k)
        scores = _scores(matches, aversion, gains, _SUPPORT_WEIGHT * diffuse)

        rows = {blob: row for row, blob in enumerate(distinct)}
        order = np.array([rows[blob] for blob in blobs], np.intp)
        parts = (matches.by_descriptor * usable[:, None])[order].astype(np.float64).round(4).T
        return Ranking(
            (scores * usable).clip(1e-6, 1)[order],
            (matches.similarity * usable)[order],
            usable[order],
            dict(zip(self._weights, parts, strict=True)) if breakdown else {},
        )

    def _compare(self, blobs: Sequence[bytes]) -> tuple[NDArray[np.bool_], _Matches, Floats, Floats | None]:
        """Which blobs can be read, their matches, and how much nearer each is to an ``unlike`` example.

        Their sketches come last, unless there are too many to keep.
        """
        chunks = []
        for start in range(0, max(len(blobs), 1), _CHUNK):
            candidates, sketches = self._read(blobs[start : start + _CHUNK])
            like = self._match(self._like, candidates, sketches)
            unlike = self._match(self._unlike, candidates, sketches) if self._unlike else like
            aversion = np.maximum(unlike.relevance - like.relevance, 0)
            chunks.append((candidates.intact, aversion, *self._steered(like, candidates)))
        usable, aversion, *columns = map(np.concatenate, zip(*chunks, strict=True))
        return usable, _Matches(*columns), aversion, sketches if len(chunks) == 1 else None

    def _steered(self, matches: _Matches, candidates: Descriptions) -> _Matches:
        """The matches, more relevant as they show the words of ``like``, and less for those of ``unlike``."""
        if not self._steering:
            return matches
        fits = [sign * words.compare(candidates, {}).overall for words, sign in self._steering]
        fit = np.max(fits, axis=0).clip(0) + np.min(fits, axis=0).clip(max=0)
        return matches._replace(relevance=(1 - _WORDS_SHARE) * matches.relevance + _WORDS_SHARE * fit)

    def _diffuse(
        self,
        blobs: Sequence[bytes],
        sketches: Floats | None,
        matches: _Matches,
        wanted: NDArray[np.bool_],
        k: int,
    ) -> NDArray[np.float64]:
        """Each candidate's support among the best ones."""
        rows, places = _leaders(matches, wanted, min(candidate_count(k) // 2, _MOST_DIFFUSED))
        leaders = self._read([blobs[row] for row in rows])[1] if sketches is None else sketches[rows]
        gains = np.zeros(len(blobs))
        gains[rows] = support(leaders, places)
        # Only a picture says what else its matches should be like, so other examples keep their order.
        return np.where(self._is_picture[matches.example], gains, matches.relevance)

    def _read(self, blobs: Sequence[bytes]) -> tuple[Descriptions, Floats]:
        candidates = Descriptions.unpack(blobs, self._names)
        return candidates, self._model.project(candidates.sections, self._sketch_weights)

    def _match(
        self, examples: Sequence[tuple[Example, Floats]], candidates: Descriptions, sketches: Floats
    ) -> _Matches:
        count = len(sketches)
        best = _Matches(
            np.zeros(count, np.intp),
            np.full(count, -1, np.float32),
            np.zeros(count, np.float32),
            np.zeros(count),
            np.zeros((count, len(self._weights)), np.float32),
        )
        cosines = [forms @ sketches.T for _, forms in examples]
        pictures = [at for at, (example, _) in enumerate(examples) if isinstance(example, PictureExample)]
        shortlists = dict(zip(pictures, _shortlists([cosines[at] for at in pictures]), strict=True))
        for at, (example, _) in enumerate(examples):
            rows = shortlists.get(at, np.arange(count))
            if not len(rows):
                continue
            found = example.compare(
                candidates if len(rows) == count else candidates.take(rows), self._weights
            )
            share = self._sketch_share if at in shortlists else 0
            relevance = share * cosines[at][0, rows] + (1 - share) * found.overall
            relevance = np.where(found.as_copy > LIKELY_COPY, np.maximum(relevance, found.as_copy), relevance)
            best.example[rows[relevance > best.relevance[rows]]] = at
            parts = np.stack([found.by_descriptor[name] for name in self._weights], axis=1)
            news: list[NDArray[np.floating]] = [relevance, found.as_copy, found.similarity, parts]
            columns: list[NDArray[np.floating]] = [
                best.relevance,
                best.as_copy,
                best.similarity,
                best.by_descriptor,
            ]
            for kept, values in zip(columns, news, strict=True):
                kept[rows] = np.maximum(kept[rows], values)
        return best


def _shortlists(cosines: Sequence[Floats]) -> list[NDArray[np.intp]]:
    """For each example picture, the candidates that have it among their ``_COMPARED`` nearest.

    Its turned forms count too, a little less, because a candidate may be a turned copy.
    """
    nearness = [np.maximum(forms[0], forms.max(axis=0) - _TURN_PENALTY) for forms in cosines]
    least = np.sort(nearness, axis=0)[-_COMPARED] if len(nearness) > _COMPARED else -np.inf
    return [np.flatnonzero(each >= least) for each in nearness]


def _scores(
    matches: _Matches, aversion: Floats, gains: NDArray[np.float64], gain_weight: float
) -> NDArray[np.float64]:
    """Copies come first, then the rest, then whatever is nearer to an ``unlike`` example."""

    def in_band(band: tuple[float, float], shares: NDArray[np.floating]) -> NDArray[np.floating]:
        return band[0] + band[1] * shares

    # Relevance runs from -1 to 1, gains from 0 to 1 and aversion from 0 to 2. Each share runs from 0 to 1.
    ordinary = in_band(_ORDINARY, (1 + matches.relevance + gain_weight * gains) / (2 + gain_weight))
    wanted = np.where(matches.as_copy >= _LEADING_COPY, in_band(_COPIES, matches.similarity), ordinary)
    return np.where(aversion == 0, wanted, in_band(_UNWANTED, (3 + matches.relevance - aversion) / 4))


def warm_up() -> None:
    """Compile every kernel that a search needs, or load it from the cache, before the first real one."""
    sample = sample_description()
    Query(SketchModel.builtin(), [PictureExample(sample)]).rank([sample.pack()], k=1)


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
    like: _Matches, wanted: NDArray[np.bool_], count: int
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The best ``count`` rows, and the place of each among those of its own example.

    Counting by example keeps one with many close matches from crowding out the others.
    """
    rows = np.flatnonzero(wanted)
    rows = rows[np.lexsort((-like.relevance[rows], like.example[rows]))]
    places = np.arange(len(rows)) - np.searchsorted(like.example[rows], like.example[rows])
    first = np.argsort(places, kind="stable")[:count]
    return rows[first], places[first]

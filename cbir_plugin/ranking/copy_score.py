"""How surely one picture is a copy of another, from their colours and their thumbnails."""

from collections.abc import Callable

import numpy as np

from cbir_plugin.descriptors.base import Floats
from cbir_plugin.descriptors.color import subject_distance
from cbir_plugin.ranking.alignment import Aligner
from cbir_plugin.storage.description import Description, Descriptions

COPY_SIMILARITY = 0.9
"""At this similarity and above, a picture is a copy: resized, recompressed, mirrored, turned or trimmed."""

MOST_COLOR_CHANGE = 1.0  # A copy's colours are nearer than this, so other candidates need no aligning.
FLOORS = {"misfit": 3e-4, "color change": 0.01, "detail": 1}
POWERS = {"misfit": 1, "color change": 0.55, "detail": 0.28}
"""From a logistic regression of copies against their nearest look-alikes; see benchmarks/constants.py."""
_EVEN_ODDS = 0.13
_STEEPNESS = 0.9


def copy_scores(example: Description, candidates: Descriptions, aligner: Callable[[], Aligner]) -> Floats:
    """From 0 to 1 for each candidate. ``aligner`` is asked only if some candidate's colours agree."""
    changes = subject_distance(example["color"], candidates.sections["color"])
    rows = np.flatnonzero(changes < MOST_COLOR_CHANGE)
    scores = np.zeros(len(changes), np.float32)
    if len(rows):
        misfits, details = aligner().fit(candidates.sections["layout"][rows])
        signs = {"misfit": misfits, "color change": changes[rows], "detail": details}
        doubts = np.prod([(signs[name] + FLOORS[name]) ** power for name, power in POWERS.items()], axis=0)
        scores[rows] = (misfits < 1) / (1 + (doubts / _EVEN_ODDS) ** _STEEPNESS)
    return scores

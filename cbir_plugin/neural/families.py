"""The kinds of checkpoint that can be run, and the scale of each one's cosines."""

from typing import NamedTuple


class Family(NamedTuple):
    """``typical`` is one minus the cosine of unrelated photos.

    ``word_cosines`` are those of a picture with words that do not describe it, and with words that do. A
    family without them has no text side.
    """

    typical: float
    word_cosines: tuple[float, float] | None = None


FAMILIES = {
    "siglip": Family(0.45, (0.03, 0.11)),
    "clip": Family(0.5, (0.17, 0.27)),
    "dinov2": Family(0.95),
    "dinov2_with_registers": Family(0.95),
}
"""By the ``model_type`` in a checkpoint's config.json. SigLIP 2 at a fixed size is of the type ``siglip``."""

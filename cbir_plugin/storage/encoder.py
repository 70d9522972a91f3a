"""The network that made an index's vectors, as its configuration records it."""

from dataclasses import dataclass

from cbir_plugin.descriptors.neural import KEY_BYTES


@dataclass(frozen=True)
class Checkpoint:
    """``digest`` covers every file that affects a vector. ``revision`` is its commit on Hugging Face.

    ``family`` is its ``model_type``, and ``width`` the length of its vectors.
    """

    name: str
    revision: str | None
    digest: str
    family: str
    width: int

    @property
    def key(self) -> bytes:
        """What marks the sections that it made."""
        return bytes.fromhex(self.digest)[:KEY_BYTES]

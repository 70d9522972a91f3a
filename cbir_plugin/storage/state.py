"""How what is stored on a document compares with the references that it holds now."""

from dataclasses import dataclass
from enum import StrEnum

from cbir_plugin.errors import Cause, CorruptDataError
from cbir_plugin.json_text import Json, as_list
from cbir_plugin.storage.configuration import Configuration
from cbir_plugin.storage.description import is_intact
from cbir_plugin.storage.references import field_digest
from cbir_plugin.storage.values import (
    CELL_BITS,
    CODE_BYTES,
    StoredPicture,
    failure_key,
    from_base64,
    model_key,
    unpack_pictures,
)

_CAUSES = {failure_key(cause): cause for cause in Cause}


class State(StrEnum):
    """What ``cbir status`` counts a document as."""

    DESCRIBED = "described"
    PENDING = "pending"
    STALE = "stale"
    FAILED = "failed"
    WITHOUT_PICTURE = "without_picture"


@dataclass(frozen=True)
class Stored:
    """One field's stored value, and the parts of it that can be read."""

    value: Json
    pictures: list[StoredPicture]
    causes: set[Cause]
    corrupt: bool

    @classmethod
    def of(cls, value: Json) -> Stored:
        """Never raises, whatever the value holds."""
        failures = as_list(value.get("failure"))
        causes = {_CAUSES[key] for key in failures if isinstance(key, int) and key in _CAUSES}
        try:
            pictures = unpack_pictures(value["blob"]) if "blob" in value else []
        except CorruptDataError:
            return cls(value, [], causes, True)
        intact = [picture for picture in pictures if is_intact(picture.blob)]
        sound = len(intact) == len(pictures) and len(causes) == len(failures)
        return cls(value, intact, causes, not sound or ("digest" in value and not intact and not causes))

    def answers(self, references: dict[int, str]) -> bool:
        """Whether every one of these references has been tried, and no others."""
        return not self.corrupt and self.value.get("digest") == field_digest(references)

    def is_encoded_by(self, model_id: str) -> bool:
        """Whether a search with this model finds the pictures."""
        cells = as_list(self.value.get("cell"))
        try:
            return (
                self.value.get("model") == model_key(model_id)
                and len(from_base64(self.value.get("code"))) == CODE_BYTES * len(self.pictures)
                and len(cells) == len(self.pictures)
                and all(cell >> CELL_BITS == model_key(model_id) for cell in cells)
            )
        except CorruptDataError, TypeError:
            return False

    def state(self, references: dict[int, str], configuration: Configuration) -> State:
        if not self.value:
            return State.PENDING if references else State.WITHOUT_PICTURE
        if references and not self.corrupt and "digest" not in self.value:
            return State.PENDING
        if not self.answers(references):
            return State.STALE
        if not self.pictures:
            return State.FAILED
        return State.DESCRIBED if any(map(self.is_encoded_by, configuration.models)) else State.STALE

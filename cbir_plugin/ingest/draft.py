"""One field of one document on its way to being described."""

from collections.abc import Iterable, Sequence

from cbir_plugin.descriptors import neural
from cbir_plugin.descriptors.table import DESCRIPTORS
from cbir_plugin.errors import Cause, PictureError
from cbir_plugin.json_text import Json
from cbir_plugin.sketch.model import SketchModel
from cbir_plugin.storage.configuration import Configuration
from cbir_plugin.storage.description import Description
from cbir_plugin.storage.references import field_digest, reference_digest
from cbir_plugin.storage.state import Stored
from cbir_plugin.storage.values import (
    StoredPicture,
    cell_key,
    failure_key,
    model_key,
    pack_pictures,
    to_base64,
)

MAX_PICTURES = 1000
"""Only this many of a field's values are described."""

_VALUE_BYTES = 200  # The names and numbers of a field's value.
_PICTURE_BYTES = 180  # A picture's code, cell, digest and headers.

PASSING_CAUSES = (
    Cause.NOT_ALLOWED,
    Cause.ACCESS_DENIED,
    Cause.UNREACHABLE,
    Cause.TIMED_OUT,
    Cause.HOST_ERROR,
)
"""The causes that say nothing about the picture itself."""


class FieldDraft:
    """The references of a field, with the blobs and errors that are known for them so far.

    ``missing`` holds the references that must still be read, by position. Pictures that failed before
    are among them if ``retry`` is set, or if anything else about the field has changed. With ``refetch`` all
    are, and the stored descriptors stand in for any picture that fails without being gone. ``read`` holds the
    positions whose pictures were read.
    """

    def __init__(
        self,
        references: dict[int, str],
        stored: Stored,
        configuration: Configuration,
        *,
        retry: bool = False,
        refetch: bool = False,
    ) -> None:
        self.references = references
        self.stored = stored
        self.blobs: dict[int, bytes] = {}
        self.read: set[int] = set()
        self.errors: dict[int, PictureError] = {}
        self.missing = {at: reference for at, reference in references.items() if at < MAX_PICTURES}
        self._names, self._encoder = configuration.stored, configuration.needed_encoder
        self._digests = {at: reference_digest(reference) for at, reference in self.missing.items()}
        self._refetch = refetch
        self._old_causes: set[Cause] = set()
        self.take(stored.pictures)
        only_failures_missing = self.missing.keys().isdisjoint(self.blobs)
        if stored.causes and only_failures_missing and not (refetch or retry) and stored.answers(references):
            self.missing, self._old_causes = {}, stored.causes
        elif len(references) > len(self._digests):
            message = f"only the first {MAX_PICTURES} values of a field are described"
            self.errors[MAX_PICTURES] = PictureError(Cause.BAD_REFERENCE, message)

    @property
    def causes(self) -> set[Cause]:
        return self._old_causes | {error.cause for error in self.errors.values()}

    @property
    def most_bytes(self) -> int:
        """About how much its value adds to a request, if every picture is described."""
        description = sum(DESCRIPTORS[name].size for name in self._names)
        return _VALUE_BYTES + len(self._digests) * (description * 4 // 3 + _PICTURE_BYTES)

    @property
    def wanted_digests(self) -> list[int]:
        return [self._digests[at] for at in self.missing]

    def take(self, pictures: Iterable[StoredPicture]) -> None:
        """Use these intact pictures wherever their reference is one that is missing.

        One that lacks a descriptor stays missing, and stands in if it cannot be read again.
        """
        blobs = {picture.digest: picture.blob for picture in pictures}
        for at in [at for at in self.missing if self._digests[at] in blobs]:
            blob = blobs[self._digests[at]]
            sections = Description.unpack(blob).sections
            kept = {name: section for name, section in sections.items() if name in self._names}
            if self._encoder and not kept.get(neural.NAME, b"").startswith(self._encoder.key):
                kept.pop(neural.NAME, None)
            self.blobs[at] = blob if len(kept) == len(sections) else Description(kept).pack()
            if len(kept) == len(self._names) and not self._refetch:
                del self.missing[at]

    def forget(self, positions: Iterable[int]) -> None:
        """Drop what is stored at these positions, whose references now name other files."""
        for at in self._digests.keys() & set(positions):
            self.blobs.pop(at, None)
            self.missing[at] = self.references[at]

    def settle(self, at: int, outcome: bytes | PictureError) -> None:
        """Record what came of reading one missing reference."""
        del self.missing[at]
        if isinstance(outcome, bytes):
            self.blobs[at] = outcome
            self.read.add(at)
            return
        self.errors[at] = outcome
        if self._refetch and outcome.cause == Cause.NOT_FOUND:
            self.blobs.pop(at, None)

    def follow(self, earlier: FieldDraft) -> None:
        """Take over what was read for an earlier version of the same document."""
        for at, reference in earlier.references.items():
            if self.missing.get(at) == reference and (
                outcome := earlier.errors.get(at) or earlier.blobs.get(at)
            ):
                self.settle(at, outcome)

    def pictures(self) -> list[StoredPicture]:
        return [StoredPicture(at, self._digests[at], blob) for at, blob in sorted(self.blobs.items())]


def stored_values(drafts: Sequence[FieldDraft], model: SketchModel) -> list[Json]:
    """What to store for each. One that still misses a picture gets no digest, which leaves it pending."""
    pictures = [draft.pictures() for draft in drafts]
    blobs = [picture.blob for each in pictures for picture in each]
    codes, cells = model.encode(blobs) if blobs else ((), ())
    values, end = [], 0
    for draft, each in zip(drafts, pictures, strict=True):
        start, end = end, end + len(each)
        value: Json = {}
        if each:
            value["blob"] = pack_pictures(each)
            value["code"] = to_base64(code.tobytes() for code in codes[start:end])
            value["cell"] = [cell_key(model.id, int(cell)) for cell in cells[start:end]]
            value["reference"] = [picture.digest for picture in each]
            value["model"] = model_key(model.id)
        if draft.references and not draft.missing:
            value["digest"] = field_digest(draft.references)
            if draft.causes:
                value["failure"] = sorted(map(failure_key, draft.causes))
        values.append(value)
    return values

"""What is stored on a document, under ``_cbir.<field>``.

=============  ======  ===========================================================================
``blob``       binary  the described pictures (``pack_pictures``)
``code``       binary  their codes, joined in the same order
``cell``       long    their cells, each carrying the model's key (``cell_key``)
``reference``  long    the digests of their references, by which another index can borrow them
``model``      long    the key of the model that made the codes and cells
``digest``     long    the digest of all the references (``field_digest``), once each has been tried
``failure``    long    why some pictures could not be described (``failure_key``)
=============  ======  ===========================================================================

Numbers stay below 2**53, so they survive a client that parses JSON into doubles. They are also
large, so that a number which a user searches for in all fields matches none of them.
"""

import struct
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import pybase64

from cbir_plugin.errors import CorruptDataError

ROOT = "_cbir"
PICTURES_PART = "blob"
"""The part that holds all the pictures. Elsewhere in the code, a blob is one picture's packed description."""
PARTS = (PICTURES_PART, "code", "cell", "reference", "model", "digest", "failure")

_HEAD = struct.Struct("<BH")
_ENTRIES = {1: struct.Struct("<HQH"), 2: struct.Struct("<HQI")}
"""By version. The second is used only for a blob of over 65,535 bytes."""
CODE_BYTES = 64
CELL_BITS = 20
_FAILURE_MARK = 0xCB1FA11 << 20
_SHORTEST_BINARY = 86  # One code, in base64.
_LEAST_NUMBER = 1 << 20


class StoredPicture(NamedTuple):
    """One described picture: its place among the field's values, its reference's digest, its descriptors."""

    position: int
    digest: int
    blob: bytes


def stored_name(field: str, part: str) -> str:
    """The engine's name for one stored part, such as ``_cbir.image.blob``."""
    return f"{ROOT}.{field}.{part}"


def is_stored_key(key: str) -> bool:
    """Whether a top-level key of a source has our name, whole or dotted."""
    return key == ROOT or key.startswith(f"{ROOT}.")


def is_ours(key: str, value: Any, fields: Collection[str] = ()) -> bool:
    """Whether a top-level member of a source holds our values and nothing of the user's.

    Under the names of ``fields``, which have our mapping, any of our parts will do. Under other names the
    values must prove it themselves.
    """
    if key != ROOT:
        return any(f"{key}.".startswith(f"{ROOT}.{field}.") for field in fields)
    if not isinstance(value, dict) or not value:
        return bool(fields) and value in (None, {})
    return all(_is_field_value(parts, mapped=name in fields) for name, parts in value.items())


def _is_field_value(parts: Any, *, mapped: bool) -> bool:
    if not isinstance(parts, dict):
        return parts is None  # A partial update that removes a picture leaves a null.
    known = [parts[name] for name in PARTS if name in parts]
    return bool(known or not parts) if mapped else any(map(_is_distinctive, known))


def _is_distinctive(value: Any) -> bool:
    """Whether a value is as large as our numbers and binaries are."""
    if isinstance(value, list):
        return bool(value) and _is_distinctive(value[0])
    if isinstance(value, str):
        return len(value) >= _SHORTEST_BINARY and " " not in value
    return isinstance(value, int) and value >= _LEAST_NUMBER


def users_key(source: Mapping[str, Any], fields: Collection[str]) -> str | None:
    """A top-level key that has our name but holds the user's own data, if there is one."""
    return next((key for key in source if is_stored_key(key) and not is_ours(key, source[key], fields)), None)


def stored_value(source: Any, field: str) -> dict[str, Any]:
    """What a source holds for one field, without the nulls that a partial update leaves."""
    root = source.get(ROOT)
    value = root.get(field) if isinstance(root, dict) else None
    return {part: held for part, held in value.items() if held is not None} if isinstance(value, dict) else {}


def failure_key(cause: int) -> int:
    """A ``Cause`` as it is stored. Applied to a stored value, it gives the cause's number back."""
    return cause ^ _FAILURE_MARK


def model_key(model_id: str) -> int:
    """The 32 bits of a model's id that documents carry."""
    return int(model_id[:8], 16)


def cell_key(model_id: str, cell: int) -> int:
    """A cell as it is stored: no two models share one."""
    return model_key(model_id) << CELL_BITS | cell


def pack_pictures(pictures: Sequence[StoredPicture]) -> str:
    """The ``blob`` value: a version and a count, then each picture's position, digest, length and bytes."""
    version = 1 if all(len(picture.blob) < 1 << 16 for picture in pictures) else 2
    entries = (_ENTRIES[version].pack(at, digest, len(blob)) + blob for at, digest, blob in pictures)
    return to_base64([_HEAD.pack(version, len(pictures)), *entries])


def unpack_pictures(value: Any) -> list[StoredPicture]:
    """The pictures in a ``blob`` value, from ``_source`` or from a doc value. Raises CorruptDataError."""
    data = from_base64(value)
    pictures = []
    try:
        version, count = _HEAD.unpack_from(data)
        entry, end = _ENTRIES.get(version, _ENTRIES[1]), _HEAD.size
        for _ in range(count):
            position, digest, size = entry.unpack_from(data, end)
            end += entry.size + size
            pictures.append(StoredPicture(position, digest, data[end - size : end]))
    except struct.error:
        raise CorruptDataError("the stored descriptors are cut short") from None
    if version not in _ENTRIES or end != len(data):
        raise CorruptDataError("the stored descriptors are damaged, or were written by a later release")
    return pictures


def to_base64(parts: Iterable[bytes]) -> str:
    """Bytes as the value of a binary field."""
    return pybase64.b64encode_as_string(b"".join(parts))


def from_base64(value: Any) -> bytes:
    """The bytes of a binary field. Doc values come without padding. Raises CorruptDataError."""
    try:
        return pybase64.b64decode(value + "=" * (-len(value) % 4), validate=True)
    except TypeError, ValueError:
        raise CorruptDataError("a stored value is not base64") from None

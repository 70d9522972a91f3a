"""What is stored on a document, under ``_cbir.<field>``, and how a document's references are found.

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

import hashlib
import struct
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pybase64

from cbir_plugin.errors import CorruptDataError
from cbir_plugin.images import clean_reference

ROOT = "_cbir"
PARTS = ("blob", "code", "cell", "reference", "model", "digest", "failure")

_VERSION = 1
_HEAD = struct.Struct("<BH")
_ENTRY = struct.Struct("<HQH")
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


def source_names(field: str) -> list[str]:
    """What to ask of ``_source`` to read a field.

    A dotted filter would drop a list's objects that lack the field, and so shift the others' positions.
    """
    return [field.partition(".")[0]]


def field_references(source: Any, field: str) -> dict[int, str]:
    """The references at a dotted path, through objects, lists and dotted keys, by position.

    Empty and null values, and a list's objects that lack the field, have a position and no entry. So a
    position is the one that the user sees.
    """
    cleaned = map(clean_reference, _walk(source, field))
    return {at: reference for at, reference in enumerate(cleaned) if reference is not None}


def _walk(value: Any, rest: str) -> Iterator[Any]:
    if isinstance(value, list):
        for item in value:
            yield from _walk(item, rest)
    elif not rest:
        yield value
    else:
        keys = [key for key in value if f"{rest}.".startswith(f"{key}.")] if isinstance(value, dict) else []
        for key in keys:
            yield from _walk(value[key], rest[len(key) + 1 :])
        if not keys:
            yield None


def reference_digest(reference: str) -> int:
    """52 bits that change when a reference does."""
    digest = hashlib.sha256(reference.encode(errors="surrogatepass")).digest()
    return int.from_bytes(digest[:7]) >> 4


def field_digest(references: Mapping[int, str]) -> int:
    """One digest for a field's references, given by position."""
    return reference_digest(repr([(at, reference_digest(text)) for at, text in sorted(references.items())]))


def pack_pictures(pictures: Sequence[StoredPicture]) -> str:
    """The ``blob`` value: a version and a count, then each picture's position, digest, length and bytes."""
    entries = (_ENTRY.pack(at, digest, len(blob)) + blob for at, digest, blob in pictures)
    return to_base64([_HEAD.pack(_VERSION, len(pictures)), *entries])


def unpack_pictures(value: Any) -> list[StoredPicture]:
    """The pictures in a ``blob`` value, from ``_source`` or from a doc value. Raises CorruptDataError."""
    data = from_base64(value)
    pictures = []
    try:
        version, count = _HEAD.unpack_from(data)
        end = _HEAD.size
        for _ in range(count):
            position, digest, size = _ENTRY.unpack_from(data, end)
            end += _ENTRY.size + size
            pictures.append(StoredPicture(position, digest, data[end - size : end]))
    except struct.error:
        raise CorruptDataError("the stored descriptors are cut short") from None
    if version != _VERSION or end != len(data):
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

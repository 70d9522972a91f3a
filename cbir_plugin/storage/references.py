"""Finding the references in a document's field, and the digests by which they are remembered."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

from cbir_plugin.sources.references import clean_reference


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

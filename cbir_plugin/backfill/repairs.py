"""What the engine would change in a source by parsing it for a script, and how to put that back."""

import json
import re
from decimal import Decimal
from typing import Any

from cbir_plugin.engine.indices import Index
from cbir_plugin.errors import IndexStateError
from cbir_plugin.json_text import Json, blank_comments
from cbir_plugin.storage.values import is_stored_key

_JAVA_SCIENTIFIC = re.compile(r"-?[1-9]\.(?:0|\d*[1-9])E-?[1-9]\d*")
type _Path = list[str | int]


class _Spelled(str):
    """A number that the engine would not write as it stands."""


def _float(text: str) -> float | _Spelled:
    value = float(text)
    if not value or 1e-3 <= abs(value) < 1e7:
        survives = repr(value) == text
    else:
        survives = bool(_JAVA_SCIENTIFIC.fullmatch(text)) and len(text) < 30 and _is_double(text)
    return value if survives else _Spelled(text)


def _int(text: str) -> int | _Spelled:
    return int(text) if len(text) < 19 and text != "-0" else _Spelled(text)


def _is_double(text: str) -> bool:
    return Decimal(repr(float(text))) == Decimal(text)


_DECODER = json.JSONDecoder(parse_float=_float, parse_int=_int)


def with_repairs(text: str, index: Index) -> tuple[Json, list[list[Any]]]:
    """A source without our keys, in a form that the engine's scripts accept, and the repairs it needs.

    Raises IndexStateError if a number that is indexed as text could not keep its spelling.
    """
    repairs: list[list[Any]] = []

    def visit(value: Any, at: _Path) -> Any:
        if isinstance(value, dict):
            if len(value) > 1:
                repairs.append([*at, list(value)])
            return {key: visit(item, [*at, key]) for key, item in value.items()}
        if isinstance(value, list):
            return [item if type(item) is float else visit(item, [*at, n]) for n, item in enumerate(value)]
        if not isinstance(value, _Spelled):
            return value
        number = Decimal(value)
        if str(number) != value or (number.is_zero() and number.is_signed()):
            name = ".".join(step for step in at if isinstance(step, str))
            if index.indexes_spelling(name):
                raise IndexStateError(f"the engine would spell {value} in {name} differently")
            if value != "-0" and _is_double(value):
                return float(value)
        repairs.append([*at, str(value)])
        return None

    try:
        try:
            source = _DECODER.decode(text)
        except ValueError:
            source = _DECODER.decode(blank_comments(text))
        return {key: visit(item, [key]) for key, item in source.items() if not is_stored_key(key)}, repairs
    except RecursionError, ArithmeticError:
        raise IndexStateError("it is nested too deeply, or holds a number that is out of range") from None

"""Which columns of a table hold numbers. A column that may be anything else stays text, as it was written."""

import re
from collections.abc import Callable, Collection
from typing import NamedTuple

# At most 15 digits, which a double holds exactly. A leading zero or a plus sign marks a code, not a number.
_WHOLE = r"-?(0|[1-9][0-9]{0,14})"
_SPACES = " \xa0\u202f'"
_GROUPED = r"-?[1-9][0-9]{0,2}([%s][0-9]{3}){1,4}"
_FRACTION = r"[0-9]+(E[+-][0-9]{2})?"
_DECIMAL = {
    mark: re.compile(f"({_WHOLE}|{_GROUPED % (group + _SPACES)})([{mark}]{_FRACTION})?")
    for mark, group in ((".", ","), (",", "."))
}


class Column(NamedTuple):
    """A field's type, how to read its cells, and why it is text if most of it looks like numbers."""

    type: str
    read: Callable[[str], str | int | float]
    doubt: str | None = None


TEXT = Column("text", str)


def column_of(cells: Collection[str], delimiter: str) -> Column:
    """What these cells are. They are given in the file's order, and none is empty."""
    if all(re.fullmatch(_WHOLE, cell) for cell in cells):
        return Column("long", int)
    marks = [mark for mark, pattern in _DECIMAL.items() if all(map(pattern.fullmatch, cells))]
    used = [mark for mark in marks if any(mark in cell for cell in cells)]
    # 1,250 may be a thousand or about one. So may 1.250, where semicolons show that commas mark decimals.
    if used and (len(marks) == 1 or (used == ["."] and delimiter != ";")):
        plain = str.maketrans(dict.fromkeys(".," + _SPACES) | {used[0]: "."})
        return Column("double", lambda cell: float(cell.translate(plain)))
    odd = [cell for cell in cells if not any(pattern.fullmatch(cell) for pattern in _DECIMAL.values())]
    if 2 * len(odd) > len(cells):
        return TEXT
    example = odd[0] if odd else next(cell for cell in cells if not re.fullmatch(_WHOLE, cell))
    return TEXT._replace(doubt=f"{example[:40]!r} is not surely a number")

"""A table of facts about pictures, as spreadsheets save it."""

import csv
import io
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cbir_plugin.errors import UsageError

IMAGE = "image"

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 20


@dataclass(frozen=True)
class Row:
    """The line on which a row starts, its ``image`` cell, and its other cells that are not empty."""

    line: int
    image: str
    cells: dict[str, str]


@dataclass(frozen=True)
class Table:
    """The rows, and the names of the columns other than ``image``."""

    rows: list[Row]
    names: list[str]
    delimiter: str


def read_table(file: Path, encoding: str = "utf-8") -> Table:
    """Read a CSV file whose header has an ``image`` column. Raises UsageError with the cause."""
    try:
        text = file.read_text(encoding=encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        raise UsageError(
            f"{file} is not {encoding} text ({error}); "
            "save it as CSV UTF-8, or give its encoding, such as --encoding cp1252 or utf-16"
        ) from None
    except (OSError, LookupError) as error:
        raise UsageError(f"cannot read {file}: {error}") from None
    try:
        return _parse(text)
    except ValueError as error:
        raise UsageError(f"{file}: {error}") from None


def _parse(text: str) -> Table:
    above, delimiter = _find_header(text)
    records = _records(text, above, delimiter)
    names = _column_names(next(records)[1])
    rows = []
    for line, cells in records:
        named = {}
        for number, (name, cell) in enumerate(itertools.zip_longest(names, cells), 1):
            if cell and not name:
                raise ValueError(
                    f"line {line} has {cell[:40]!r} in column {number}, which has no name; "
                    f"name the column, or put quotes round a value that holds {delimiter!r}"
                )
            if cell:
                named[name] = cell
        if named:
            rows.append(Row(line, named.pop(IMAGE, ""), named))
    return Table(rows, [name for name in names if name not in ("", IMAGE)], delimiter)


def _find_header(text: str) -> tuple[int, str]:
    """How many lines stand above the header, and the delimiter that makes ``image`` one of its cells."""
    lines = list(itertools.islice(io.StringIO(text), _HEADER_WITHIN))
    for above, line in enumerate(lines):
        for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True):
            if IMAGE in (cell.strip().strip('"').strip().lower() for cell in line.split(delimiter)):
                return above, delimiter
    first = next((line.strip()[:100] for line in lines if line.strip()), "")
    raise ValueError(f"no header with a column named {IMAGE!r}, for each picture's path; it begins {first!r}")


def _records(text: str, above: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    lines = itertools.islice(io.StringIO(text), above, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = above + 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"the row on line {line} is not valid CSV ({error}); check its quotes") from None


def _column_names(header: list[str]) -> list[str]:
    # To the engine, a dot in a name makes an object.
    names = [" ".join(cell.lower().split()).replace(".", "_") for cell in header]
    seen = set()
    for name in filter(None, names):
        if name.startswith("_"):
            raise ValueError(f"the column {name!r} starts with an underscore, which is reserved; rename it")
        if name in seen:
            raise ValueError(f"two columns are named {name!r}; rename one")
        seen.add(name)
    return names

"""Make a plain text index of a folder of pictures. It stores no descriptors: ``enable`` adds those."""

import os
import posixpath
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path

from cbir_plugin.engine.connection import Client, Engine, as_engine, engine_error, ndjson, path
from cbir_plugin.engine.indices import read_indices
from cbir_plugin.engine.retry import PatientEngine
from cbir_plugin.engine.scan import UNTOUCHED
from cbir_plugin.errors import IndexStateError, NotFoundError, UsageError
from cbir_plugin.importing.columns import TEXT, Column, column_of
from cbir_plugin.importing.folder import require_pictures, title_of
from cbir_plugin.importing.table import IMAGE, Row, Table, read_table
from cbir_plugin.json_text import Json
from cbir_plugin.settings import DEFAULT_SETTINGS, Settings
from cbir_plugin.storage.values import ROOT

_SAMPLE = 100
_TEXT = {"type": "text", "fields": {"keyword": {"type": "keyword", "ignore_above": 256}}}
_PATH = {"type": "keyword", "fields": {"words": {"type": "text", "analyzer": "simple"}}}
_FITS = {"long": {"long"}, "double": {"long", "double"}}


@dataclass
class ImportReport:
    """What an import did, or would do. ``skipped`` gives the cause for each file that is left out."""

    index: str
    dry_run: bool
    pictures: int = 0
    created: int = 0
    updated: int = 0
    unchanged: int = 0
    bytes: int = 0
    other_files: int = 0
    columns: dict[str, str] = field(default_factory=dict)
    kept_as_text: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    rows_without_file: dict[int, str] = field(default_factory=dict)
    pictures_without_row: int = 0


def import_folder(
    client: Client,
    folder: str | os.PathLike[str],
    index: str,
    *,
    metadata: str | os.PathLike[str] | None = None,
    encoding: str = "utf-8",
    dry_run: bool = False,
    settings: Settings = DEFAULT_SETTINGS,
) -> ImportReport:
    """Index each picture under ``folder``: ``_id`` and ``image`` are its relative path, ``title`` its name.

    The columns of the CSV file ``metadata`` are added by its ``image`` column. Another run adds new
    pictures and applies the file's changes; it deletes no document and keeps all other fields. An index
    that holds documents from anywhere else is refused.
    """
    if not index or index.startswith("_") or set(index) & set("*,"):
        raise UsageError(f"{index!r} is not the name of one index")
    engine, folder = PatientEngine(as_engine(client), settings), Path(folder)
    table = read_table(Path(metadata), encoding) if metadata else Table([], [], ",")
    listing = require_pictures(folder)
    names = listing.pictures
    report = ImportReport(
        index, dry_run, len(names), other_files=listing.other_files, skipped=listing.skipped
    )
    rows = _match_rows(table, folder, names, report) if metadata else {}

    mapped = _existing_types(engine, index)
    columns = _columns(table, rows, mapped or {}, index)
    report.columns = {name: column.type for name, column in columns.items()}
    report.kept_as_text = {name: column.doubt for name, column in columns.items() if column.doubt}
    if not dry_run:
        _map(engine, index, report.columns, mapped)
    for start in range(0, len(names), settings.batch_size):
        batch = names[start : start + settings.batch_size]
        stored = _stored(engine, index, batch) if mapped is not None else {}
        changes = {name: _change(name, rows.get(name), columns, stored.get(name)) for name in batch}
        _write(engine, changes, stored, report)
    if not dry_run:
        engine.call("POST", path(index, "_refresh"))
    return report


def _match_rows(table: Table, folder: Path, names: list[str], report: ImportReport) -> dict[str, Row]:
    """Each picture's row. A cell may spell its path as Windows, macOS or a shell would."""
    exact = set(names)
    composed = {unicodedata.normalize("NFC", name): name for name in names}
    prefix = f"{folder.absolute()}/"
    rows: dict[str, Row] = {}
    for row in table.rows:
        spelled = posixpath.normpath(row.image.replace("\\", "/")).removeprefix(prefix)
        name = row.image if row.image in exact else composed.get(unicodedata.normalize("NFC", spelled))
        if name is None:
            report.rows_without_file[row.line] = row.image
        elif rows.setdefault(name, row).cells != row.cells:
            raise UsageError(
                f"lines {rows[name].line} and {row.line} of the CSV disagree on {name}; keep one"
            )
    if not rows:
        found = f"line {table.rows[0].line} has {table.rows[0].image!r}" if table.rows else "it has no rows"
        raise UsageError(
            f"no row of the CSV names a picture: {found}, but paths under {folder} look like {names[0]!r}"
        )
    report.pictures_without_row = len(names) - len(rows)
    return rows


def _existing_types(engine: Engine, index: str) -> dict[str, str] | None:
    """The types of an index's fields, or None if it does not exist. Refuses one that import did not fill."""
    try:
        existing, *others = read_indices(engine, index)
    except NotFoundError:
        return None
    if others:
        raise IndexStateError(f"{index} stands for {len(others) + 1} indices; name one")
    existing.check_writable()
    engine.call("POST", path(index, "_refresh"))
    sample = engine.call(
        "POST", path(index, "_search"), {"size": min(_SAMPLE, existing.window), "_source": [IMAGE]}, UNTOUCHED
    )["hits"]["hits"]
    if sample and not any(hit["_source"].get(IMAGE) == hit["_id"] for hit in sample):
        raise IndexStateError(f"{index} holds documents that no import made; import into a new index")
    fields = existing.mapping.get("properties", {})
    return {name: entry.get("type", "object") for name, entry in fields.items()}


def _columns(table: Table, rows: dict[str, Row], mapped: dict[str, str], index: str) -> dict[str, Column]:
    """How each column is sent. Only pictures' rows count, so a row of totals or units changes no type."""
    columns = {}
    for name in table.names:
        cells = [row.cells[name] for row in rows.values() if name in row.cells]
        existing = mapped.get(name)
        if not cells and not existing:
            continue
        is_text = name == "title" or existing in ("text", "keyword")
        columns[name] = column = TEXT if is_text else column_of(cells, table.delimiter)
        if existing in _FITS and column.type not in _FITS[existing]:
            raise IndexStateError(
                f"{index} keeps {name!r} as {existing}, but that column of the CSV is now {column.type}; "
                "correct it, or import into a new index"
            )
    return columns


def _map(engine: Engine, index: str, columns: dict[str, str], mapped: dict[str, str] | None) -> None:
    wanted = {IMAGE: _PATH, "title": _TEXT}
    wanted |= {name: _TEXT if kind == "text" else {"type": kind} for name, kind in columns.items()}
    mapping = {"properties": {name: entry for name, entry in wanted.items() if name not in (mapped or {})}}
    if mapped is None:
        engine.call("PUT", path(index), {"settings": {"auto_expand_replicas": "0-1"}, "mappings": mapping})
    elif mapping["properties"]:
        engine.call("PUT", path(index, "_mapping"), mapping)


def _stored(engine: Engine, index: str, names: list[str]) -> dict[str, Json]:
    documents = engine.call("POST", path(index, "_mget"), {"ids": names}, {"_source_excludes": ROOT})["docs"]
    for document in documents:
        if "error" in document:
            raise engine_error(503, document)
    return {document["_id"]: document["_source"] for document in documents if document["found"]}


def _change(name: str, row: Row | None, columns: dict[str, Column], stored: Json | None) -> Json:
    """The fields to write: all of a new document, or what the CSV now says differently."""
    plain: Json = {IMAGE: name, "title": title_of(name)}
    wanted = plain if stored is None else {}
    if row:
        wanted |= {column: plain.get(column) for column in columns}  # An empty cell clears its field.
        wanted |= {column: columns[column].read(cell) for column, cell in row.cells.items()}
    return {key: value for key, value in wanted.items() if (stored or {}).get(key) != value}


def _write(
    engine: PatientEngine, changes: dict[str, Json], stored: dict[str, Json], report: ImportReport
) -> None:
    update = {"retry_on_conflict": 5}
    actions = {
        name: ndjson([{"update": {**update, "_id": name}}, {"doc": change, "doc_as_upsert": True}])
        for name, change in changes.items()
        if change
    }
    report.unchanged += len(changes) - len(actions)
    report.bytes += sum(len(action.partition(b"\n")[2]) for action in actions.values())
    outcomes = [{}] * len(actions) if report.dry_run else engine.bulk(report.index, list(actions.values()))
    for name, outcome in zip(actions, outcomes, strict=True):
        if "error" in outcome:
            report.skipped[name] = str(engine_error(outcome["status"], outcome))
        elif name in stored:
            report.updated += 1
        else:
            report.created += 1

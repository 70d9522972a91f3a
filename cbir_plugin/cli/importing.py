"""``cbir import``."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cbir_plugin.cli.options import ENGINE, dry_run_option, json_option, report, with_settings
from cbir_plugin.errors import CbirError
from cbir_plugin.settings import Settings

if TYPE_CHECKING:
    from cbir_plugin.importing.indexing import ImportReport

_LISTED = 10


@click.command("import")
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("index")
@click.option("--metadata", type=click.Path(path_type=Path), metavar="CSV", help="Fields, by 'image' column.")
@click.option("--encoding", default="utf-8", show_default=True, help="The CSV file's encoding.")
@with_settings(*ENGINE, "batch_size")
@dry_run_option
@json_option
def import_folder(
    folder: Path,
    index: str,
    metadata: Path | None,
    encoding: str,
    settings: Settings,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Make a plain text index of a folder of pictures.

    Each picture's relative path becomes its _id and its image field, and its name becomes its title.
    Running it again adds new pictures and the CSV file's changes, and deletes nothing.

    \b
        cbir import ./photos products --metadata catalogue.csv
        cbir enable products --field image --base ./photos
    """
    from cbir_plugin.engine.connection import HttpEngine
    from cbir_plugin.importing import indexing

    outcome = indexing.import_folder(
        HttpEngine(settings),
        folder,
        index,
        metadata=metadata,
        encoding=encoding,
        dry_run=dry_run,
        settings=settings,
    )
    report(asdict(outcome), _summary(outcome), as_json=as_json)
    if not outcome.created + outcome.updated + outcome.unchanged:
        raise CbirError(f"{index} refused every picture")


def _summary(outcome: ImportReport) -> str:
    lines = [
        f"{'Dry run: ' * outcome.dry_run}{outcome.pictures:,} pictures for {outcome.index}: "
        f"{outcome.created:,} new, {outcome.updated:,} updated, {outcome.unchanged:,} unchanged "
        f"({outcome.bytes:,} bytes)."
    ]
    if outcome.columns:
        lines.append("Columns: " + ", ".join(f"{name!r} ({kind})" for name, kind in outcome.columns.items()))
    if outcome.other_files:
        lines.append(f"Files that are not pictures: {outcome.other_files:,}")
    if outcome.pictures_without_row:
        lines.append(f"Pictures with no row in the CSV: {outcome.pictures_without_row:,}")
    lists = {
        "Rows with no picture": [
            f"line {line}: {cell!r}" for line, cell in outcome.rows_without_file.items()
        ],
        "Columns kept as text": [f"{name!r}: {cause}" for name, cause in outcome.kept_as_text.items()],
        "Skipped": [f"{name!r}: {cause}" for name, cause in outcome.skipped.items()],
    }
    for heading, items in lists.items():
        if items:
            lines.append(f"{heading}: {len(items):,}" + " (--json lists all)" * (len(items) > _LISTED))
            lines += [f"  {item}" for item in items[:_LISTED]]
    return "\n".join(lines)

"""``cbir duplicates``."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cbir_plugin.cli.options import ENGINE, PICTURES, json_option, printable, report, with_settings
from cbir_plugin.cli.progress import progress_display
from cbir_plugin.cli.status import field_option
from cbir_plugin.settings import Settings

if TYPE_CHECKING:
    from cbir_plugin.duplicates.members import Member
    from cbir_plugin.engine.connection import Engine


def _in_a_folder(_context: click.Context, _option: click.Parameter, file: Path | None) -> Path | None:
    if file and not file.parent.is_dir():
        raise click.BadParameter(f"the folder {file.parent} does not exist")
    return file


html_option = click.option(
    "--html",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    callback=_in_a_folder,
    help="Write a contact sheet here. Its pictures are read as --allow permits.",
)


@click.command()
@click.argument("index")
@field_option
@click.option("--threshold", type=float, help="Least similarity to a group's first member; lower finds more.")
@html_option
@json_option
@with_settings(*ENGINE, *PICTURES)
def duplicates(
    index: str,
    field: str | None,
    threshold: float | None,
    html: Path | None,
    as_json: bool,
    settings: Settings,
) -> None:
    """List groups of resized, recompressed, mirrored or lightly cropped copies. Changes nothing.

    \b
        cbir duplicates products --html copies.html
    """
    from cbir_plugin.duplicates.finding import find_duplicates
    from cbir_plugin.engine.connection import HttpEngine

    engine = HttpEngine(settings)
    with progress_display() as show:
        found = find_duplicates(
            engine, index, field=field, threshold=threshold, progress=show, settings=settings
        )
    sections = {
        f"Group {number}: {len(group):,} documents": group for number, group in enumerate(found.groups, 1)
    }
    lines = [
        line
        for heading, group in sections.items()
        for line in (heading, *(_row(each, index) for each in group))
    ]
    summary = f"Groups of copies in {index}: {len(sections):,} among {found.pictures:,} pictures"
    lines.append(f"{summary}, at threshold {found.threshold:g}.")
    if found.undescribed or found.stale:
        lines.append(
            f"Left out: {found.undescribed:,} documents with no described picture and {found.stale:,} "
            f"changed pictures; see `cbir status {index}`."
        )
    report(found.to_json(), "\n".join(lines), as_json=as_json)
    if html:
        write_sheet(engine, index, html, summary, sections, settings)


def write_sheet(
    engine: Engine,
    index: str,
    file: Path,
    title: str,
    sections: Mapping[str, Sequence[Member]],
    settings: Settings,
) -> None:
    """Write a contact sheet, and say on stderr which pictures it lacks."""
    from cbir_plugin.duplicates.contact_sheet import write_contact_sheet

    missing = write_contact_sheet(engine, index, file, title, sections, settings=settings)
    click.echo(f"Wrote {file}", err=True)
    for cause, count in missing.most_common():
        advice = "; name their folder or URL prefix with --allow" if cause == "not_allowed" else ""
        click.echo(f"Pictures not shown: {count:,} {cause}{advice}", err=True)


def _row(member: Member, index: str) -> str:
    key = member.key
    place = "" if key.index_name == index else f"  in {key.index_name}"
    picture = f"  picture {member.position}" if member.position else ""
    return f"  {member.similarity:.3f}  {printable(key.id)}{place}{picture}"

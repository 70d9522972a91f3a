"""``cbir status``."""

from typing import TYPE_CHECKING

import click

from cbir_plugin.cli.options import ENGINE, json_option, report, with_settings
from cbir_plugin.errors import IndexStateError
from cbir_plugin.settings import Settings

if TYPE_CHECKING:
    from cbir_plugin.backfill.status import Status

field_option = click.option("--field", metavar="FIELD", help="Only this field; by default every enabled one.")


@click.command()
@click.argument("index")
@field_option
@click.option("--check", is_flag=True, help="Exit 1 unless the index is ready to take traffic.")
@click.option(
    "--max-failed",
    default="1%",
    show_default=True,
    help="The share or count of failed documents that passes.",
)
@json_option
@with_settings(*ENGINE)
def status(
    index: str, field: str | None, check: bool, max_failed: str, as_json: bool, settings: Settings
) -> None:
    """Count the documents that are described, pending, stale, failed or without a picture.

    \b
    Before an alias swap:
        cbir status products-new --check
    """
    from cbir_plugin.admin import status as library
    from cbir_plugin.engine.connection import HttpEngine

    found = library.status(HttpEngine(settings), index, field=field, max_failed=max_failed, settings=settings)
    report(found.to_json(), "\n".join(status_lines(found)), as_json=as_json)
    if check and found.obstacles:
        raise IndexStateError(f"{index} is not ready: {found.obstacles[0]}")


def status_lines(found: Status) -> list[str]:
    """A status as people read it."""
    lines = []
    for each in found.fields:
        counts = each.counts
        lines.append(
            f"{each.field} of {each.index}: {counts.documents:,} documents = "
            f"{counts.described:,} described + {counts.pending:,} pending + {counts.stale:,} stale + "
            f"{counts.failed:,} failed + {counts.without_picture:,} without a picture"
        )
        lines.append(f"  pictures: {counts.pictures:,}, about {size(counts.bytes)} a copy")
        lines.append(f"  ranked by: {', '.join(each.descriptors)}")
        if each.encoder:
            lines.append(f"  encoder: {each.encoder.name}, digest {each.encoder.digest[:12]}")
        if model := each.model:
            kind = "built in" if model["builtin"] else "fitted"
            lines.append(f"  model: {model['id'][:12]}, {kind}, {model['cells']:,} cells")
        if each.base:
            lines.append(f"  base: {each.base}")
        if counts.causes:
            causes = ", ".join(f"{count:,} {cause}" for cause, count in counts.causes.most_common())
            lines.append(f"  failures: {causes}; as in {', '.join(map(repr, each.examples[:3]))}")
    return lines + found.advice


def size(count: int) -> str:
    from rich.filesize import decimal

    return decimal(abs(count))

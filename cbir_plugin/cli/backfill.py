"""``cbir enable``, ``sync``, ``reindex`` and ``disable``."""

import contextlib
import signal
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from cbir_plugin.cli.options import (
    BACKFILL,
    ENGINE,
    PICTURES,
    descriptor_options,
    dry_run_option,
    json_option,
    report,
    with_settings,
)
from cbir_plugin.cli.progress import progress_display
from cbir_plugin.cli.status import field_option, size, status_lines
from cbir_plugin.errors import CbirError, IndexStateError, UsageError
from cbir_plugin.settings import Settings

if TYPE_CHECKING:
    from cbir_plugin.backfill.report import Report

_SHOWN = 20


def _part(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    try:
        number, parts = map(int, text.split("/"))
    except ValueError:
        raise click.BadParameter(f"{text!r} is not of the form I/N, such as 0/4") from None
    return number, parts


@click.command()
@click.argument("index")
@click.option(
    "--field", required=True, metavar="FIELD", help="The field that holds the pictures' references."
)
@click.option(
    "--base", metavar="PREFIX", help="Folder or URL that relative references start from; it is allowed."
)
@click.option(
    "--from", "from_index", metavar="OLD", help="Take this index's settings, model and descriptors."
)
@click.option("--moved", is_flag=True, help="The files under a new --base are the same, so read none again.")
@descriptor_options
@click.option("--sample-only", is_flag=True, help="Stop once the model is fitted; leave the rest to sync.")
@dry_run_option
@json_option
@with_settings(*ENGINE, *PICTURES, *BACKFILL)
def enable(**arguments: Any) -> None:
    """Add the mapping, describe every picture and fit the model. Run it again to resume.

    \b
    For example:
        cbir enable products --field image --base https://cdn.example.com/photos/
    """
    from cbir_plugin.admin.enable import enable

    _run(enable, **arguments)


@click.command()
@click.argument("index")
@field_option
@click.option("--watch", is_flag=True, help="Keep running, and follow what is written.")
@click.option(
    "--interval",
    type=click.FloatRange(0, 86400, min_open=True),
    default=2,
    show_default=True,
    metavar="SECONDS",
    help="Pause between the rounds of --watch.",
)
@click.option(
    "--slice", "part", metavar="I/N", callback=_part, help="Take slice I of N, counted from 0 or 1."
)
@click.option("--retry-failed", is_flag=True, help="Read the pictures that failed again too.")
@dry_run_option
@json_option
@with_settings(*ENGINE, *PICTURES, *BACKFILL)
def sync(watch: bool, interval: float, **arguments: Any) -> None:
    """Describe what is pending or stale, as after writes that bypassed the proxy.

    \b
    For example:
        cbir sync products --watch --allow /srv/photos
    """
    from cbir_plugin.admin.sync import sync

    if not watch:
        _run(sync, **arguments)
    elif arguments.pop("dry_run"):
        raise UsageError("--watch and --dry-run cannot be used together")
    else:
        _watch(interval=interval, **arguments)


@click.command()
@click.argument("index")
@field_option
@click.option("--retrain", is_flag=True, help="Fit a new model; no picture is read for that.")
@click.option(
    "--refetch", is_flag=True, help="Read every picture again, to notice new bytes at an old address."
)
@descriptor_options
@dry_run_option
@json_option
@with_settings(*ENGINE, *PICTURES, *BACKFILL)
def reindex(**arguments: Any) -> None:
    """Recompute what is stored, in place, while searches and writes go on.

    \b
    After the index has grown or changed a lot:
        cbir reindex products --retrain
    """
    from cbir_plugin.admin.reindex import reindex

    _run(reindex, **arguments)


@click.command()
@click.argument("index")
@field_option
@dry_run_option
@json_option
@with_settings(*ENGINE, "batch_size", "rate", "write_mode")
def disable(**arguments: Any) -> None:
    """Remove every stored value and setting that can be removed.

    \b
    For example:
        cbir disable products --dry-run
    """
    from cbir_plugin.admin.disable import disable

    _run(disable, **arguments)


def _run(command: Callable[..., Report], *, as_json: bool, settings: Settings, **arguments: Any) -> None:
    from cbir_plugin.engine.connection import HttpEngine

    with progress_display() as show:
        result = command(HttpEngine(settings), progress=show, settings=settings, **arguments)
    report(result.to_json(), _text(result), as_json=as_json)
    if result.problem:
        raise IndexStateError(result.problem)


def _watch(*, as_json: bool, settings: Settings, **arguments: Any) -> None:
    from cbir_plugin.admin.sync import watch
    from cbir_plugin.engine.connection import HttpEngine

    def show(result: Report | CbirError) -> None:
        if isinstance(result, CbirError):
            click.echo(f"cbir: {result}; trying again", err=True)
        else:
            report(result.to_json(), _text(result), as_json=as_json)

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Stopping at any moment is safe.
    with contextlib.suppress(KeyboardInterrupt):
        watch(HttpEngine(settings), on_round=show, settings=settings, **arguments)


def _text(result: Report) -> str:
    lines = [f"would do: {change}" if result.dry_run else change for change in result.changes]
    lines.append(
        f"{'would read' if result.dry_run else 'read'} {result.pictures_read:,} pictures"
        + (
            f" ({result.pictures_failed:,} {'would fail' if result.dry_run else 'failed'})"
            if result.pictures_failed
            else ""
        )
        + (f", besides {result.pictures_borrowed:,} from the old index" if result.pictures_borrowed else "")
        + f"; {result.written:,} writes, {'adding' if result.bytes_added >= 0 else 'freeing'} "
        + f"about {size(result.bytes_added)} a copy"
        + (f"; {result.conflicts:,} were beaten by other writers" if result.conflicts else "")
    )
    if result.encoding_hours is not None:
        lines.append(f"the network would take about {result.encoding_hours:.2g} hours on this machine")
    lines += [
        f"  failed {each['_id']!r}: {each['cause']}: {each['reason']}" for each in result.failures[:_SHOWN]
    ]
    lines += [f"  left {each['_id']!r}: {each['reason']}" for each in result.refusals[:_SHOWN]]
    return "\n".join(lines + (status_lines(result.status) if result.status else []))

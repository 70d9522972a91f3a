"""``cbir engine`` and ``cbir demo``."""

import functools
import time
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cbir_plugin.cli.options import descriptor_options, json_option, report
from cbir_plugin.settings import Settings

if TYPE_CHECKING:
    from cbir_plugin.local.demo import Ready

_PORT = click.IntRange(0, 65535)
_say = functools.partial(click.echo, err=True)
_version_option = click.option(
    "--version", default="3", show_default=True, help="OpenSearch 3, 2.19, or a release such as 3.5.0."
)


@click.command()
@click.option("--port", type=_PORT, default=9200, show_default=True, help="0: any free.")
@click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    help="Folder that keeps the indices; without it they go when the engine stops.",
)
@_version_option
@click.option("--heap", type=click.IntRange(256), default=1024, show_default=True, help="Heap in megabytes.")
@json_option
def engine(port: int, data: Path | None, version: str, heap: int, as_json: bool) -> None:
    """Run a trial OpenSearch until Ctrl-C.

    It is installed from conda-forge on first use, listens on 127.0.0.1 only, and has no authentication.

    \b
        cbir engine --port 9200 --data ./trial
    """
    from cbir_plugin.local.engine import TrialEngine
    from cbir_plugin.local.process import until_stopped

    with until_stopped(), TrialEngine(version, data=data, port=port, heap=heap, say=_say) as node:
        report({"url": node.url}, f"OpenSearch is ready at {node.url}", as_json=as_json)
        while True:
            node.check()
            time.sleep(0.5)


@click.command()
@click.argument("folder", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--metadata",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="CSV",
    help="Fields for FOLDER's pictures, as for import.",
)
@click.option(
    "--port", type=_PORT, default=Settings.port, show_default=True, help="If busy, another is taken."
)
@descriptor_options
@_version_option
@json_option
def demo(folder: Path | None, metadata: Path | None, as_json: bool, **options: Any) -> None:
    """Search a sample catalogue, or your own FOLDER, in the browser.

    It starts a trial engine, indexes the pictures and serves until Ctrl-C. FOLDER is only read, and the
    index goes when the demo stops.

    \b
        cbir demo
        cbir demo ~/Pictures
    """
    from cbir_plugin.local.process import until_stopped

    if metadata and not folder:
        raise click.UsageError("--metadata describes the pictures of a FOLDER; name that too")

    def announce(ready: Ready) -> None:
        text = f"\nOpen the page:\n  {ready.page}\nor search from a shell:\n  {ready.curl}\n"
        report(asdict(ready), f"{text}Ctrl-C stops the demo.\n", as_json=as_json)

    with until_stopped():
        from cbir_plugin.local.demo import run_demo

        run_demo(folder, metadata=metadata, on_ready=announce, say=_say, **options)

"""``cbir engine`` and ``cbir demo``."""

import functools
import time
from pathlib import Path

import click

_say = functools.partial(click.echo, err=True)
_version_option = click.option(
    "--version", default="3", show_default=True, help="OpenSearch 3, 2.19, or a release such as 3.5.0."
)


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=9200, show_default=True, help="0: any free.")
@click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    help="Folder that keeps the indices; without it they go when the engine stops.",
)
@_version_option
@click.option("--heap", type=click.IntRange(256), default=1024, show_default=True, help="Heap in megabytes.")
def engine(port: int, data: Path | None, version: str, heap: int) -> None:
    """Run a trial OpenSearch until Ctrl-C.

    It is installed from conda-forge on first use, listens on 127.0.0.1 only, and has no authentication.

    \b
        cbir engine --port 9200 --data ./trial
    """
    from cbir_plugin.local.engine import Engine
    from cbir_plugin.local.process import until_stopped

    with until_stopped(), Engine(version, data=data, port=port, heap=heap, say=_say) as node:
        click.echo(f"OpenSearch is ready at {node.url}")
        while True:
            node.check()
            time.sleep(0.5)


@click.command()
def demo() -> None:
    """Search a sample catalogue in the browser."""
    raise click.ClickException("not built yet")

"""The entry point, and the one place where errors become exit codes."""

import importlib
import sys

import click

from cbir_plugin.errors import CbirError, IndexStateError, UsageError

_COMMANDS = {
    "demo": "local:demo",
    "engine": "local:engine",
    "import": "importing:import_folder",
    "enable": "backfill:enable",
    "sync": "backfill:sync",
    "reindex": "backfill:reindex",
    "status": "status:status",
    "disable": "backfill:disable",
    "serve": "serve:serve",
    "search": "search:search",
    "duplicates": "duplicates:duplicates",
    "evaluate": "evaluate:evaluate",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, name = _COMMANDS[cmd_name].split(":")
        return getattr(importlib.import_module(f"cbir_plugin.cli.{module}"), name)

    def invoke(self, ctx: click.Context) -> None:
        try:
            super().invoke(ctx)
        except CbirError as error:
            click.echo(f"cbir: {error}", err=True)
            sys.exit(2 if isinstance(error, UsageError) and not isinstance(error, IndexStateError) else 1)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="cbir-plugin")
def main() -> None:
    """Search by appearance for an existing OpenSearch index.

    \b
    Try it:
        cbir demo
    Add it to an index:
        cbir enable products --field image
        cbir serve
    """

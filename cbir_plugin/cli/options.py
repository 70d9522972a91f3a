"""Options and output that the commands share."""

import functools
import json
from collections.abc import Callable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, get_origin

import click

from cbir_plugin.settings import Settings

type Command = Callable[..., None]

ENGINE = ("url", "ca_cert", "client_cert", "client_key", "engine_timeout")
PICTURES = (
    "allow",
    "allow_encoder",
    "fetch_timeout",
    "fetch_per_host",
    "max_picture_bytes",
    "max_picture_pixels",
    "picture_memory",
)
BACKFILL = ("batch_size", "rate", "jobs", "write_mode")
SEARCH = (
    *("allow_query", "max_examples", "max_k", "max_depth", "max_nodes"),
    *("exact_limit", "scan_budget", "search_timeout"),
)
LISTENER = (
    *("host", "port", "workers", "threads", "client_timeout", "shutdown_timeout", "tls_cert", "tls_key"),
    *("max_body_bytes", "max_held_bytes", "write_budget"),
)

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object on stdout.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Say what would change, and change nothing.")


def _names(_: click.Context, __: click.Parameter, text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def descriptor_options(command: Command) -> Command:
    ranking = "The descriptors that rank. 'default' stands for the defaults, which are always stored."
    network = "The network for 'neural': a name on Hugging Face, or a folder. It is allowed."
    command = click.option("--encoder", metavar="NAME", help=network)(command)
    return click.option("--descriptors", metavar="A,B", callback=_names, help=ranking)(command)


def with_settings(*names: str) -> Callable[[Command], Command]:
    """Give a command ``--config`` and a flag for each named setting, and pass it one ``settings`` argument.

    Secrets have no flag, because a command line is visible to every user of the machine.
    """

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(config: Path | None, **arguments: Any) -> None:
            flags = {name: arguments.pop(name) for name in names}
            given = {name: value for name, value in flags.items() if value not in (None, ())}
            settings = Settings.load(config, **given)
            if "max_picture_pixels" in names:
                from cbir_plugin.images.process import configure_pillow

                configure_pillow(settings)
            command(settings=settings, **arguments)

        decorated: Command = run
        for setting in reversed(fields(Settings)):
            if setting.name not in names:
                continue
            repeatable = get_origin(setting.type) is tuple
            default = ", ".join(setting.default) if isinstance(setting.default, tuple) else setting.default
            notes = " Repeatable." * repeatable + (f"  [default: {default}]" if default else "")
            decorated = click.option(
                f"--{setting.name.replace('_', '-')}",
                multiple=repeatable,
                metavar="VALUE",
                help=setting.metadata["description"] + notes,
            )(decorated)
        config = click.option("--config", type=click.Path(path_type=Path), help="TOML file of settings.")
        return config(decorated)

    return decorate


def report(result: Mapping[str, Any], text: str, *, as_json: bool) -> None:
    """Print a command's outcome on stdout, as one JSON object or for people."""
    click.echo(json.dumps(result) if as_json else text)


def printable(text: str) -> str:
    """A document's text as one line that cannot drive the terminal."""
    return text if text.isprintable() else json.dumps(text)

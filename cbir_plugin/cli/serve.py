"""``cbir serve``."""

import click

from cbir_plugin.cli.options import LISTENER, PICTURES, SEARCH, json_option, report, with_settings
from cbir_plugin.settings import Settings


@click.command()
@with_settings("url", "ca_cert", "engine_timeout", *LISTENER, *PICTURES, *SEARCH, "jobs")
@json_option
def serve(settings: Settings, as_json: bool) -> None:
    """Run the proxy that answers visual searches and describes writes.

    It sends each caller's own credentials to the engine, and none of its own.

    \b
        cbir serve --allow /srv/photos --allow https://cdn.example.com/
    """
    from cbir_plugin.proxy.server import serve as run

    def announce(address: str) -> None:
        report({"url": address}, f"Serving at {address}; the page is {address}/_cbir/", as_json=as_json)

    run(settings, announce)

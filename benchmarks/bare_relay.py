"""The least that a proxy on Flask, gunicorn and urllib3 can do: the floor under ours for a plain search."""

import contextlib
import socket
import sys
from collections.abc import Iterator
from pathlib import Path

import flask
import urllib3

from cbir_plugin.local.process import LOOPBACK, Child


def application(engine_url: str) -> flask.Flask:
    app, pool = flask.Flask(__name__), urllib3.connection_from_url(engine_url)

    @app.post("/<path:target>")
    def relay(target: str) -> bytes:
        headers = {"content-type": "application/json"}
        return pool.urlopen("POST", f"/{target}", flask.request.get_data(), headers, retries=False).data

    return app


@contextlib.contextmanager
def bare_relay(engine_url: str) -> Iterator[str]:
    """Serves until the block ends, at the address that it gives."""
    with socket.create_server((LOOPBACK, 0)) as listener:
        command = [sys.executable, "-m", "gunicorn", f"--bind=fd://{listener.fileno()}", "--threads=8"]
        command += ["--keep-alive=75", "--log-level=warning", f"{__name__}:application({engine_url!r})"]
        child = Child(command, pass_fds=[listener.fileno()], cwd=Path(__file__).parent.parent)
        try:
            yield f"http://{LOOPBACK}:{listener.getsockname()[1]}"
        finally:
            child.stop(1)

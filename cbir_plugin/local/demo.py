"""The whole product on one folder: a trial engine, an index of the folder, and the proxy in front."""

import contextlib
import json
import shlex
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import urllib3

from cbir_plugin.admin.enable import enable
from cbir_plugin.backfill.report import Report
from cbir_plugin.engine.connection import HttpEngine, path
from cbir_plugin.errors import CbirError
from cbir_plugin.images.process import configure_pillow
from cbir_plugin.importing.folder import require_pictures
from cbir_plugin.importing.indexing import import_folder
from cbir_plugin.importing.table import IMAGE
from cbir_plugin.local.account import scratch_folder
from cbir_plugin.local.engine import TrialEngine
from cbir_plugin.local.install import DEFAULT_VERSION
from cbir_plugin.local.process import free_port
from cbir_plugin.local.samples import write_samples
from cbir_plugin.local.serving import Proxy, run_proxy
from cbir_plugin.progress import Progress
from cbir_plugin.ranking.query import warm_up
from cbir_plugin.settings import DEFAULT_ENCODER, Settings
from cbir_plugin.storage.values import stored_name

INDEX = "demo"

_BATCH = 200
_ENOUGH_TO_SEARCH = 100


@dataclass(frozen=True)
class Ready:
    """Where a running demo is, and a shell command that searches it."""

    url: str
    page: str
    engine: str
    index: str
    curl: str


def run_demo(
    folder: Path | None = None,
    *,
    metadata: Path | None = None,
    port: int = Settings.port,
    version: str = DEFAULT_VERSION,
    descriptors: Sequence[str] | None = None,
    encoder: str | None = None,
    on_ready: Callable[[Ready], None],
    say: Callable[[str], None] = lambda line: None,
) -> NoReturn:
    """Serve ``folder``, or the sample catalogue, until interrupted. Nothing that it writes outlasts it.

    ``on_ready`` is called once, as soon as the first pictures can be found. The user's own settings are not
    read, so no other engine is ever reached.
    """
    early = folder is not None  # The samples take a moment, and are better shown whole.
    with contextlib.ExitStack() as running:
        if folder is None:
            say("Making the sample catalogue")
            folder = running.enter_context(scratch_folder())
            metadata = write_samples(folder)
        folder = folder.resolve()
        require_pictures(folder)
        node = TrialEngine(version, quick=True, say=say)
        running.callback(node.stop)
        node.launch()
        say("Loading the picture code; the first run also compiles it")
        warm_up()
        node.wait_until_ready()
        proxy = _start_proxy(
            running,
            port,
            say,
            "--url",
            node.url,
            "--allow",
            str(folder),
            "--allow-encoder",
            encoder or DEFAULT_ENCODER,
        )

        settings = Settings(url=node.url, allow=(str(folder),), batch_size=_BATCH, engine_timeout=60)
        engine = HttpEngine(settings)
        imported = import_folder(engine, folder, INDEX, metadata=metadata, settings=settings)
        say(f"Describing {imported.created:,} pictures")
        announced = False

        def announce() -> None:
            nonlocal announced
            if not announced and (example := _described_id(engine)):
                announced = True
                curl = _first_search(proxy.url, example)
                on_ready(Ready(proxy.url, f"{proxy.url}/_cbir/", node.url, INDEX, curl))

        def advance(step: Progress) -> None:
            if early and _ENOUGH_TO_SEARCH <= step.done < step.total:
                announce()

        configure_pillow(settings)
        report = enable(
            engine,
            INDEX,
            IMAGE,
            base=str(folder),
            descriptors=descriptors,
            encoder=encoder,
            progress=advance,
            settings=settings,
        )
        if report.problem:
            raise CbirError(report.problem)
        say(_outcome(report, imported.skipped))
        announce()
        while True:
            node.check()
            proxy.check()
            time.sleep(0.5)


def _start_proxy(running: contextlib.ExitStack, port: int, say: Callable[[str], None], *flags: str) -> Proxy:
    def start(port: int) -> Proxy:
        return running.enter_context(run_proxy(*flags, "--workers", "1", "--port", str(port)))

    if port and free_port(port) == port:
        with contextlib.suppress(CbirError):  # Another demo may take the port first.
            return start(port)
    if port:
        say(f"Port {port} is in use, so the demo takes another")
    return start(0)


def _described_id(engine: HttpEngine) -> str | None:
    engine.call("POST", path(INDEX, "_refresh"))
    described = {"exists": {"field": stored_name(IMAGE, "model")}}
    reply = engine.call("POST", path(INDEX, "_search"), {"size": 1, "query": described, "sort": IMAGE})
    return next((hit["_id"] for hit in reply["hits"]["hits"]), None)


def _first_search(url: str, example: str) -> str:
    """A search as a shell command. It is sent once, so that the user's does not wait for a cold engine."""
    address = f"{url}/{INDEX}/_search?pretty"
    body = {"size": 3, "query": {"visual": {"like": {"_id": example}}}}
    with contextlib.suppress(urllib3.exceptions.HTTPError), urllib3.PoolManager(retries=False) as pool:
        pool.request("POST", address, json=body)
    return f"curl -s '{address}' -H 'Content-Type: application/json' -d {shlex.quote(json.dumps(body))}"


def _outcome(report: Report, skipped: dict[str, str]) -> str:
    assert report.status
    counts = report.status.counts
    left_out = skipped | {failure["_id"]: failure["reason"] for failure in report.failures}
    lines = [f"{counts.described:,} pictures are described"]
    if left_out:
        lines[0] += f", and {counts.failed + len(skipped):,} could not be:"
        lines += [f"  {name!r}: {cause}" for name, cause in list(left_out.items())[:5]]
    return "\n".join(lines)

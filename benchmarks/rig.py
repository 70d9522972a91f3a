"""What the benchmarks that need an engine share: the engine, a proxy, a plain HTTP client and a stopwatch."""

import argparse
import contextlib
import http.client
import os
import platform
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson
import psutil

from cbir_plugin.admin.enable import enable
from cbir_plugin.engine.connection import HttpEngine
from cbir_plugin.importing.indexing import import_folder
from cbir_plugin.json_text import Json
from cbir_plugin.local.engine import TrialEngine
from cbir_plugin.local.serving import Proxy, run_proxy
from cbir_plugin.settings import MEGABYTE, Settings
from cbir_plugin.storage.description import Description
from cbir_plugin.storage.values import stored_name, unpack_pictures

SETS = ("corel1k", "corel5k", "fashion", "kth-tips")
_HEAP = 4096


class Http:
    """One kept-alive connection, as light as a client can be, so that it adds little to either side."""

    def __init__(self, url: str) -> None:
        self._connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=600)

    def send(self, target: str, body: Json | bytes | None = None, method: str = "POST") -> bytes:
        payload = orjson.dumps(body) if isinstance(body, dict) else body
        self._connection.request(method, target, payload, {"content-type": "application/json"})
        reply = self._connection.getresponse()
        data = reply.read()
        if reply.status >= 300:
            raise RuntimeError(f"{target}: {reply.status} {data[:500]!r}")
        return data

    def hits(self, index: str, query: Json, size: int = 10) -> list[Json]:
        body = {"query": query, "size": size, "_source": False}
        return orjson.loads(self.send(f"/{index}/_search", body))["hits"]["hits"]


@dataclass(frozen=True)
class Run:
    """A finished command: its time, its peak resident memory in megabytes, and what it printed."""

    seconds: float
    megabytes: float
    output: bytes


@dataclass(frozen=True)
class Rig:
    data: Path
    url: str
    options: argparse.Namespace

    @property
    def engine(self) -> HttpEngine:
        return HttpEngine(Settings(url=self.url, engine_timeout=3600))  # A large merge takes minutes.

    def proxy(self, *flags: str) -> contextlib.AbstractContextManager[Proxy]:
        return run_proxy("--url", self.url, "--port", "0", "--allow", self.data, *flags)

    def descriptions(self, index: str) -> dict[str, Description]:
        """What an index holds for each document's first picture, by id."""
        blob = stored_name("image", "blob")
        body = {"size": 10_000, "_source": False, "docvalue_fields": [blob]}
        hits = self.engine.call("POST", f"/{index}/_search", body)["hits"]["hits"]
        found = {hit["_id"]: unpack_pictures(hit["fields"][blob][0])[0].blob for hit in hits}
        return {name: Description.unpack(found[name]) for name in sorted(found)}

    def exists(self, index: str) -> bool:
        return index in self.engine.call("GET", "/_alias")

    def delete(self, index: str) -> None:
        self.engine.call("DELETE", f"/{index}", params={"ignore_unavailable": "true"})

    def labelled(self, name: str, *extras: str) -> str:
        """An index of one labelled set, ranked by the defaults and ``extras``. A kept one is used again."""
        index, folder = "-".join(["bench", *extras, name]), self.data / name
        if not self.exists(index):
            metadata = folder.with_suffix(".csv")
            import_folder(self.engine, folder, index, metadata=metadata if metadata.exists() else None)
        enable(self.engine, index, "image", base=str(folder), descriptors=["default", *extras])
        return index

    def command(self, *arguments: str | Path, variables: Mapping[str, str] | None = None) -> Run:
        """Run ``cbir`` with these arguments against the engine."""
        environment = {**os.environ, "CBIR_URL": self.url, "CBIR_ALLOW": str(self.data), **(variables or {})}
        started, peak = time.perf_counter(), 0.0
        command = [sys.executable, "-m", "cbir_plugin", *arguments]
        with subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as child:
            while True:
                try:
                    output = child.communicate(timeout=0.1)[0]
                    break
                except subprocess.TimeoutExpired:
                    peak = max(peak, megabytes(child.pid))
        if child.returncode:
            raise RuntimeError(f"cbir {arguments[0]} ended with status {child.returncode}")
        return Run(time.perf_counter() - started, peak, output)


@contextlib.contextmanager
def open_rig(description: str | None, **numbers: int) -> Iterator[Rig]:
    """Parse the command line, with a flag for each of ``numbers``, and start an engine if none is named."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help=f"folder that holds {', '.join(SETS)}")
    parser.add_argument("--url", help="a local engine to use; its bench-* indices are kept for the next run")
    for name, default in numbers.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        url = options.url or stack.enter_context(TrialEngine(heap=_HEAP)).url
        rig = Rig(options.data.resolve(), url, options)
        version = rig.engine.call("GET", "/")["version"]["number"]
        print(f"{os.process_cpu_count()} cores, Python {platform.python_version()}, OpenSearch {version}")
        yield rig


def interleaved(
    sides: Mapping[str, Callable[[int], object]], rounds: int, warm: int = 0
) -> dict[str, list[float]]:
    """Wall milliseconds for each side, which is given the round's number. Sides take turns at random."""
    times: dict[str, list[float]] = {name: [] for name in sides}
    shuffle = random.Random(0)
    for number in range(warm + rounds):
        for name in shuffle.sample(list(sides), len(sides)):
            started = time.perf_counter()
            sides[name](number)
            times[name].append((time.perf_counter() - started) * 1e3)
    return {name: values[warm:] for name, values in times.items()}


def medians(times: Mapping[str, Sequence[float]]) -> dict[str, float]:
    return {name: statistics.median(values) for name, values in times.items()}


def megabytes(pid: int) -> float:
    """The resident memory of the largest process in a tree."""
    try:
        root = psutil.Process(pid)
        return max(each.memory_info().rss for each in [root, *root.children(recursive=True)]) / MEGABYTE
    except psutil.Error:
        return 0


def table(head: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print Markdown, a row as soon as it is measured."""
    print("\n| " + " | ".join(head) + " |\n" + "|---" * len(head) + "|", flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)

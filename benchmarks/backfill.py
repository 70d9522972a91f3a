"""The rate of `cbir enable` beside that of `describe` alone, its memory, and the disk that it adds."""

import multiprocessing
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.rig import Rig, open_rig, table
from cbir_plugin.describing import describe, warm_up
from cbir_plugin.engine.connection import ndjson

_INDEX = "bench-backfill"
_WAIT = 0.05
_PASSES = 10
_BULK = 50_000


def _describe(file: Path) -> None:
    describe(file.read_bytes()).pack()


def _describe_rate(files: list[Path]) -> float:
    """Pictures a second with one warm process a core, and nothing else to do."""
    warm_up()
    with (
        threadpool_limits(1),
        ProcessPoolExecutor(os.process_cpu_count(), multiprocessing.get_context("fork")) as pool,
    ):
        list(pool.map(_describe, files[:100], chunksize=10))
        started = time.perf_counter()
        list(pool.map(_describe, files * _PASSES, chunksize=50))
        return _PASSES * len(files) / (time.perf_counter() - started)


def _slow_host(files: list[Path]) -> tuple[str, multiprocessing.process.BaseProcess]:
    contents = [file.read_bytes() for file in files]

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self) -> None:
            time.sleep(_WAIT)
            data = contents[int(self.path[1:].removesuffix(".jpg")) % len(contents)]
            self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(data), data))

    ThreadingHTTPServer.request_queue_size = 256
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True)
        process.start()
        return f"http://127.0.0.1:{server.server_port}/", process


def _disk(rig: Rig) -> int:
    """Bytes on disk once replaced documents are merged away. The engine holds them for a minute or so."""
    while True:
        for step in ("_flush", "_forcemerge?only_expunge_deletes=true", "_refresh"):
            rig.engine.call("POST", f"/{_INDEX}/{step}")
        listed = rig.engine.call("GET", f"/_cat/segments/{_INDEX}", params={"format": "json", "bytes": "b"})
        segments = [segment for segment in listed if segment["searchable"] == "true"]
        if not any(int(segment["docs.deleted"]) for segment in segments):
            return sum(int(segment["size"]) for segment in segments)
        time.sleep(5)


def _enable(rig: Rig, base: str, count: int) -> tuple[float, float, float]:
    """Pictures a second, peak megabytes, and bytes added a picture. The whole command is timed."""
    rig.delete(_INDEX)
    expunging = {"merge.policy.expunge_deletes_allowed": 0, "number_of_replicas": 0}
    rig.engine.call("PUT", f"/{_INDEX}", {"settings": expunging})
    for start in range(0, count, _BULK):
        numbers = range(start, min(start + _BULK, count))
        pairs = [({"index": {"_id": n}}, {"image": f"{n}.jpg", "title": f"picture {n}"}) for n in numbers]
        rig.engine.call("POST", f"/{_INDEX}/_bulk", ndjson(line for pair in pairs for line in pair))
    before = _disk(rig)
    run = rig.command("enable", _INDEX, "--field", "image", "--base", base)
    assert rig.command("status", _INDEX, "--check")
    added = (_disk(rig) - before) / count
    rig.delete(_INDEX)
    return count / run.seconds, run.megabytes, added


def _rows(rig: Rig, folder: Path) -> Iterator[tuple[str, ...]]:
    files, count = sorted((rig.data / "corel1k").glob("*/*")), rig.options.pictures
    copies = [shutil.copy(file, folder / f"{number}.jpg") for number, file in enumerate(files)]
    for number in range(len(copies), count):
        os.link(copies[number % len(copies)], folder / f"{number}.jpg")
    url, host = _slow_host(files)
    try:
        for title, base in (("Local files", str(folder)), (f"A host that waits {_WAIT * 1e3:.0f} ms", url)):
            before = _describe_rate(files)
            rate, memory, added = _enable(rig, base, count)
            alone = (before + _describe_rate(files)) / 2
            yield (
                title,
                f"{rate / alone:.2f} ({rate:.0f} / {alone:.0f} a second)",
                f"{memory:.0f} MB",
                f"{added:.0f}",
            )
    finally:
        host.terminate()


if __name__ == "__main__":
    with open_rig(__doc__, pictures=50_000) as rig, tempfile.TemporaryDirectory() as folder:
        head = [f"`cbir enable`, {rig.options.pictures:,} pictures", "Rate, over `describe` alone", "Memory"]
        table([*head, "Bytes on disk a picture"], _rows(rig, Path(folder)))

"""Text searches beside stalled uploads, writes to a hanging host and huge pictures; and huge bulks.

The comparison is with the same processor load and none of the trouble: other processes decode the picture.
"""

import base64
import contextlib
import io
import multiprocessing
import resource
import socket
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import orjson
from PIL import Image

from benchmarks.rig import Http, Rig, megabytes, open_rig, table
from cbir_plugin import Settings, describe, enable
from cbir_plugin.engine.connection import ndjson
from cbir_plugin.images.process import configure_pillow
from cbir_plugin.local.process import LOOPBACK

_STALLED, _WRITES, _HUGE = 1000, 100, 5
_WORKERS = 2
_SECONDS = 6.5  # Just under write_budget, so that the writes wait throughout.


def _huge_png() -> bytes:
    file = io.BytesIO()
    Image.radial_gradient("L").resize((10_000, 10_000)).convert("RGBA").save(file, "PNG", compress_level=3)
    return file.getvalue()


def _decode_for_ever(picture: bytes) -> None:
    configure_pillow(Settings())
    while True:
        describe(picture)


def _times(ask: Callable[[], object]) -> list[float]:
    times, end = [], time.monotonic() + _SECONDS
    while (start := time.monotonic()) < end:
        ask()
        times.append((time.monotonic() - start) * 1e3)
        time.sleep(0.005)
    return times


def _p95(times: list[float]) -> float:
    return statistics.quantiles(times, n=20)[-1]


def _seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.monotonic()
    work(*arguments)
    return time.monotonic() - start


def _beside_trouble(rig: Rig, index: str) -> Iterator[tuple[str, str]]:
    picture = _huge_png()
    huge = orjson.dumps({"query": {"visual": {"like": {"image": base64.b64encode(picture).decode()}}}})
    small = base64.b64encode(next((rig.data / "corel1k").glob("*/*")).read_bytes()).decode()
    with contextlib.ExitStack() as stack:
        silent = stack.enter_context(socket.create_server((LOOPBACK, 0), backlog=1000))  # It never accepts.
        host = f"http://{LOOPBACK}:{silent.getsockname()[1]}"
        proxy = stack.enter_context(rig.proxy("--workers", str(_WORKERS), "--allow", host))
        http = Http(proxy.url)
        rig.delete("bench-stress")
        rig.engine.call("PUT", "/bench-stress")
        enable(rig.engine, "bench-stress", "image")

        def search() -> None:
            http.hits(index, {"match": {"title": "horses"}})

        def upload_huge(end: float) -> None:
            while time.monotonic() < end:
                Http(proxy.url).send(f"/{index}/_search", huge)

        def write(number: int) -> None:
            Http(proxy.url).send(f"/bench-stress/_doc/{number}", {"image": f"{host}/{number}.jpg"})

        _times(search)
        # Each worker decodes one huge picture at a time.
        decoders = [multiprocessing.Process(target=_decode_for_ever, args=[picture]) for _ in range(_WORKERS)]
        for decoder in decoders:
            decoder.start()
        time.sleep(3)
        calm = _times(search)
        for decoder in decoders:
            decoder.kill()

        for _ in range(_STALLED):
            stalled = stack.enter_context(
                socket.create_connection((LOOPBACK, int(proxy.url.rpartition(":")[2])))
            )
            stalled.sendall(b"POST /_bulk HTTP/1.1\r\nHost: a\r\nContent-Length: 1000\r\n\r\n{")
        with ThreadPoolExecutor(_WRITES + _HUGE) as threads:
            writes = [threads.submit(_seconds, write, number) for number in range(_WRITES)]
            uploads = [threads.submit(upload_huge, time.monotonic() + _SECONDS + 2) for _ in range(_HUGE)]
            troubled = _times(search)
            health = _seconds(Http(proxy.url).send, "/_cbir/health", None, "GET")
            visual = _seconds(http.hits, index, {"visual": {"like": {"image": small}}})
            memory = megabytes(proxy.child.process.pid)
        for upload in uploads:
            upload.result()
    yield (
        "Text search, p95",
        f"{_p95(troubled) / _p95(calm):.2f} ({_p95(troubled):.1f} / {_p95(calm):.1f} ms)",
    )
    yield "Its slowest", f"{max(troubled):.0f} / {max(calm):.0f} ms"
    yield "Health check", f"{health * 1e3:.0f} ms"
    yield "Search by a small upload", f"{visual * 1e3:.0f} ms"
    yield "The slowest write", f"{max(each.result() for each in writes):.1f} s"
    yield "Largest worker", f"{memory:.0f} MB"


def _huge_bulks(rig: Rig) -> Iterator[tuple[str, str]]:
    files = [str(file) for file in sorted((rig.data / "corel1k").glob("*/*"))]
    with rig.proxy("--workers", "1") as proxy, ThreadPoolExecutor(1) as sender:
        http, peak = Http(proxy.url), 0.0
        sending = sender.submit(
            http.send, "/bench-stress/_bulk", ndjson([{"index": {}}, {"image": files}] * 300)
        )
        while not sending.done():
            peak = max(peak, megabytes(proxy.child.process.pid))
            time.sleep(0.01)
        sending.result()
        yield "A bulk of 300 documents with 1,000 pictures each", f"{peak:.0f} MB"
        seconds = []
        for count in (2000, 8000):
            updates = ({"doc": {"image": f"absent-{n}.jpg"}, "doc_as_upsert": True} for n in range(count))
            body = ndjson(line for update in updates for line in ({"update": {"_id": count}}, update))
            seconds.append(_seconds(http.send, "/bench-stress/_bulk", body))
        yield "8,000 updates of one document, over 2,000", f"{seconds[1] / seconds[0]:.1f}"
    rig.delete("bench-stress")


def stress(rig: Rig, index: str) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    table(
        ["Under stress", "Result"],
        (row for rows in (_beside_trouble(rig, index), _huge_bulks(rig)) for row in rows),
    )


if __name__ == "__main__":
    with open_rig(__doc__) as rig:
        stress(rig, rig.labelled("corel1k"))

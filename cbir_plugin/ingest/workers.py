"""Processes that describe small pictures for a long backfill.

Half the time that a small picture takes is spent holding the GIL, so threads cannot use more than two cores
on them. A large one is nearly all decoding, and stays with the caller, under its bound on memory.
"""

import contextlib
import itertools
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from cbir_plugin.descriptors import describe, warm_up
from cbir_plugin.errors import PictureError
from cbir_plugin.settings import MEGABYTE, Settings

WORTH_STARTING = 1000
"""A run that has met this many small pictures is taken to be long."""

_MOST_WORKERS = 8  # One process cannot read and write for more.
_BATCH = 8  # A child idles between its reply and the next message, for as long as the GIL is held here.
_SMALL_BYTES = MEGABYTE
_SMALL_PIXELS = 4_000_000
_PROGRAM = "import sys; from cbir_plugin.ingest.workers import serve; serve(int(sys.argv[1]))"
_GONE = (OSError, EOFError, ValueError, pickle.UnpicklingError)


class _Job(NamedTuple):
    data: bytes
    descriptors: Sequence[str]
    blob: Future[bytes | None]


class Workers:
    """Thread-safe. The processes end when this is closed, or when their parent ends in any way.

    A child holds one of ``cores`` while it works.
    """

    def __init__(self, count: int, cores: threading.Semaphore, settings: Settings) -> None:
        self._count = min(count, _MOST_WORKERS) if count > 1 else 0
        self._cores = cores
        self._most_pixels = min(settings.max_picture_pixels, _SMALL_PIXELS)
        self._seen = itertools.count(1)
        self._waiting: SimpleQueue[_Job | None] = SimpleQueue()  # None wakes a feeder, to end.
        self._serving = 0
        self._lock = threading.Lock()
        self._started = contextlib.ExitStack()

    @property
    def appetite(self) -> int:
        """How many threads must offer pictures, so that each child finds a batch waiting."""
        return 2 * _BATCH * self._count

    def blob(self, data: bytes, descriptors: Sequence[str]) -> bytes | None:
        """The packed descriptors; None if the caller must describe this picture itself, or find its fault."""
        if len(data) > _SMALL_BYTES:
            return None
        job = _Job(data, descriptors, Future())
        with self._lock:
            if next(self._seen) == WORTH_STARTING:
                with contextlib.suppress(*_GONE):
                    for _ in range(self._count):
                        self._start()
            if not self._serving:
                return None
            self._waiting.put(job)
        return job.blob.result()

    def close(self) -> None:
        with self._lock:
            self._count = 0
            self._waiting.put(None)
        with contextlib.suppress(BrokenPipeError):
            self._started.close()

    def _start(self) -> None:
        child = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM, str(self._most_pixels)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        )
        self._started.enter_context(child)
        self._started.callback(child.kill)
        threading.Thread(target=self._feed, args=[child], name="cbir-feeder", daemon=True).start()

    def _feed(self, child: Any) -> None:
        """Keep a child busy until it ends. Its first reply says only that it is ready."""
        with contextlib.suppress(*_GONE):
            pickle.load(child.stdout)
            with self._in_service():
                while self._count and (first := self._waiting.get()):
                    with self._cores:
                        self._hand_over(child, [first, *self._take(_BATCH - 1)])

    @contextlib.contextmanager
    def _in_service(self) -> Iterator[None]:
        """The last child to leave sends the waiting pictures back."""
        with self._lock:
            self._serving += 1
        try:
            yield
        finally:
            with self._lock:
                self._serving -= 1
                for job in () if self._serving else self._take(self._waiting.qsize()):
                    job.blob.set_result(None)
                if not self._count:
                    self._waiting.put(None)

    def _take(self, most: int) -> list[_Job]:
        taken = []
        with contextlib.suppress(Empty):
            for _ in range(most):
                taken.append(self._waiting.get_nowait())
        return list(filter(None, taken))

    def _hand_over(self, child: Any, jobs: Sequence[_Job]) -> None:
        blobs: list[bytes | None] = [None] * len(jobs)
        try:
            _send(child.stdin, [(job.data, job.descriptors) for job in jobs])
            blobs = pickle.load(child.stdout)
        finally:
            for job, blob in zip(jobs, blobs, strict=True):
                job.blob.set_result(blob)


def _send(stream: Any, message: object) -> None:
    stream.write(pickle.dumps(message))  # In one piece: each write gives the GIL away.
    stream.flush()


def serve(most_pixels: int) -> None:
    """A child's whole life, which ends with an error when its input does."""
    settings = Settings(max_picture_pixels=most_pixels)

    def blob(data: bytes, descriptors: Sequence[str]) -> bytes | None:
        try:
            return describe(data, descriptors=descriptors, settings=settings).pack()
        except PictureError:
            return None

    warm_up()
    threadpool_limits(1)
    _send(sys.stdout.buffer, [])
    while True:
        _send(sys.stdout.buffer, list(itertools.starmap(blob, pickle.load(sys.stdin.buffer))))

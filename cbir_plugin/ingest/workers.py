"""Processes that describe small pictures for a long backfill.

Half the time that a small picture takes is spent holding the GIL, so threads cannot use more than two cores
on them. A large one is nearly all decoding, and stays with the caller, under its bound on memory.
"""

import itertools
import os
import threading
import time
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Future
from contextlib import suppress
from queue import Empty, SimpleQueue

import loky
from threadpoolctl import threadpool_limits

from cbir_plugin.describing import describe_images, warm_up
from cbir_plugin.descriptors.frame import WORKING_AREA
from cbir_plugin.errors import PictureError
from cbir_plugin.images.decoding import decode
from cbir_plugin.settings import MEGABYTE, Settings

WORTH_STARTING = 1000
"""A run that has met this many small pictures is taken to be long."""

_MOST_WORKERS = 8  # One process cannot read and write for more.
_BATCH = 8  # Handing over one picture at a time would leave a child idle while we hold the GIL.
_SMALL_BYTES = MEGABYTE
_SMALL_PIXELS = 4_000_000


class Workers:
    """Thread-safe. A batch holds one of ``cores`` while it is described. If a child dies, all end."""

    def __init__(self, count: int, cores: threading.Semaphore, settings: Settings) -> None:
        self._count = min(count, _MOST_WORKERS) if count > 1 else 0
        self.threads_needed = 2 * _BATCH * self._count
        """How many threads must offer pictures, so that each child finds a batch waiting."""
        self._cores = cores
        self._limits = Settings(max_picture_pixels=min(settings.max_picture_pixels, _SMALL_PIXELS))
        self._seen = itertools.count(1)
        self._waiting: dict[tuple[str, ...], SimpleQueue[tuple[bytes, Future[bytes | None]]]] = {}
        self._pool: loky.ProcessPoolExecutor | None = None
        self._ready: Future[int] = Future()

    def blob(self, data: bytes, descriptors: tuple[str, ...]) -> bytes | None:
        """The packed descriptors; None if the caller must describe this picture itself, or find its fault."""
        if len(data) > _SMALL_BYTES or not self._count:
            return None
        if next(self._seen) == WORTH_STARTING:
            with suppress(OSError, NotImplementedError):  # No process or semaphore can be made here.
                self._pool = loky.ProcessPoolExecutor(
                    self._count, initializer=_prepare, initargs=[os.getpid()]
                )
                self._ready = self._pool.submit(int)
        if not self._ready.done():
            return None
        waiting, blob = self._waiting.setdefault(descriptors, SimpleQueue()), Future[bytes | None]()
        waiting.put((data, blob))
        with self._cores:  # Whoever gets a core takes the oldest pictures, its own among them or not.
            jobs: list[tuple[bytes, Future[bytes | None]]] = []
            with suppress(Empty):
                while len(jobs) < _BATCH:
                    jobs.append(waiting.get_nowait())
            self._hand_over(jobs, descriptors)
        return blob.result()

    def close(self) -> None:
        self._count = 0
        if self._pool:
            self._pool.shutdown(kill_workers=True)

    def _hand_over(
        self, jobs: Sequence[tuple[bytes, Future[bytes | None]]], descriptors: Sequence[str]
    ) -> None:
        blobs = [None] * len(jobs)
        try:
            if jobs and self._pool:
                blobs = self._pool.submit(
                    _describe, [data for data, _ in jobs], descriptors, self._limits
                ).result()
        except BrokenExecutor, CancelledError, RuntimeError:
            self._count = 0
        finally:
            for (_, future), blob in zip(jobs, blobs, strict=True):
                future.set_result(blob)


def _prepare(parent: int) -> None:
    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()
    warm_up()
    threadpool_limits(1)


def _describe(files: Sequence[bytes], descriptors: Sequence[str], limits: Settings) -> list[bytes | None]:
    images = {}
    for at, data in enumerate(files):
        with suppress(PictureError):
            images[at] = decode(data, area=WORKING_AREA, settings=limits)
    described = dict(zip(images, describe_images(list(images.values()), descriptors), strict=True))
    return [described[at].pack() if at in described else None for at in range(len(files))]

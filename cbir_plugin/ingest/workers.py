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
from collections.abc import Sequence
from queue import Empty, SimpleQueue
from typing import Any

from threadpoolctl import threadpool_limits

from cbir_plugin.descriptors import describe, warm_up
from cbir_plugin.errors import PictureError
from cbir_plugin.settings import MEGABYTE, Settings

WORTH_STARTING = 1000
"""A run that has met this many small pictures is taken to be long."""

_MOST_WORKERS = 8  # One process cannot read and write for more.
_SMALL_BYTES = MEGABYTE
_SMALL_PIXELS = 4_000_000
_PROGRAM = "import sys; from cbir_plugin.ingest.workers import serve; serve(int(sys.argv[1]))"
_GONE = (OSError, EOFError, ValueError, pickle.UnpicklingError)


class Workers:
    """Thread-safe. The processes end when this is closed, or when their parent ends in any way."""

    def __init__(self, count: int, settings: Settings) -> None:
        self._count = min(count, _MOST_WORKERS) if count > 1 else 0
        self._most_pixels = min(settings.max_picture_pixels, _SMALL_PIXELS)
        self._seen = itertools.count(1)
        self._idle: SimpleQueue[Any] = SimpleQueue()
        self._started = contextlib.ExitStack()

    def blob(self, data: bytes, descriptors: Sequence[str]) -> bytes | None:
        """The packed descriptors; None if the caller must describe this picture itself, or find its fault."""
        if len(data) > _SMALL_BYTES:
            return None
        try:
            if next(self._seen) == WORTH_STARTING:
                for _ in range(self._count):
                    self._start()
            child = self._idle.get_nowait()
            _send(child.stdin, (data, descriptors))
        except (Empty, *_GONE):
            return None
        return self._receive(child)

    def close(self) -> None:
        self._count = 0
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
        threading.Thread(target=self._receive, args=[child], daemon=True).start()

    def _receive(self, child: Any) -> bytes | None:
        """A child that replies is free again. Its first reply says only that it is ready."""
        try:
            reply = pickle.load(child.stdout)
        except _GONE:
            return None
        self._idle.put(child)
        return reply


def _send(stream: Any, message: object) -> None:
    pickle.dump(message, stream)
    stream.flush()


def serve(most_pixels: int) -> None:
    """A child's whole life, which ends with an error when its input does."""
    settings, reply = Settings(max_picture_pixels=most_pixels), None
    warm_up()
    threadpool_limits(1)
    while True:
        _send(sys.stdout.buffer, reply)
        data, descriptors = pickle.load(sys.stdin.buffer)
        try:
            reply = describe(data, descriptors=descriptors, settings=settings).pack()
        except PictureError:
            reply = None

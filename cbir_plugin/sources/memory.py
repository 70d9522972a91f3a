"""The bound on memory for files in flight, shared by all threads of a process."""

import functools
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from cbir_plugin.errors import Cause, TransientPictureError
from cbir_plugin.images.memory import FILE_SHARE, SMALL_AT_ONCE, SMALL_SHARE
from cbir_plugin.sources.deadline import Deadline


class FileBudget:
    """Counts files' bytes as they arrive, so a slow host holds only what it has sent.

    One file at a time may go on outside the limit. It never waits, so half-read files cannot deadlock.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._used = 0
        self._overdrawn = False
        self._freed = threading.Condition()

    @contextmanager
    def account(self, deadline: Deadline) -> Iterator[Callable[[int], None]]:
        """Give a function that counts more bytes, waiting for room. All are released when the block ends."""
        held = 0
        outside = False

        def take(size: int) -> None:
            nonlocal held, outside
            if outside:
                return
            start = time.monotonic()
            patience = min(deadline.callers - start, threading.TIMEOUT_MAX)
            with self._freed:
                if not self._freed.wait_for(lambda: self._fits(held, size) or not self._overdrawn, patience):
                    raise TransientPictureError(Cause.TIMED_OUT, "other pictures filled picture_memory")
                if self._fits(held, size):
                    self._used += size
                    held += size
                else:
                    outside = self._overdrawn = True
            deadline.own += time.monotonic() - start  # this wait is not the host's fault

        try:
            yield take
        finally:
            with self._freed:
                self._used -= held
                self._overdrawn &= not outside
                self._freed.notify_all()

    def _fits(self, held: int, size: int) -> bool:
        reserved = self._limit * SMALL_SHARE
        return self._used + size <= self._limit - (reserved if held + size > reserved / SMALL_AT_ONCE else 0)


@functools.cache
def file_budget(picture_memory: int) -> FileBudget:
    return FileBudget(int(picture_memory * FILE_SHARE))

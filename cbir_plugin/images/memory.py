"""The bound on memory for pictures in flight, shared by all threads of a process.

Files and pixels have separate shares of it. A thread that holds a file may wait for pixels, but never
the other way round, so the two cannot deadlock.
"""

import functools
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from PIL import Image

from cbir_plugin.errors import Cause
from cbir_plugin.images.limits import Deadline, TransientPictureError

_FILE_SHARE = 0.25
_SMALL_SHARE = 0.25
"""The part of each share that is kept for small pictures, so that they never wait for large ones."""
_SMALL_AT_ONCE = 4
_MAPPED_BYTES = 64 << 20


class PixelBudget:
    """Admits decoders while their pixels fit. Small, large and oversize pictures each wait in their own line.

    An oversize picture, which could never fit, runs outside the limit, one at a time.
    """

    def __init__(self, limit: int) -> None:
        reserved = int(limit * _SMALL_SHARE)
        self.largest_small = reserved // _SMALL_AT_ONCE
        self._largest = limit - reserved
        self._small, self._large, self._oversize = _Line(reserved), _Line(self._largest), _Line(0)

    def hold(self, size: int) -> AbstractContextManager[None]:
        """Count ``size`` bytes until the block ends."""
        if size <= self.largest_small:
            return self._small.hold(size)
        return (self._large if size <= self._largest else self._oversize).hold(size)


class _Line:
    """Admits callers in turn while their bytes fit. One that can never fit runs alone."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._used = 0
        self._turn = threading.Lock()
        self._freed = threading.Condition()

    @contextmanager
    def hold(self, size: int) -> Iterator[None]:
        with self._turn, self._freed:
            self._freed.wait_for(lambda: not self._used or self._used + size <= self._limit)
            self._used += size
        try:
            yield
        finally:
            with self._freed:
                self._used -= size
                self._freed.notify()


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
        reserved = self._limit * _SMALL_SHARE
        return self._used + size <= self._limit - (reserved if held + size > reserved / _SMALL_AT_ONCE else 0)


@functools.cache
def budgets(picture_memory: int) -> tuple[FileBudget, PixelBudget]:
    """The process's two budgets for this setting."""
    # malloc gives blocks this large back to the system. Pillow's smaller ones stay with the thread that
    # freed them, and each thread would keep a scan's worth.
    Image.core.set_block_size(max(Image.core.get_block_size(), _MAPPED_BYTES))  # type: ignore[attr-defined]
    files = int(picture_memory * _FILE_SHARE)
    return FileBudget(files), PixelBudget(picture_memory - files)

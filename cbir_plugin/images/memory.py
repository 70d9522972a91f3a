"""The bound on memory for pictures in flight, shared by all threads of a process.

Files and pixels have separate shares of it. A thread that holds a file may wait for pixels, but never
the other way round, so the two cannot deadlock.
"""

import functools
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from PIL import Image

FILE_SHARE = 0.25
SMALL_SHARE = 0.25
"""The part of each share that is kept for small pictures, so that they never wait for large ones."""
SMALL_AT_ONCE = 4
_MAPPED_BYTES = 64 << 20


class PixelBudget:
    """Admits decoders while their pixels fit. Small, large and oversize pictures each wait in their own line.

    An oversize picture, which could never fit, runs outside the limit, one at a time.
    """

    def __init__(self, limit: int) -> None:
        reserved = int(limit * SMALL_SHARE)
        self.largest_small = reserved // SMALL_AT_ONCE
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


@functools.cache
def pixel_budget(picture_memory: int) -> PixelBudget:
    # malloc gives blocks this large back to the system. Pillow's smaller ones stay with the thread that
    # freed them, and each thread would keep a scan's worth.
    Image.core.set_block_size(max(Image.core.get_block_size(), _MAPPED_BYTES))  # type: ignore[attr-defined]
    return PixelBudget(picture_memory - int(picture_memory * FILE_SHARE))

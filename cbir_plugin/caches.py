"""A cache that threads can share."""

import threading
from collections.abc import Hashable

from cachetools import Cache


class SharedCache[Value]:
    """One of cachetools' caches behind a lock."""

    def __init__(self, cache: Cache[Hashable, Value]) -> None:
        self._cache = cache
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Value | None:
        with self._lock:
            return self._cache.get(key)

    def put(self, key: Hashable, value: Value) -> Value:
        with self._lock:
            self._cache[key] = value
        return value

"""From a reference to a file's bytes."""

import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from cbir_plugin.errors import Cause, PictureError, TransientPictureError
from cbir_plugin.images.limits import check_bytes
from cbir_plugin.settings import Settings
from cbir_plugin.sources.connections import Resolver, system_resolver
from cbir_plugin.sources.deadline import Deadline
from cbir_plugin.sources.fetching import Fetcher
from cbir_plugin.sources.files import check_folder, read_file
from cbir_plugin.sources.memory import file_budget
from cbir_plugin.sources.policy import Policy, refusal
from cbir_plugin.sources.references import clean_reference, inline_bytes, is_inline, locate, parse_place
from cbir_plugin.sources.urls import Url

_PAUSES = (0.1, 0.4, math.inf)  # seconds after each failed try; none follows the last


class Reader:
    """Reads pictures from the places in ``allow``: folders, URL prefixes and ``public``. Thread-safe."""

    def __init__(
        self, allow: Sequence[str], settings: Settings, *, resolver: Resolver = system_resolver
    ) -> None:
        self._settings = settings
        self._policy = Policy(allow)
        self._fetcher = Fetcher(self._policy, settings, resolver)

    @contextmanager
    def open(
        self, reference: str, *, base: str | None = None, deadline: float | None = None
    ) -> Iterator[bytes]:
        """Give the bytes that a reference names. ``deadline`` is a ``time.monotonic()`` value.

        The bytes count against ``picture_memory`` until the block ends, so a thread should end one block
        before it begins the next. Raises ``PictureError``: a ``TransientPictureError`` if it may pass.
        """
        limit = self._deadline(deadline)
        for pause in _PAUSES:
            with file_budget(self._settings.picture_memory).account(limit) as take:
                try:
                    data = self._read(reference, base, limit, take)
                except TransientPictureError as error:
                    wait = _wait_before_retry(error, pause, limit)
                else:
                    yield data
                    return
            time.sleep(wait)

    def check(self, reference: str, *, base: str | None) -> None:
        """Raise ``PictureError`` if the reference is malformed or not allowed. Nothing is read."""
        if is_inline(reference):
            return
        place = locate(reference, base)
        if isinstance(place, Url):
            self._fetcher.check(place, self._deadline(None))
        elif not any(map(self._policy.admit_path, place)):
            raise refusal(repr(place[0][:300]))

    def check_base(self, base: str) -> None:
        """Raise ``PictureError`` if the base is refused, is not a folder, or its host takes no connection."""
        place = parse_place(base)
        if isinstance(place, Path):
            return check_folder(place, self._policy)
        limit = self._deadline(None)
        for pause in _PAUSES:
            try:
                return self._fetcher.reach(place, limit)
            except TransientPictureError as error:
                time.sleep(_wait_before_retry(error, pause, limit))
        return None

    def _deadline(self, callers: float | None) -> Deadline:
        return Deadline(
            time.monotonic() + self._settings.fetch_timeout, math.inf if callers is None else callers
        )

    def _read(self, reference: str, base: str | None, limit: Deadline, take: Callable[[int], None]) -> bytes:
        text = clean_reference(reference)
        if text is None:
            raise PictureError(Cause.BAD_REFERENCE, "the reference is empty")
        if is_inline(text):
            take(len(text) * 3 // 4)
            data = inline_bytes(text)
            check_bytes(len(data), self._settings)
            return data
        place = locate(text, base)
        if isinstance(place, Url):
            return self._fetcher.get(place, limit, take)
        return read_file(place, self._policy, take, self._settings)


def _wait_before_retry(error: TransientPictureError, pause: float, limit: Deadline) -> float:
    """The seconds to wait. Raises the error itself when another try could not begin in time."""
    wait = max(pause * random.uniform(0.5, 1.5), error.retry_after)
    if time.monotonic() + wait >= min(limit.own, limit.callers):
        raise error
    return wait

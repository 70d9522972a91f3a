"""Keeping writes to one document in the order in which they arrived, across a proxy's workers.

A write may wait seconds for its pictures, and a later one must not overtake it. So each write keeps a file,
named by its time of arrival and its process, until the engine has replied. Its first line lists the ids that
it writes. Further lines add what becomes known: its indices, when it was sent, and a request to hurry.
"""

import json
import logging
import os
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Self

_POLL_SECONDS = 0.002
_PATIENCE_SECONDS = 1
"""After this long, a waiting write asks the earlier one to go on without its pictures."""
_HEAD_START_SECONDS = 1
"""A write that was sent this long ago has reached the engine, even if its reply waits for a refresh."""

_log = logging.getLogger("cbir")


class Turn:
    """One write's place in the line, for a ``with`` block. Without ``ids`` it may write any document."""

    def __init__(self, folder: Path, ids: Collection[str] | None) -> None:
        self._file = folder / f"{time.monotonic_ns():020}-{os.getpid()}"
        self._ids = ids
        self._size = 0

    def __enter__(self) -> Self:
        if self._ids is None or self._ids:
            try:
                self._file.parent.mkdir(0o700, exist_ok=True)  # A cleaner may remove an idle folder.
                self._file.touch()
                self._note(ids=self._ids and list(self._ids))
            except OSError as error:
                _log.warning("a write is not kept in order with the others: %s", error)
                self.leave()
        return self

    def __exit__(self, *error: object) -> None:
        self.leave()

    def leave(self) -> None:
        self._size = 0
        with suppress(OSError):
            self._file.unlink()

    def wait(self, find_names: Callable[[], set[str] | None], check: Callable[[], None]) -> bool:
        """Wait until earlier writes to the same documents have reached the engine. True if there were any.

        ``find_names`` gives this write's indices, or None for all; it is called only if an id is shared.
        ``check`` may raise to end the wait.
        """
        if not self._size:
            return False
        names = cache(find_names)
        earlier = [file for file in self._file.parent.iterdir() if file.name < self._file.name]
        hurry_at, waited = time.monotonic() + _PATIENCE_SECONDS, False
        while earlier := [file for file in earlier if self._must_follow(file, names)]:
            if not waited:
                self.name_indices(names())
            if time.monotonic() > hurry_at:
                hurry_at = float("inf")
                for file in earlier:
                    _append(file, hurry=True)
            waited = True
            check()
            time.sleep(_POLL_SECONDS * len(earlier))
        return waited

    def name_indices(self, names: set[str] | None) -> None:
        """Let writes of the same ids to other indices pass."""
        if self._size and names:
            self._note(names=list(names))

    def must_hurry(self) -> bool:
        """Whether a later write has waited long for this one."""
        with suppress(OSError):
            return self._file.stat().st_size > self._size
        return False

    def sending(self) -> None:
        if self._size:
            self._note(sent=time.monotonic())

    def _note(self, **news: Any) -> None:
        self._size += _append(self._file, **news)

    def _must_follow(self, file: Path, names: Callable[[], set[str] | None]) -> bool:
        try:
            os.kill(int(file.name.partition("-")[2]), 0)
            lines = file.read_bytes().split(b"\n")[:-1]
        except ProcessLookupError:  # Its worker has died.
            file.unlink(missing_ok=True)
            return False
        except OSError:
            return False
        other = {key: value for line in lines for key, value in json.loads(line).items()}
        if time.monotonic() > other.get("sent", float("inf")) + _HEAD_START_SECONDS:
            return False
        return _overlap(self._ids, other.get("ids")) and (
            "names" not in other or _overlap(names(), other["names"])
        )


def _overlap(ours: Collection[str] | None, theirs: list[str] | None) -> bool:
    return ours is None or theirs is None or any(each in ours for each in theirs)


def _append(file: Path, **news: Any) -> int:
    """Add a line to a file, if it is still there. Returns the bytes written."""
    with suppress(OSError), os.fdopen(os.open(file, os.O_WRONLY | os.O_APPEND), "wb", buffering=0) as stream:
        return stream.write(json.dumps(news).encode() + b"\n")
    return 0

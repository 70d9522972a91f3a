"""The process that runs networks for one command, application or proxy.

A proxy's workers share it, so the weights are in memory once and their pictures make batches together. It
ends when its owner does.
"""

import heapq
import itertools
import os
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing.connection import Connection, Listener
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from PIL import Image

from cbir_plugin.errors import CbirError, EncoderError
from cbir_plugin.neural.files import examine, locate, stamp

if TYPE_CHECKING:
    from cbir_plugin.neural.network import Network

_RETRY_SECONDS = 10
"""How long a checkpoint that failed to load is left alone."""


class Source(NamedTuple):
    """Where to find a checkpoint, the likeliest place first, and the digest that it must have."""

    names: tuple[str, ...]
    revision: str | None
    digest: str


class Job(NamedTuple):
    """A picture or some words to encode. It is dropped once ``deadline``, a monotonic time, has passed."""

    source: Source
    subject: Image.Image | str
    deadline: float
    is_search: bool


class _Loaded(NamedTuple):
    """A network goes on reading its files, so it may run only while their ``stamp`` stays the same."""

    network: Network
    folder: Path
    stamp: object


class _Service:
    def __init__(self, cores: int) -> None:
        self._cores = cores
        self._loaded: dict[Source, _Loaded] = {}
        self._failures: dict[Source, tuple[float, EncoderError]] = {}
        self._loading = threading.Lock()
        self._waiting: list[tuple[bool, int, Job, Future[Any]]] = []  # A heap, with searches first.
        self._arrivals = itertools.count()
        self._changed = threading.Condition()
        self._running = 0

    def answer(self, connection: Connection[Any, Job]) -> None:
        """Reply to one job with its vector or its error."""
        with connection, suppress(OSError, EOFError):
            job, vector = connection.recv(), Future[Any]()
            try:
                self._load(job.source)
            except EncoderError as error:
                vector.set_result(error)
            else:
                with self._changed:
                    heapq.heappush(self._waiting, (not job.is_search, next(self._arrivals), job, vector))
                    self._changed.notify()
            connection.send(vector.result())

    def run_batches(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
                batch = self._take()
                self._running += 1
                # Batches side by side use the cores best. One that is alone may have them all.
                threads = self._cores if self._running == 1 and not self._waiting else 1
            self._encode(batch, threads)
            with self._changed:
                self._running -= 1

    def _take(self) -> list[tuple[Job, Future[Any]]]:
        """The first job, and those behind it that can share its batch. Some are left for the other cores."""
        first = self._waiting[0][2]
        share = -(-len(self._waiting) // max(1, self._cores - self._running))
        network = self._loaded[first.source].network
        size = network.batch_size(share) if isinstance(first.subject, Image.Image) else 1
        batch: list[tuple[Job, Future[Any]]] = []
        while self._waiting and len(batch) < size and _kind(self._waiting[0][2]) == _kind(first):
            batch.append(heapq.heappop(self._waiting)[2:])
        return batch

    def _encode(self, batch: list[tuple[Job, Future[Any]]], threads: int) -> None:
        now, outcomes = time.monotonic(), {}
        wanted = {at: job.subject for at, (job, _) in enumerate(batch) if now < job.deadline}
        try:
            if wanted:
                vectors = self._loaded[batch[0][0].source].network.encode(list(wanted.values()), threads)
                outcomes = dict(zip(wanted, vectors, strict=True))
        except Exception as error:
            failure = (
                error if isinstance(error, CbirError) else EncoderError(f"the encoder failed: {error!r}")
            )
            outcomes = dict.fromkeys(wanted, failure)
        for at, (_, vector) in enumerate(batch):
            vector.set_result(outcomes.get(at))

    def _is_ready(self, source: Source) -> bool:
        loaded = self._loaded.get(source)
        return loaded is not None and stamp(loaded.folder) == loaded.stamp

    def _load(self, source: Source) -> None:
        if self._is_ready(source):
            return
        with self._loading:
            until, failure = self._failures.get(source, (0, None))
            if failure and time.monotonic() < until:
                raise failure
            try:
                if not self._is_ready(source):
                    self._loaded[source] = _open(source)
            except EncoderError as error:
                self._failures[source] = time.monotonic() + _RETRY_SECONDS, error
                raise


def _kind(job: Job) -> tuple[Source, type, bool]:
    return job.source, type(job.subject), job.is_search


def _open(source: Source) -> _Loaded:
    """The first of the source's checkpoints that has its digest."""
    errors = []
    for name in source.names:
        try:
            folder = locate(name, source.revision)
            before = stamp(folder)
            if examine(folder, name)[1] != source.digest:
                raise EncoderError(
                    f"the encoder {name} is damaged, or is not the one that described this index; restore "
                    "it, name another place with --allow-encoder, or run `cbir reindex --encoder`"
                )
        except EncoderError as error:
            errors.append(error)
            continue
        try:
            from cbir_plugin.neural.network import Network

            return _Loaded(Network(folder), folder, before)
        except Exception as error:  # The loaders raise errors of every class on a bad file.
            raise EncoderError(f"the encoder {name} is damaged: {str(error).partition('\n')[0]}") from None
    raise errors[0]


def _end_with(owner: int) -> None:
    with suppress(ProcessLookupError):
        while True:
            os.kill(owner, 0)
            time.sleep(0.5)
    os._exit(0)


def serve(address: str, owner: int, cores: int) -> None:
    service = _Service(cores)
    threading.Thread(target=_end_with, args=[owner], daemon=True).start()
    for _ in range(cores):
        threading.Thread(target=service.run_batches, daemon=True).start()
    with Listener(address, backlog=1024) as listener:
        while True:
            threading.Thread(target=service.answer, args=[listener.accept()], daemon=True).start()

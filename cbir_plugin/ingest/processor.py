"""Reading and describing many pictures at once."""

import concurrent.futures
import re
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, Self

from cbir_plugin.describing import describe_with
from cbir_plugin.descriptors.frame import WORKING_AREA
from cbir_plugin.errors import Cause, EncoderError, PictureError, TimeLimitError
from cbir_plugin.images.decoding import is_large
from cbir_plugin.ingest.draft import FieldDraft
from cbir_plugin.ingest.workers import Workers
from cbir_plugin.neural.encoder import Encoder
from cbir_plugin.settings import Settings
from cbir_plugin.sources.reader import Reader
from cbir_plugin.sources.references import is_inline
from cbir_plugin.storage.configuration import Configuration

_HOST = re.compile(r"(?:https?:)?//([^/?#]*)", re.IGNORECASE)
_HOST_LANES = 7
_POLL_SECONDS = 0.05
_THREADS_FOR_A_NETWORK = 64  # Each waits with one picture, and together they fill its batches.
_SPARE_LOCAL_THREADS = 2

type _Outcome = bytes | PictureError | EncoderError | None


class Processor:
    """Describes pictures from where ``reader`` allows. Keep one for each process; it is thread-safe.

    With ``processes`` it spreads a long run over child processes, and must be closed.
    """

    def __init__(self, reader: Reader, settings: Settings, *, processes: bool = False) -> None:
        self.reader = reader
        self.settings = settings
        self.jobs = settings.cores
        self._cores = threading.Semaphore(self.jobs)
        self._cores_for_large = threading.Semaphore(self.jobs)
        self._workers = Workers(self.jobs if processes else 0, self._cores, settings)
        self.sessions_by_host = weakref.WeakValueDictionary[str, set[Session]]()
        self.local_threads = max(self.jobs + _SPARE_LOCAL_THREADS, self._workers.threads_needed)

    def close(self) -> None:
        self._workers.close()

    def blob(self, reference: str, field: Configuration, deadline: float | None) -> _Outcome:
        """One picture's packed descriptors, or why it has none; None if the deadline came first."""
        try:
            encoder = Encoder(field.needed_encoder, self.settings) if field.needed_encoder else None
            with self.reader.open(reference, base=field.base, deadline=deadline) as data:
                if not encoder and (blob := self._workers.blob(data, field.stored)):
                    return blob
                # A write's large picture may wait long for memory, and must not keep a core meanwhile.
                large = deadline and is_large(data, WORKING_AREA, self.settings)
                core = self._cores_for_large if large else self._cores
                return describe_with(
                    encoder, data, field.stored, self.settings, deadline=deadline, core=core
                ).pack()
        except TimeLimitError:
            return None
        except EncoderError as error:
            return EncoderError(str(error))
        except PictureError as error:
            if error.cause == Cause.TIMED_OUT and _is_past(deadline):
                return None
            return PictureError(error.cause, str(error))  # Its traceback would keep the file in memory.


class Started(NamedTuple):
    """A picture that is being read for a position of a draft."""

    draft: FieldDraft
    position: int
    future: Future[_Outcome]


class Session:
    """The threads of one backfill or one write request, which last for a ``with`` block.

    Each host has its own queue, so that one which hangs holds up only its own pictures.
    """

    def __init__(self, processor: Processor, deadline: float | None = None) -> None:
        self._processor = processor
        self._deadline = deadline
        self._hosts: dict[str, int] = {}
        self._sharing: list[set[Session]] = []
        self._lanes: dict[int | None, ThreadPoolExecutor] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for lane in self._lanes.values():
            lane.shutdown(wait=False, cancel_futures=True)
        for sharing in self._sharing:
            sharing.discard(self)

    def start(self, drafts: Iterable[FieldDraft], field: Configuration) -> list[Started]:
        """Begin to read what the drafts miss, each distinct reference once."""
        futures: dict[str, Future[_Outcome]] = {}
        started = []
        for draft in drafts:
            for at, reference in draft.missing.items():
                if reference not in futures:
                    lane = self._lane(reference, field)
                    futures[reference] = lane.submit(self._processor.blob, reference, field, self._deadline)
                started.append(Started(draft, at, futures[reference]))
        return started

    def finish(self, started: list[Started], must_hurry: Callable[[], bool] = lambda: False) -> None:
        """Wait for these pictures, until the deadline or ``must_hurry``, and settle those that came.

        Afterwards it raises EncoderError if the network could not be run for one of them.
        """
        waiting = [each.future for each in started]
        while waiting and not _is_past(self._deadline):
            if waiting[-1].done():
                waiting.pop()
            elif must_hurry():
                break
            else:
                concurrent.futures.wait(waiting[-1:], _POLL_SECONDS)
        failure = None
        for draft, at, future in started:
            outcome = future.result() if future.done() else None
            if isinstance(outcome, EncoderError):
                failure = outcome
            elif outcome is not None:
                draft.settle(at, outcome)
        if failure:
            raise failure

    def _lane(self, reference: str, field: Configuration) -> ThreadPoolExecutor:
        base = field.base
        host = _HOST.match(reference) or (base and not is_inline(reference) and _HOST.match(base))
        key = None
        if host:
            key = self._hosts.get(host[1], hash(host[1]) % _HOST_LANES)
            if len(self._hosts) < _HOST_LANES:
                key = self._hosts.setdefault(host[1], len(self._hosts))
        if key not in self._lanes:
            processor = self._processor
            threads = processor.jobs + processor.settings.fetch_per_host if host else processor.local_threads
            threads = max(threads, _THREADS_FOR_A_NETWORK if field.needed_encoder else 0)
            # Many writes that wait for one host share its connections, so each needs fewer threads.
            sharing = processor.sessions_by_host.setdefault(host[1] if host else "", set())
            sharing.add(self)
            self._sharing.append(sharing)
            threads = max(processor.jobs, threads // len(sharing))
            self._lanes[key] = ThreadPoolExecutor(threads, "cbir-picture")
        return self._lanes[key]


def _is_past(deadline: float | None) -> bool:
    return deadline is not None and time.monotonic() >= deadline

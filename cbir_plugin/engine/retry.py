"""Riding out an engine that is overloaded or has lost a node. Only for requests that can be repeated."""

import random
import time
from collections.abc import Callable, Iterator, Sequence

from cbir_plugin.engine.connection import Engine, Params, engine_error, path
from cbir_plugin.engine.shards import LOST_REPLICA
from cbir_plugin.errors import EngineError, EngineUnavailableError
from cbir_plugin.json_text import Json
from cbir_plugin.settings import Settings

_PASSING_STATUSES = (429, 502, 503, 504)
_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 5.0
_PATIENCE_WITH_A_STRANGER = 1.0
_BULK_BYTES = 5 << 20


def is_passing(error: Exception) -> bool:
    """Whether the same request may succeed later."""
    if isinstance(error, EngineError):
        return error.status in _PASSING_STATUSES or bool(LOST_REPLICA.search(str(error)))
    return isinstance(error, EngineUnavailableError)


class PatientEngine(Engine):
    """Repeats a call after a passing fault, with growing pauses, for up to ``engine_timeout`` seconds.

    An engine that has never replied is given up on at once: its address is probably wrong.
    ``once`` is the same access without the repeats.
    """

    def __init__(self, engine: Engine, settings: Settings) -> None:
        self.caller = engine.caller
        self.once = engine
        self._patience = settings.engine_timeout
        self._has_replied = False

    def _exchange(
        self, method: str, url_path: str, body: bytes | None, params: Params, seconds: float | None
    ) -> bytes:
        return self.insist(lambda: self.once.call_raw(method, url_path, body, params))

    def insist[Result](self, attempt: Callable[[], Result]) -> Result:
        """The result of the first attempt that meets no passing fault."""
        start, pause = time.monotonic(), _FIRST_PAUSE
        while True:
            try:
                result = attempt()
            except (EngineError, EngineUnavailableError) as error:
                self._has_replied |= isinstance(error, EngineError)
                patience = self._patience if self._has_replied else _PATIENCE_WITH_A_STRANGER
                if not is_passing(error) or time.monotonic() + pause - start > patience:
                    raise
                time.sleep(pause * random.uniform(0.5, 1))
                pause = min(2 * pause, _LONGEST_PAUSE)
            else:
                self._has_replied = True
                return result

    def bulk(self, index: str, actions: Sequence[bytes], params: Params | None = None) -> list[Json]:
        """The result of each action, given as its one or two lines. Rejected ones are sent again.

        The index goes in the URL, because a cluster may refuse one that is named in the body.
        """
        results: list[Json] = []
        for chunk in _chunks(actions):
            results += self._bulk(path(index, "_bulk"), chunk, params)
        return results

    def _bulk(self, url_path: str, actions: Sequence[bytes], params: Params | None) -> list[Json]:
        results: dict[int, Json] = {}

        def attempt() -> None:
            waiting = [at for at in range(len(actions)) if at not in results]
            reply = self.once.call("POST", url_path, b"".join(actions[at] for at in waiting), params)
            rejection = None
            for at, item in zip(waiting, reply["items"], strict=True):
                (result,) = item.values()
                if "error" in result and is_passing(error := engine_error(result["status"], result)):
                    rejection = error
                else:
                    results[at] = result
            if rejection:
                raise rejection

        self.insist(attempt)
        return [results[at] for at in range(len(actions))]


def _chunks(actions: Sequence[bytes]) -> Iterator[list[bytes]]:
    chunk: list[bytes] = []
    size = 0
    for action in actions:
        if chunk and size + len(action) > _BULK_BYTES:
            yield chunk
            chunk, size = [], 0
        chunk.append(action)
        size += len(action)
    if chunk:
        yield chunk

"""Many clients at once: errors, memory and throughput over time, and text searches under stress."""

import base64
import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import psutil

from benchmarks.rig import Http, Rig, megabytes, open_rig, table
from benchmarks.stress import stress
from cbir_plugin.importing.folder import list_pictures
from cbir_plugin.json_text import Json

_SET = "corel1k"


def _queries(rig: Rig) -> list[Json]:
    """By id, by upload, hybrid and plain text, in equal parts."""
    queries: list[Json] = []
    for name in list_pictures(rig.data / _SET).pictures[::4]:
        by_id, words = {"visual": {"like": {"_id": name}}}, {"match": {"title": name.partition("/")[0]}}
        upload = {
            "visual": {"like": {"image": base64.b64encode((rig.data / _SET / name).read_bytes()).decode()}}
        }
        queries += [by_id, upload, {"hybrid": {"queries": [words, by_id]}}, words]
    return queries


def _hold(url: str, index: str, queries: list[Json], clients: int, seconds: float) -> tuple[int, int]:
    """The requests answered and the errors."""
    end = time.monotonic() + seconds

    def client(seed: int) -> tuple[int, int]:
        http, chance, answered, errors = Http(url), random.Random(seed), 0, 0
        while time.monotonic() < end:
            try:
                http.send(f"/{index}/_search", {"query": chance.choice(queries)})
                answered += 1
            except OSError, RuntimeError:
                http, errors = Http(url), errors + 1
        return answered, errors

    with ThreadPoolExecutor(clients) as threads:
        answered, errors = zip(*threads.map(client, range(clients)), strict=True)
    return sum(answered), sum(errors)


def _rows(rig: Rig) -> Iterator[tuple[object, ...]]:
    index, queries, clients = rig.labelled(_SET), _queries(rig), rig.options.clients
    fifth = rig.options.seconds / 5
    for workers, stretches in ((1, 1), (2, 5)):
        with rig.proxy("--workers", str(workers)) as proxy:
            _hold(proxy.url, index, queries, clients, fifth / 4)
            for stretch in range(1, stretches + 1):
                answered, errors = _hold(proxy.url, index, queries, clients, fifth)
                memory = max(
                    megabytes(each.pid) for each in psutil.Process(proxy.child.process.pid).children()
                )
                yield (
                    workers,
                    f"{stretch * fifth:.0f} s",
                    f"{answered / fifth:.0f}",
                    errors,
                    f"{memory:.0f} MB",
                )


if __name__ == "__main__":
    with open_rig(__doc__, clients=32, seconds=300) as rig:
        table(["Workers", "After", "Searches a second", "Errors", "Largest worker"], _rows(rig))
        stress(rig, rig.labelled(_SET))

"""Every other feature, on a small and a large index, through the library, HTTP and the command."""

import functools
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

from opensearchpy import OpenSearch

from benchmarks.rig import Http, Rig, interleaved, medians, open_rig, table
from benchmarks.synthetic import synthetic_index
from cbir_plugin.admin.enable import enable
from cbir_plugin.admin.status import status
from cbir_plugin.describing import describe
from cbir_plugin.descriptors.table import DEFAULT_DESCRIPTORS, DESCRIPTORS
from cbir_plugin.engine.connection import ndjson
from cbir_plugin.json_text import Json
from cbir_plugin.search.client import VisualSearch

_ROUNDS, _WARM = 20, 5
_WRITES = "bench-writes"
type Row = tuple[str, ...]


def _visual(*ids: int, **options: object) -> Json:
    return {"visual": {"like": [{"_id": str(number)} for number in ids], **options}}


_SEARCHES: dict[str, Callable[[int], Json]] = {
    "One example": lambda n: {"query": _visual(n)},
    "Four examples": lambda n: {"query": _visual(*range(4 * n, 4 * n + 4))},
    "A colour": lambda n: {"query": {"visual": {"like": {"color": f"#{n * 401_113 % (1 << 24):06x}"}}}},
    "`k` of 1,000": lambda n: {"query": _visual(n, k=1000)},
    "`exact` over 0.5% of the documents": lambda n: {
        "query": _visual(n, exact=True, filter={"range": {"bucket": {"lt": 5}}})
    },
    "An aggregation and a sort": lambda n: {
        "query": _visual(n),
        "sort": "bucket",
        "aggs": {"a": {"terms": {"field": "bucket"}}},
    },
    "`collapse`": lambda n: {"query": _visual(n), "collapse": {"field": "bucket"}},
}


def _searches(rig: Rig, indices: list[str]) -> Iterator[Row]:
    library = VisualSearch(OpenSearch(rig.url, timeout=600))

    def ten(number: int) -> list[Json]:
        return [line for at in range(10) for line in ({}, {"query": _visual(10 * number + at)})]

    def cells(
        by_library: Callable[[str, int], object], by_http: Callable[[str, int], object]
    ) -> Iterator[str]:
        for index in indices:
            sides = {
                "library": functools.partial(by_library, index),
                "http": functools.partial(by_http, index),
            }
            interleaved({"into the page cache": sides["http"]}, _ROUNDS + _WARM)
            ms = medians(interleaved(sides, _ROUNDS, _WARM))
            yield f"{ms['library']:.0f} / {ms['http']:.0f}"

    with rig.proxy() as proxy:
        http = Http(proxy.url)
        for title, body in _SEARCHES.items():
            yield (
                title,
                *cells(
                    lambda index, n, body=body: library.search(index, body(n)),
                    lambda index, n, body=body: http.send(f"/{index}/_search", body(n)),
                ),
            )
        yield (
            "`_msearch` of ten",
            *cells(
                lambda index, n: library.msearch(ten(n), index),
                lambda index, n: http.send(f"/{index}/_msearch", ndjson(ten(n))),
            ),
        )


def _seconds(action: Callable[..., object], *arguments: Any) -> str:
    started = time.perf_counter()
    action(*arguments)
    return f"{time.perf_counter() - started:.2f} s"


def _commands(rig: Rig, indices: list[str]) -> Iterator[Row]:
    yield "`status` from the library", *(_seconds(status, rig.engine, index) for index in indices)
    commands = [("search", "--like", "7"), ("status",), ("sync",), ("reindex", "--retrain")]
    for name, *flags in commands[: None if rig.options.retrain else -1]:
        runs = (rig.command(name, index, *flags) for index in indices)
        yield (
            f"`cbir {' '.join([name, *flags])}`",
            *(f"{run.seconds:.1f} s, {run.megabytes:.0f} MB" for run in runs),
        )


def _writes(rig: Rig) -> Iterator[Row]:
    files = sorted((rig.data / "corel1k").glob("*/*"))
    rig.delete(_WRITES)
    rig.engine.call("PUT", f"/{_WRITES}")
    enable(rig.engine, _WRITES, "image", base=str(rig.data))

    def bulk(http: Http, size: int, name: str, number: int) -> None:
        """Ids depend on ``name`` and ``number``; a document that exists keeps its picture."""
        lines = (
            ({"index": {"_id": f"{name}{size}-{number}-{at}"}}, {"image": str(files[at])})
            for at in range(size)
        )
        http.send(f"/{_WRITES}/_bulk", ndjson(line for pair in lines for line in pair))

    with rig.proxy() as proxy:
        through, direct = Http(proxy.url), Http(rig.url)
        for size in (1, 500):
            sides = {
                "new": functools.partial(bulk, through, size, "new"),
                "same": lambda _, size=size: bulk(through, size, "same", 0),
                "direct": functools.partial(bulk, direct, size, "direct"),
                "describe": lambda _, size=size: [describe(file.read_bytes()) for file in files[:size]],
            }
            ms = medians(interleaved(sides, _ROUNDS if size == 1 else 5, _WARM if size == 1 else 2))
            yield f"`_bulk` of {size}", *(f"{ms[side]:.1f}" for side in sides)
    rig.delete(_WRITES)


def _others(rig: Rig) -> Iterator[Row]:
    photos = [file.read_bytes() for file in sorted((rig.data / "corel1k").glob("*/*"))[::5]]
    sides = {
        name: lambda n, name=name: describe(photos[n], descriptors=[name])
        for name in DESCRIPTORS
        if name not in (*DEFAULT_DESCRIPTORS[1:], "neural")
    }
    ms = medians(interleaved(sides, len(photos) - _WARM, _WARM))
    default = ms.pop(DEFAULT_DESCRIPTORS[0])
    yield from (
        (f"`describe` with `{name}`", f"{value / default:.2f} times the default")
        for name, value in ms.items()
    )
    yield "`cbir --help`", f"{min(rig.command('--help').seconds for _ in range(3)):.2f} s"
    for name in ("kth-tips", "corel1k"):
        yield f"`cbir evaluate` on {name}", f"{rig.command('evaluate', rig.data / name).seconds:.1f} s"
    photo = next((rig.data / "corel1k").glob("*/*"))
    with tempfile.TemporaryDirectory() as cache:
        for state in ("cold", "warm"):
            run = rig.command(
                "search", rig.labelled("corel1k"), "--image", photo, variables={"NUMBA_CACHE_DIR": cache}
            )
            yield f"`cbir search --image`, {state} kernel cache", f"{run.seconds:.1f} s"


if __name__ == "__main__":
    with open_rig(__doc__, small=10_000, large=1_000_000, retrain=1) as rig:
        counts = (rig.options.small, rig.options.large)
        indices, sizes = (
            [synthetic_index(rig, count) for count in counts],
            [f"{count:,} documents" for count in counts],
        )
        table(["Median ms, library / HTTP", *sizes], _searches(rig, indices))
        table(
            ["Median ms", "New pictures", "Unchanged", "Direct", "`describe` alone, one core"], _writes(rig)
        )
        table(["Work", "Time"], _others(rig))
        table(["With nothing pending", *sizes], _commands(rig, indices))

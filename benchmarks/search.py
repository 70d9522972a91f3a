"""Search latency through the proxy, beside the engine's own share of it, at two index sizes."""

import base64
import statistics
from collections.abc import Iterator

import orjson

from benchmarks.bare_relay import bare_relay
from benchmarks.rig import Http, Rig, interleaved, medians, megabytes, open_rig, table
from benchmarks.synthetic import BUCKETS, synthetic_index, word
from cbir_plugin.engine.catalog import Catalog, enabled_fields
from cbir_plugin.engine.connection import HttpEngine, Params
from cbir_plugin.json_text import Json
from cbir_plugin.ranking.examples import PictureExample
from cbir_plugin.ranking.query import Query
from cbir_plugin.search.clauses import DEFAULT_K
from cbir_plugin.search.client import VisualSearch
from cbir_plugin.settings import Settings
from cbir_plugin.storage.description import Description
from cbir_plugin.storage.values import stored_name, unpack_pictures

_WARM = 150


class _Recorder(HttpEngine):
    """Keeps the requests that the library makes, so that they can be sent again with nothing around them."""

    def __init__(self, url: str) -> None:
        super().__init__(Settings(url=url))
        self.sent: list[tuple[str, bytes, bytes]] = []

    def _exchange(
        self, method: str, url_path: str, body: bytes | None, params: Params, seconds: float | None
    ) -> bytes:
        reply = super()._exchange(method, url_path, body, params, seconds)
        self.sent.append((url_path, body or b"", reply))
        return reply


def _like(number: int, **options: object) -> Json:
    return {"visual": {"like": {"_id": str(number)}, **options}}


def _words(number: int) -> Json:
    return {"match": {"title": f"{word(10 + number % 90)} {word(100 + number % 900)}"}}


def _common_words(number: int) -> Json:
    return {"match": {"title": " ".join(word(rank + number % 5) for rank in (0, 5, 10))}}


def _blobs(reply: bytes) -> list[str]:
    hits = orjson.loads(reply)["responses"][0]["hits"]["hits"]
    return [hit["fields"][stored_name("image", "blob")][0] for hit in hits]


def _measure(rig: Rig, index: str) -> tuple[dict[str, list[float]], float]:
    rounds, target = rig.options.rounds, f"/{index}/_search"
    recorder, catalog = _Recorder(rig.url), Catalog()
    library = VisualSearch(recorder)
    model = catalog.model(
        recorder,
        catalog.configuration(recorder, enabled_fields(recorder, index)[0].configuration_id).models[0],
    )
    candidates, pages, blobs = [], [], []
    for number in range(_WARM + rounds):
        recorder.sent.clear()
        library.search(index, {"query": _like(number)})
        [example] = [_blobs(reply) for _, body, reply in recorder.sent if b'"_source":["image"]' in body]
        *_, (_, candidate, reply), (_, page, _) = (each for each in recorder.sent if each[1])
        candidates.append(candidate)
        pages.append(page)
        blobs.append(example + _blobs(reply))
    photos = sorted((rig.data / "corel1k").glob("*/*"))
    uploads = [base64.b64encode(file.read_bytes()).decode() for file in photos[:: len(photos) // 100]]

    def rescore(number: int) -> None:
        example, *others = (unpack_pictures(value)[0].blob for value in blobs[number])
        query = Query(model, [PictureExample(Description.unpack(example))])
        query.probes()
        query.rank(others, k=DEFAULT_K)

    def filtered(share: float) -> Json:
        return {"range": {"bucket": {"lt": round(share * BUCKETS)}}}

    with (
        rig.proxy() as proxy,
        rig.proxy("--scan-budget", "1000000000", "--workers", "1") as scanning,
        bare_relay(rig.url) as relay_url,
    ):
        direct, through, scan, relay = map(Http, (rig.url, proxy.url, scanning.url, relay_url))
        sides = {
            "candidates": lambda n: direct.send(f"/{index}/_msearch", candidates[n]),
            "page": lambda n: direct.send(target, pages[n]),
            "rescore": rescore,
            "visual": lambda n: through.send(target, {"query": _like(n)}),
            "upload": lambda n: through.send(
                target, {"query": {"visual": {"like": {"image": uploads[n % 100]}}}}
            ),
            "hybrid": lambda n: through.send(
                target, {"query": {"hybrid": {"queries": [_words(n), _like(n)]}}}
            ),
            "match": lambda n: through.send(target, {"query": _words(n)}),
            "match direct": lambda n: direct.send(target, {"query": _words(n)}),
            "match relayed": lambda n: relay.send(target, {"query": _words(n)}),
            "common relayed": lambda n: relay.send(target, {"query": _common_words(n)}),
            "common": lambda n: through.send(target, {"query": _common_words(n)}),
            "common direct": lambda n: direct.send(target, {"query": _common_words(n)}),
        }
        times = interleaved(sides, rounds, _WARM)
        slower = {"scan": lambda n: scan.send(target, {"query": _like(n)})} | {
            f"filter {share}": lambda n, share=share: through.send(
                target, {"query": _like(n, filter=filtered(share))}
            )
            for share in (0.001, 0.05, 0.5)
        }
        return times | interleaved(slower, rounds // 4, 10), megabytes(proxy.child.process.pid)


def _rows(rig: Rig) -> Iterator[tuple[str, ...]]:
    indices = [synthetic_index(rig, count) for count in (rig.options.small, rig.options.large)]
    measured = [_measure(rig, index) for index in indices]
    sizes = [
        medians(times) | {"p95": statistics.quantiles(times["visual"], n=20)[-1]} for times, _ in measured
    ]
    for ms in sizes:
        ms["bare"] = ms["candidates"] + ms["page"]
    for title, side, base in (
        ("`visual` by `_id`, over its two bare engine requests", "visual", "bare"),
        ("Scanning every code, over `visual`", "scan", "visual"),
        ("`visual`, p95 over the median", "p95", "visual"),
        ("Rescoring, over the candidate request", "rescore", "candidates"),
        ("`visual` by upload, over by `_id`", "upload", "visual"),
        ("Under a filter that keeps 0.1%, over none", "filter 0.001", "visual"),
        ("Under a filter that keeps 5%, over none", "filter 0.05", "visual"),
        ("Under a filter that keeps 50%, over none", "filter 0.5", "visual"),
        ("`hybrid`, over `visual`", "hybrid", "visual"),
        ("`match` of two rare words through the proxy, over direct", "match", "match direct"),
        ("The same for three of the commonest words", "common", "common direct"),
        ("Two rare words through a bare Flask relay, over direct", "match relayed", "match direct"),
        ("Three common words through it", "common relayed", "common direct"),
    ):
        yield title, *(f"{ms[side] / ms[base]:.2f} ({ms[side]:.1f} / {ms[base]:.1f} ms)" for ms in sizes)
    yield "`visual`, over the smaller index", *(f"{ms['visual'] / sizes[0]['visual']:.2f}" for ms in sizes)
    yield "Largest proxy process", *(f"{memory:.0f} MB" for _, memory in measured)


if __name__ == "__main__":
    with open_rig(__doc__, small=100_000, large=1_000_000, rounds=300) as rig:
        table(["Median", f"{rig.options.small:,} documents", f"{rig.options.large:,} documents"], _rows(rig))

"""Quality through the proxy: each labelled set, the fusions of hybrid search, and recall against `exact`."""

import csv
import random
from collections.abc import Iterator

import numpy as np

from benchmarks.rig import SETS, Http, Rig, open_rig, table
from cbir_plugin.admin.enable import enable
from cbir_plugin.engine.connection import ndjson
from cbir_plugin.evaluation import LabelledSet, Measures, measure
from cbir_plugin.importing.folder import list_pictures
from cbir_plugin.json_text import Json
from cbir_plugin.ranking.fusion import NORMALIZATIONS
from cbir_plugin.settings import Settings

_MILLION = 1_000_000
_BUCKETS = 1000


def _measures(http: Http, index: str, names: list[str], queries: dict[str, Json], size: int) -> Measures:
    """Relevant means the same class, and the example is left out."""
    position = {name: at for at, name in enumerate(names)}
    labelled = LabelledSet.from_classes(names, [name.rpartition("/")[0] for name in names]).sample(
        len(queries)
    )
    rankings = [
        np.array(
            [position[hit["_id"]] for hit in http.hits(index, queries[names[topic.examples[0]]], size)], int
        )
        for topic in labelled.topics
    ]
    return measure(labelled, rankings)


def _examples(names: list[str], count: int) -> list[str]:
    topics = LabelledSet.from_classes(names, [name.rpartition("/")[0] for name in names]).sample(count).topics
    return [names[topic.examples[0]] for topic in topics]


def _like(name: str, **options: object) -> Json:
    return {"visual": {"like": {"_id": name}, **options}}


def _sets(rig: Rig, http: Http) -> Iterator[tuple[object, ...]]:
    for name in SETS:
        index, names = rig.labelled(name), list_pictures(rig.data / name).pictures
        examples = _examples(names, len(names))
        first = _measures(http, index, names, {each: _like(each) for each in examples}, 10)
        deep = "-"
        if len(names) <= 1000:
            queries = {each: _like(each, k=1000) for each in examples}
            deep = f"{100 * _measures(http, index, names, queries, 1000).map:.1f}"
        yield name, len(names), f"{100 * first.precision[10]:.1f}", deep


def _hybrid(rig: Rig, http: Http, name: str, column: str) -> dict[str, str]:
    """Each query is an example's picture and one of its words, chosen at random."""
    index, names = rig.labelled(name), list_pictures(rig.data / name).pictures
    with (rig.data / f"{name}.csv").open(encoding="utf-8") as file:
        texts = {row["image"]: row[column].split() for row in csv.DictReader(file)}
    chance = random.Random(0)
    words = {
        example: {"match": {column: chance.choice(texts[example] or [""])}}
        for example in _examples(names, rig.options.queries)
    }
    ways = {
        "One word alone": {
            n: {"bool": {"must": q, "must_not": {"ids": {"values": [n]}}}} for n, q in words.items()
        },
        "The picture alone": {example: _like(example) for example in words},
    } | {
        f"Hybrid, `{fusion}`": {
            n: {"hybrid": {"queries": [q, _like(n)], "fusion": fusion}} for n, q in words.items()
        }
        for fusion in NORMALIZATIONS
    }
    return {
        title: f"{100 * _measures(http, index, names, queries, 10).precision[10]:.1f}"
        for title, queries in ways.items()
    }


def _pooled(rig: Rig) -> tuple[str, list[str]]:
    """Every real picture in one index, each with a random bucket."""
    index, chance = "bench-pooled", random.Random(0)
    names = [f"{name}/{picture}" for name in SETS for picture in list_pictures(rig.data / name).pictures]
    if not rig.exists(index):
        documents = [
            ({"index": {"_id": n}}, {"image": n, "bucket": chance.randrange(_BUCKETS)}) for n in names
        ]
        rig.engine.call("POST", f"/{index}/_bulk", ndjson(line for pair in documents for line in pair))
    enable(rig.engine, index, "image", base=str(rig.data))
    return index, names


def _recall(rig: Rig, http: Http) -> Iterator[tuple[object, ...]]:
    index, names = _pooled(rig)
    examples = random.Random(0).sample(names, rig.options.queries // 4)

    def best(through: Http, share: float, *, exact: bool) -> list[set[str]]:
        kept = {"range": {"bucket": {"lt": round(share * _BUCKETS)}}}
        return [
            {hit["_id"] for hit in through.hits(index, _like(name, filter=kept, exact=exact))}
            for name in examples
        ]

    truths = {share: best(http, share, exact=True) for share in (1, 0.5, 0.05, 0.001)}
    for documents in (_MILLION // 10, _MILLION):
        budget = round(len(names) * Settings.scan_budget / documents)
        with rig.proxy("--scan-budget", str(budget)) as proxy:
            recalls = []
            for share, truth in truths.items():
                pairs = zip(best(Http(proxy.url), share, exact=False), truth, strict=True)
                recalls.append(f"{np.mean([len(near & exact) / len(exact) for near, exact in pairs]):.3f}")
        yield f"{budget:,} of {len(names):,}, as at {documents:,} documents", *recalls


if __name__ == "__main__":
    with open_rig(__doc__, queries=1000) as rig, rig.proxy() as proxy:
        table(["Set", "Pictures", "P@10", "MAP, k=1000"], _sets(rig, Http(proxy.url)))
        photos = _hybrid(rig, Http(proxy.url), "corel5k", "keywords")
        products = _hybrid(rig, Http(proxy.url), "fashion", "title")
        table(["P@10", "corel5k", "fashion"], ((way, photos[way], products[way]) for way in photos))
        head = ["Recall@10, with a scan budget of", "No filter", "Keeps 50%", "5%", "0.1%"]
        table(head, _recall(rig, Http(proxy.url)))

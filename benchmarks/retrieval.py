"""Quality through the proxy: each labelled set, the fusions of hybrid search, and recall against `exact`."""

import csv
import random
from collections.abc import Iterator

import numpy as np

from benchmarks.rig import SETS, Http, Rig, open_rig, table
from cbir_plugin.admin.enable import enable
from cbir_plugin.admin.importing_folder import list_pictures
from cbir_plugin.engine.connection import Json, ndjson
from cbir_plugin.evaluation import LabelledSet, Measures, measure
from cbir_plugin.search.clauses import NAMED_FUSIONS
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


def _hybrid(rig: Rig, http: Http) -> Iterator[tuple[str, str]]:
    index, names = rig.labelled("corel5k"), list_pictures(rig.data / "corel5k").pictures
    with (rig.data / "corel5k.csv").open(encoding="utf-8") as file:
        keywords = {row["image"]: row["keywords"].split() for row in csv.DictReader(file)}
    chance = random.Random(0)
    words = {
        name: {"match": {"keywords": chance.choice(keywords[name] or [""])}}
        for name in _examples(names, rig.options.queries)
    }
    ways = {
        "One keyword alone": {
            n: {"bool": {"must": q, "must_not": {"ids": {"values": [n]}}}} for n, q in words.items()
        },
        "The picture alone": {name: _like(name) for name in words},
    } | {
        f"Hybrid, `{fusion}`": {
            n: {"hybrid": {"queries": [q, _like(n)], "fusion": fusion}} for n, q in words.items()
        }
        for fusion in NAMED_FUSIONS
    }
    for title, queries in ways.items():
        yield title, f"{100 * _measures(http, index, names, queries, 10).precision[10]:.1f}"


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


def _recall(rig: Rig) -> Iterator[tuple[object, ...]]:
    index, names = _pooled(rig)
    examples = random.Random(0).sample(names, rig.options.queries // 3)
    for documents in (_MILLION // 10, _MILLION):
        budget = round(len(names) * Settings.scan_budget / documents)
        with rig.proxy("--scan-budget", str(budget)) as proxy:
            http, recalls = Http(proxy.url), []
            for share in (1, 0.5, 0.05, 0.001):
                kept = {"range": {"bucket": {"lt": round(share * _BUCKETS)}}}
                found = [
                    [
                        {hit["_id"] for hit in http.hits(index, _like(name, filter=kept, exact=exact))}
                        for exact in (False, True)
                    ]
                    for name in examples
                ]
                recalls.append(f"{np.mean([len(near & exact) / len(exact) for near, exact in found]):.3f}")
        yield f"{budget:,} of {len(names):,}, as at {documents:,} documents", *recalls


if __name__ == "__main__":
    with open_rig(__doc__, queries=1000) as rig:
        with rig.proxy() as proxy:
            table(["Set", "Pictures", "P@10", "MAP, k=1000"], _sets(rig, Http(proxy.url)))
            table(["Query on corel5k", "P@10"], _hybrid(rig, Http(proxy.url)))
        table(["Recall@10, with a scan budget of", "No filter", "Keeps 50%", "5%", "0.1%"], _recall(rig))

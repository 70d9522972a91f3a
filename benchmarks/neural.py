"""The neural descriptor through the proxy, beside plain cosine. It prints the tables of docs/neural.md.

The first run encodes every picture, which takes most of its time.
"""

import base64
import csv
import io
import itertools
import random
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import psutil
from PIL import Image

from benchmarks.rig import SETS, Http, Rig, interleaved, medians, open_rig, table
from benchmarks.synthetic import synthetic_index
from cbir_plugin.admin.enable import enable
from cbir_plugin.admin.reindex import reindex
from cbir_plugin.backfill.index_field import index_fields
from cbir_plugin.descriptors import neural
from cbir_plugin.descriptors.base import Floats
from cbir_plugin.engine.connection import ndjson
from cbir_plugin.evaluation import LabelledSet, measure
from cbir_plugin.evaluation.labelled import Topic
from cbir_plugin.ingest.draft import FieldDraft, stored_values
from cbir_plugin.json_text import Json
from cbir_plugin.neural.encoder import Encoder, identify
from cbir_plugin.neural.files import locate
from cbir_plugin.ranking.probes import Probe
from cbir_plugin.settings import DEFAULT_ENCODER, DEFAULT_SETTINGS, MEGABYTE
from cbir_plugin.storage.description import Description
from cbir_plugin.storage.state import Stored
from cbir_plugin.storage.values import ROOT

type Row = tuple[object, ...]

_SETS = ("phone-clothes", *SETS)
_DEPTH = 1000
_SCANNED = 0.03
_THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8)


class Bench:
    def __init__(self, rig: Rig, http: Http) -> None:
        self.rig, self.http = rig, http
        self.encoder = Encoder(identify(DEFAULT_ENCODER, DEFAULT_SETTINGS), DEFAULT_SETTINGS)
        self.indices = {name: rig.labelled(name, neural.NAME) for name in _SETS}
        self.described = {name: rig.descriptions(index) for name, index in self.indices.items()}

    def vectors(self, descriptions: list[Description]) -> Floats:
        sections = np.array([each[neural.NAME] for each in descriptions])
        return neural.vectors(sections, self.encoder.checkpoint.key, self.encoder.checkpoint.width)

    def labelled(self, name: str) -> LabelledSet:
        pictures = list(self.described[name])
        return LabelledSet.from_classes(pictures, [picture.partition("/")[0] for picture in pictures])

    def column(self, name: str, title: str) -> dict[str, str]:
        with (self.rig.data / f"{name}.csv").open(encoding="utf-8") as file:
            return {row["image"]: row[title] for row in csv.DictReader(file)}

    def searched(self, index: str, labelled: LabelledSet) -> str:
        """P@10 of a search with no options, and MAP of one for the best thousand."""
        position = {name: at for at, name in enumerate(labelled.pictures)}

        def ranking(topic: Topic, size: int, options: Json) -> np.ndarray:
            like = {"text": topic.words} if topic.words else {"_id": topic.name}
            hits = self.http.hits(index, {"visual": {"like": like, **options}}, size)
            return np.array([position[hit["_id"]] for hit in hits])

        first = measure(labelled, (ranking(topic, 10, {}) for topic in labelled.topics))
        deep = measure(labelled, (ranking(topic, _DEPTH, {"k": _DEPTH}) for topic in labelled.topics))
        return f"{100 * first.precision[10]:.1f} / {100 * deep.map:.1f}"

    def by_cosine(self, name: str, labelled: LabelledSet) -> str:
        vectors, rankings = self.vectors(list(self.described[name].values())), []
        for topic in labelled.topics:
            query = self.encoder.words(topic.words) if topic.words else vectors[topic.examples[0]]
            order = np.argsort(-(vectors @ query), kind="stable")
            rankings.append(order[~np.isin(order, topic.examples)][:_DEPTH])
        found = measure(labelled, rankings)
        return f"{100 * found.precision[10]:.1f} / {100 * found.map:.1f}"

    def quality(self) -> Iterator[Row]:
        yield "P@10 / MAP", "`default`", "Plain cosine", "`default,neural`"
        colours, fashion = self.column("fashion", "colour"), list(self.described["fashion"])
        strict = LabelledSet.from_classes(fashion, [f"{n.partition('/')[0]} {colours[n]}" for n in fashion])
        tasks = [(name, name, self.labelled(name)) for name in _SETS]
        for title, name, whole in [*tasks, ("fashion, by type and colour", "fashion", strict)]:
            labelled = whole.sample(self.rig.options.queries)
            default = self.searched(self.rig.labelled(name), labelled)
            yield title, default, self.by_cosine(name, labelled), self.searched(self.indices[name], labelled)
        for name in ("phone-clothes", "corel1k", "fashion"):
            words = self.labelled(name).by_class_names()
            found = self.by_cosine(name, words), self.searched(self.indices[name], words)
            yield f"{name}, by each class's name", "-", *found

    def steering(self) -> Iterator[Row]:
        """A product's picture, and a colour in which the shop has five or more others of its type."""
        yield "Of ten hits for another colour, %", "Same type", "That colour", "Both"
        colours, chance, cases = self.column("fashion", "colour"), random.Random(0), []
        for kind, group in itertools.groupby(self.described["fashion"], lambda n: n.partition("/")[0]):
            names = list(group)
            for colour, count in zip(
                *np.unique([colours[n] for n in names], return_counts=True), strict=True
            ):
                others = [name for name in names if colours[name] != colour]
                cases += [(chance.choice(others), kind, str(colour))] if count >= 5 and others else []
        ways: dict[str, Callable[[str, str], list[Json]]] = {
            "The picture": lambda name, _: [{"_id": name}],
            "The picture, and the colour's name": lambda name, colour: [{"_id": name}, {"text": colour}],
        }
        for title, like in ways.items():
            outcomes = [
                (hit["_id"].startswith(f"{kind}/"), colours[hit["_id"]] == colour)
                for name, kind, colour in cases
                for hit in self.http.hits(self.indices["fashion"], {"visual": {"like": like(name, colour)}})
            ]
            shares = [*np.mean(outcomes, axis=0), np.all(outcomes, axis=1).mean()]
            yield title, *(f"{100 * share:.0f}" for share in shares)

    def scale(self) -> Iterator[Row]:
        """Every hit of a few searches that return a whole set. kth-tips has no names that say much."""
        yield "Pairs at or above a similarity, %", "Median", *map(str, _THRESHOLDS)
        pairs: dict[str, list[float]] = {}
        for name in ("phone-clothes", "corel1k", "kth-tips"):
            labelled = self.labelled(name)
            words = labelled.by_class_names().topics if name != "kth-tips" else ()
            for topic in (*labelled.sample(30).topics, *words):
                like = {"text": topic.words} if topic.words else {"_id": topic.name}
                kin = {labelled.pictures[at] for at in topic.relevant}
                for hit in self.http.hits(
                    self.indices[name], {"visual": {"like": like, "k": _DEPTH}}, _DEPTH
                ):
                    whose = "its class" if hit["_id"] in kin else "another class"
                    title = f"{'A name' if topic.words else 'A picture'}, and a picture of {whose}"
                    pairs.setdefault(title, []).append(hit["fields"]["cbir.similarity"][0])
        for title, values in pairs.items():
            shares = (f"{100 * np.mean(np.array(values) >= bar):.1f}" for bar in _THRESHOLDS)
            yield title, f"{np.median(values):.2f}", *shares

    def pooled(self) -> tuple[str, dict[str, bytes]]:
        """Every picture in one index, with the descriptors that the sets' own indices hold."""
        index, engine = "bench-neural-pooled", self.rig.engine
        blobs = {
            f"{name}/{n}": one.pack() for name, each in self.described.items() for n, one in each.items()
        }
        if not self.rig.exists(index):
            engine.call("PUT", f"/{index}", {"mappings": {"properties": {"image": {"type": "keyword"}}}})
            enable(engine, index, "image", base=str(self.rig.data), descriptors=["default", neural.NAME])
            [live] = index_fields(engine, index, "image")
            drafts = [FieldDraft({0: name}, Stored.of({}), live.configuration) for name in blobs]
            for draft, blob in zip(drafts, blobs.values(), strict=True):
                draft.settle(0, blob)
            lines: list[Json] = []
            for name, value in zip(blobs, stored_values(drafts, live.model), strict=True):
                lines += [{"index": {"_id": name}}, {"image": name, ROOT: {"image": value}}]
            engine.call("POST", f"/{index}/_bulk", ndjson(lines), {"refresh": "true"})
            reindex(engine, index, retrain=True)
        return index, blobs

    def recall(self) -> Iterator[Row]:
        """A search by words widens its scan to 1,000 codes. The last column holds it to 3%."""
        index, blobs = self.pooled()
        names, model = list(blobs), index_fields(self.rig.engine, index, "image")[0].model
        cells = dict(zip(names, model.encode(list(blobs.values()))[1], strict=True))
        budget, chance, count = round(_SCANNED * len(names)), random.Random(0), self.rig.options.queries // 5
        yield (
            "Recall@10",
            f"With a `scan_budget` of {budget} in {len(names):,}",
            "In the first 3% of the codes",
        )
        classes = {n.split("/")[1] for n in names if not n.startswith("corel5k")}
        titles = sorted(self.column("fashion", "title").values())
        examples = {
            "Pictures": [{"_id": name} for name in chance.sample(names, count)],
            "Classes' names": [{"text": name} for name in sorted(classes)],
            "Products' titles": [{"text": title} for title in chance.sample(titles, count)],
        }
        with self.rig.proxy("--scan-budget", str(budget)) as proxy:
            http = Http(proxy.url)

            def best(like: Json, *, exact: bool) -> set[str]:
                return {hit["_id"] for hit in http.hits(index, {"visual": {"like": like, "exact": exact}})}

            def recalls(like: Json) -> tuple[float, float]:
                truth = best(like, exact=True)
                found = len(best(like, exact=False) & truth) / len(truth)
                if "text" not in like:
                    return found, found
                probe = Probe.of(model, model.word_sketches(self.encoder.words(like["text"])))
                return found, np.isin([cells[name] for name in truth], probe.leading(model, _SCANNED)).mean()

            for title, likes in examples.items():
                yield title, *(f"{mean:.3f}" for mean in np.mean(list(map(recalls, likes)), axis=0))

    def encoding(self) -> Iterator[Row]:
        """From a file's bytes to a vector, on every core. transformers gets the better of two batch sizes."""
        import torch
        import transformers

        yield "Encoding", "Ours, ms", "transformers in float32, ms", "Ratio", "Least cosine"
        folder = locate(DEFAULT_ENCODER, self.encoder.checkpoint.revision)
        model = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32)
        processor = transformers.AutoImageProcessor.from_pretrained(folder)

        def ours(files: list[bytes]) -> Floats:
            with ThreadPoolExecutor(len(files)) as threads:
                sections = threads.map(lambda data: self.encoder.section(self.encoder.pixels(data)), files)
                return self.vectors([Description({neural.NAME: section}) for section in sections])

        def theirs(files: list[bytes], size: int) -> Floats:
            found = []
            for batch in itertools.batched(files, size, strict=False):
                images = [Image.open(io.BytesIO(data)).convert("RGB") for data in batch]
                with torch.inference_mode():
                    found.append(model.get_image_features(**processor(images, return_tensors="pt")))
            return torch.nn.functional.normalize(torch.cat([each.pooler_output for each in found])).numpy()

        for name in ("phone-clothes", "corel1k"):
            paths = random.Random(0).sample(list(self.described[name]), 32)
            files = [(self.rig.data / name / path).read_bytes() for path in paths]
            least = np.vecdot(ours(files), theirs(files, 8)).min()
            sides: dict[str, Callable[[int], object]] = {"ours": lambda _, files=files: ours(files)}
            sides |= {str(size): lambda _, f=files, size=size: theirs(f, size) for size in (4, 16)}
            ms = {side: value / len(files) for side, value in medians(interleaved(sides, 3)).items()}
            own, peer = ms.pop("ours"), min(ms.values())
            yield name, f"{own:.0f}", f"{peer:.0f}", f"{peer / own:.1f}", f"{least:.4f}"

    def cost(self) -> Iterator[Row]:
        yield "Cost", "With `neural`", "Without"
        classes = [
            [each[name] for name in names]
            for each in self.described.values()
            for _, names in itertools.groupby(each, lambda name: name.partition("/")[0])
        ]
        count, sample = self.rig.options.documents, classes[0][0]
        indices = [
            synthetic_index(self.rig, count, *extras, classes=classes) for extras in ([neural.NAME], [])
        ]
        for index in indices:  # A running merge would count its segments twice, and slow the searches.
            self.rig.engine.call("POST", f"/{index}/_forcemerge", params={"flush": "true"})
        stats = [
            self.rig.engine.call("GET", f"/{index}/_stats/store")["_all"]["primaries"] for index in indices
        ]
        plain = replace(sample, sections={n: s for n, s in sample.sections.items() if n != neural.NAME})
        yield "A picture's descriptors, bytes", len(sample.pack()), len(plain.pack())
        yield "A document on disk, bytes", *(each["store"]["size_in_bytes"] // count for each in stats)
        photos = sorted((self.rig.data / "phone-clothes").glob("*/*"))
        likes: dict[str, Callable[[int], Json]] = {
            "`_id`": lambda n: {"_id": str(n)},
            "upload": lambda n: {"image": base64.b64encode(photos[n].read_bytes()).decode()},
            "words": lambda n: {"text": f"a red dress in size {n}"},
        }
        with self.rig.proxy("--workers", "2") as proxy:
            for title, like in likes.items():
                http = Http(proxy.url)
                sides = {
                    index: lambda n, i=index, like=like, h=http: h.hits(i, {"visual": {"like": like(n)}})
                    for index in indices[: 1 if title == "words" else 2]
                }
                ms = medians(interleaved(sides, *((300, 150) if title == "`_id`" else (30, 5))))
                cells = (f"{ms[index]:.1f}" if index in ms else "-" for index in indices)
                yield f"A search of {count:,} documents by {title}, ms", *cells
            root = psutil.Process(proxy.child.process.pid)
            *forked, encoder = sorted(
                (each.memory_full_info() for each in [root, *root.children(recursive=True)]),
                key=lambda memory: memory.rss,
            )
            # Forked processes share pages. The encoder's count in full, though we share them too.
            memory = encoder.rss + sum(each.pss for each in forked)
            yield "Then, a proxy of two workers with its encoder, MB", round(memory / MEGABYTE), "-"


if __name__ == "__main__":
    with open_rig(__doc__, queries=300, documents=1_000_000) as rig, rig.proxy() as proxy:
        bench = Bench(rig, Http(proxy.url))
        for measured in (
            bench.quality,
            bench.steering,
            bench.scale,
            bench.recall,
            bench.encoding,
            bench.cost,
        ):
            rows = measured()
            table(list(map(str, next(rows))), rows)

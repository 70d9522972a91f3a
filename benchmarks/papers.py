"""Both papers' experiments, published beside measured. It prints the tables of docs/papers.md.

python -m benchmarks.papers --data FOLDER [--cache FOLDER]
"""

import argparse
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from benchmarks.papers_leak import leak
from benchmarks.papers_runs import Runs, percent
from benchmarks.papers_simulation import simulation
from cbir_plugin.evaluation.methods.combined import add_normalised

Table = Iterator[list[str]]

# The table of the thesis, and its MAP with the query counted.
_COUNTED = {
    "grey_histogram": ("2.3", 30.5),
    "correlogram": ("2.3", 37.1),
    "autocorrelogram": ("2.3", 30.4),
    "lbp": ("2.3", 43.7),
    "soft_lbp": ("2.3", 44.5),
    "ternary": ("2.3", 43.4),
    "ltp": ("2.3", 49.8),
    "rgb_histogram": ("3.4, 4.9", 39.8),
    "rgb_3d_histogram": ("3.4", 44.7),
    "em": ("3.4", 42.0),
    "daem:beta=best": ("3.4", 43.3),
    "emass": ("3.4, 4.9", 48.1),
    "low_frequency_dct": ("4.9", 53.8),
    "dct2kl": ("4.9", 65.7),
}
_TOP_100 = 60.4
_LEVELS = (256, 128, 64, 32, 16, 8)
_TABLE_2_4 = {
    3: (37.8, 37.6, 37.3, 40.4, 39.1, 35.9),
    5: (40.9, 41.5, 42.5, 44.9, 44.1, 42.5),
    8: (44.4, 45.0, 46.0, 49.8, 48.3, 46.4),
}
_SEQUENCES = (4, 7, 10, 13, 16, 22, 31, 49, 67)
# The table, and its MAP and error rate with the query left out.
_LEFT_OUT = {
    "ltp": ("5.3", 48.8, 12.0),
    "emass": ("5.3", 47.8, 14.3),
    "dct2kl": ("5.3", 62.7, 7.8),
    "ltp+emass": ("5.4", 58.2, 7.75),
    "ltp+dct2kl": ("5.4", 65.3, 5.45),
    "ltp+emass+dct2kl": ("5.4", 67.9, 5.18),
    "edge_histogram": ("5.1", 40.8, 32.8),
    "scalable_color": ("5.1", 46.7, 25.1),
    "color_structure": ("", "", ""),
    "ltp+emass+dct2kl+edge_histogram+scalable_color+color_structure": ("", "", ""),
}
_READINGS = (
    "ltp",
    "ltp:empty=1e-5",
    "dct2kl",
    "dct2kl:empty=1e-4",
    "dct2kl:empty=1e-4,step=4",
    "emass",
    "emass:start=inf",
    "emass:floor=100",
    "ltp+emass+dct2kl",
    "ltp:empty=1e-5+emass:floor=100+dct2kl:empty=1e-4,step=4",
)
_TABLE_2_1_TC13 = {
    "grey_histogram": 73.1,
    "correlogram": 81.0,
    "autocorrelogram": 75.2,
    "lbp": 81.0,
    "soft_lbp:fuzziness=2": 84.4,
    "soft_lbp:fuzziness=1": 83.7,
    "ternary:threshold=2": 84.4,
    "ternary:threshold=1": 82.8,
    "ltp:levels=64": 85.0,
    "ltp:levels=256": 81.8,
    "ltp:levels=64,empty=1e-5": "",
    "ltp:levels=256,empty=1e-5": "",
}
_SECOND_PAPER = (
    *(f"block_likelihood:coefficients={count}" for count in (1, 3, 6, 16, 64)),
    "block_mixture",
    "rgb_3d_histogram",
    "color_correlogram",
    "mrsar",
)


def features(corel: Runs) -> Table:
    yield ["Table", "Method", "Published", "Measured"]
    for method, (table, published) in _COUNTED.items():
        yield [table, f"`{method}`", f"{published}", percent(corel.measures(method, counted=True).map)]
    top = corel.measures("dct2kl", counted=True).precision[100]
    yield ["4.10", "`dct2kl`, precision in the top 100", f"{_TOP_100}", percent(top)]


def ltp_parameters(corel: Runs) -> Table:
    yield ["N", *(f"S = {levels}" for levels in _LEVELS)]
    for neighbours, row in _TABLE_2_4.items():
        runs = (corel.measures(f"ltp:levels={s},neighbours={neighbours}", counted=True) for s in _LEVELS)
        yield [f"{neighbours}", *(f"{old} / {percent(new.map)}" for old, new in zip(row, runs, strict=True))]


def dct_sequences(corel: Runs) -> Table:
    yield ["Source", *(f"K = {k}" for k in _SEQUENCES)]
    for source in ("jpeg", "pixels"):
        runs = (corel.measures(f"dct2kl:k={k},source={source}", counted=True) for k in _SEQUENCES)
        yield [f"`{source}`", *(percent(run.map) for run in runs)]


def combinations(corel: Runs) -> Table:
    yield [
        "Table",
        "Method",
        "Published MAP",
        "MAP",
        "Published ER",
        "1 - reciprocal rank",
        "Error at rank 1",
    ]
    for method, (table, published, error) in _LEFT_OUT.items():
        run = corel.measures(method)
        errors = percent(1 - run.reciprocal_rank), percent(run.error_rate)
        yield [table, f"`{method}`", f"{published}", percent(run.map), f"{error}", *errors]


def readings(corel: Runs) -> Table:
    yield ["Method", "From the query", "Both ways added"]
    for method in _READINGS:
        parts = [corel.distances(part) for part in method.split("+")]
        both_ways = corel.measures(add_normalised(part + part.T for part in parts))
        yield [f"`{method}`", percent(corel.measures(method).map), percent(both_ways.map)]


def textures(kth: Runs) -> Table:
    yield ["Method", "Published, on Outex TC13", "Measured, on KTH-TIPS"]
    for method, published in _TABLE_2_1_TC13.items():
        yield [f"`{method}`", f"{published}", percent(kth.measures(method).knn_accuracy or 0)]


def second_paper(corel: Runs) -> Table:
    steps = (1, 3, 5, 7)
    yield ["Method", "MAP", *(f"Precision at recall 0.{step}" for step in steps)]
    for method in _SECOND_PAPER:
        run = corel.measures(method)
        yield [f"`{method}`", percent(run.map), *(percent(run.precision_recall[step]) for step in steps)]


def _print(title: str, table: Iterable[list[str]]) -> None:
    head, *rows = table
    lines = (f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))
    print(f"## {title}\n", *lines, sep="\n", end="\n\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds corel1k/ and kth-tips/")
    parser.add_argument("--cache", type=Path, help="keep results here; empty it when the code changes")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        cache = arguments.cache or Path(scratch)
        corel = Runs(arguments.data / "corel1k", cache)
        _print("Single features", features(corel))
        _print("LTP by levels and neighbours", ltp_parameters(corel))
        _print("DCT2KL by number of sequences", dct_sequences(corel))
        _print("Combinations", combinations(corel))
        _print("Fitting a known mixture", simulation())
        _print("Texture classification", textures(Runs(arguments.data / "kth-tips", cache)))
        _print("Mixtures of DCT blocks", second_paper(corel))
        _print("Why the figures differ", readings(corel))
        _print("The JPEG-quality leak", leak(corel, cache))


if __name__ == "__main__":
    main()

"""``cbir evaluate``: the quality of a ranking on labelled pictures."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cbir_plugin.cli.options import ENGINE, descriptor_options, json_option, report, with_settings
from cbir_plugin.cli.progress import progress_display
from cbir_plugin.settings import Settings

if TYPE_CHECKING:
    from cbir_plugin.evaluation import Evaluation

_FILE = click.Path(dir_okay=False, path_type=Path)
_COUNT = click.IntRange(min=1)
_LISTED_FAILURES = 20
_SETTINGS = (
    "jobs",
    "allow_encoder",
    "max_picture_bytes",
    "max_picture_pixels",
    "max_examples",
    "max_k",
    "exact_limit",
    "scan_budget",
    "search_timeout",
)


@click.command(short_help="Measure search quality on labelled pictures.")
@click.argument("folder", type=click.Path(path_type=Path), required=False)
@click.option(
    "--method", default="default", show_default=True, help="NAME[:PARAMETER=VALUE,...], joined by +."
)
@descriptor_options
@click.option("--words", is_flag=True, help="Search by each class's name, or by the words in --topics.")
@click.option("--qrels", type=_FILE, help="TREC judgements, in place of one sub-folder a class.")
@click.option("--topics", type=_FILE, help="Lines of 'topic picture': the examples for --qrels.")
@click.option("--index", help="Search this index, whose ids are the pictures' names.")
@click.option("--field", help="The index's enabled field, if it has several.")
@click.option("-k", "--k", type=_COUNT, default=1000, show_default=True, help="Pictures retrieved a topic.")
@click.option("--queries", type=_COUNT, help="Use only this many topics, evenly spaced.")
@click.option("--count-query", is_flag=True, help="Keep the examples among their own results.")
@click.option(
    "--at",
    "cutoffs",
    type=_COUNT,
    multiple=True,
    help="A rank for P, recall and F. [default: 1, 10, 20, 100]",
)
@click.option("--beta", type=float, default=1.0, show_default=True, help="The weight of recall in F.")
@click.option("--plot", type=_FILE, help="Write the precision-recall curve as PNG, SVG or PDF.")
@json_option
@with_settings(*ENGINE, *_SETTINGS)
def evaluate(
    settings: Settings, cutoffs: tuple[int, ...], plot: Path | None, as_json: bool, **options: Any
) -> None:
    """Measure search quality on the pictures in FOLDER, where each sub-folder is a class.

    \b
        cbir evaluate photos
        cbir evaluate photos --method ltp:levels=32,neighbours=8+dct2kl
        cbir evaluate photos --index photos
        cbir evaluate --index products --qrels qrels.txt --topics topics.txt

    docs/evaluation.md lists the methods and defines the measures.
    """
    from cbir_plugin import evaluation
    from cbir_plugin.engine.connection import HttpEngine
    from cbir_plugin.evaluation.measures import CUTOFFS
    from cbir_plugin.evaluation.plot import check_plot

    if plot:
        check_plot(plot)
    client = HttpEngine(settings) if options["index"] else None
    with progress_display() as show:
        result = evaluation.evaluate(
            **options, client=client, cutoffs=cutoffs or CUTOFFS, settings=settings, progress=show
        )
    report(result.to_json(), "\n".join(_lines(result)), as_json=as_json)
    if plot:
        evaluation.plot_precision_recall({result.method: result.measures}, plot)


def _lines(result: Evaluation) -> Iterable[str]:
    measures, service = result.measures, result.service
    query = "counted among its results" if measures.query_counted else "left out"
    sizes = f"{result.pictures} pictures, {measures.topics} topics, k = {result.k}"
    yield f"{result.method}: {sizes}, query {query}\n"
    shares = {
        "MAP": measures.map,
        "GMAP": measures.gmap,
        "bpref": measures.bpref,
        "AMP": measures.amp,
        "Error rate": measures.error_rate,
        "Reciprocal rank": measures.reciprocal_rank,
        "3-NN accuracy": measures.knn_accuracy,
    }
    yield from (f"{name:<20}{share:>7.1%}" for name, share in shares.items() if share is not None)
    yield f"{'Relevant retrieved':<20}{measures.relevant_retrieved:>7} of {measures.relevant}\n"
    for at, precision in measures.precision.items():
        recall, f_beta = measures.recall[at], measures.f_beta[at]
        yield f"{f'P@{at}':<20}{precision:>7.1%}   recall {recall:>6.1%}   F{measures.beta:g} {f_beta:>6.1%}"
    if service:
        agreement = service.recall_against_exact
        yield f"\nFirst pages of ten with the default k, over {service.searches} topics:"
        yield "Recall against exact" + (
            " not measured: above exact_limit" if agreement is None else f"{agreement:>7.1%}"
        )
        yield f"{'Latency':<20}{service.median_ms:>7.1f} ms median, {service.p95_ms:.1f} ms p95"
    if result.failed:
        yield f"\nPictures left out: {len(result.failed)}"
        yield from (f"  {name!r}: {why}" for name, why in list(result.failed.items())[:_LISTED_FAILURES])
    if len(result.failed) > _LISTED_FAILURES:
        yield "  ... --json lists them all"

"""``cbir search``."""

import base64
from pathlib import Path
from typing import IO, Any

import click

from cbir_plugin.cli.duplicates import html_option, write_sheet
from cbir_plugin.cli.options import ENGINE, PICTURES, SEARCH, json_option, printable, report, with_settings
from cbir_plugin.settings import Settings


@click.command()
@click.argument("index")
@click.option("--image", "files", type=click.File("rb"), multiple=True, help="A picture file. Repeatable.")
@click.option("--like", "ids", metavar="ID", multiple=True, help="A document's id. Repeatable.")
@click.option(
    "--color", "colors", metavar="HEX", multiple=True, help="A colour, such as '#1f4e9c'. Repeatable."
)
@click.option("--shows", metavar="WORDS", multiple=True, help="What the picture shows; needs neural.")
@click.option("--text", help="Words to look for in any field and, with neural, in the pictures too.")
@click.option("--field", help="The enabled field, where there are several.")
@click.option("--size", type=click.IntRange(min=0), default=10, show_default=True, help="Hits to show.")
@html_option
@json_option
@with_settings(*ENGINE, *PICTURES, *SEARCH)
def search(
    settings: Settings,
    index: str,
    files: tuple[IO[bytes], ...],
    ids: tuple[str, ...],
    colors: tuple[str, ...],
    shows: tuple[str, ...],
    text: str | None,
    field: str | None,
    size: int,
    html: Path | None,
    as_json: bool,
) -> None:
    """Search an index by picture, by words, or by both.

    \b
        cbir search products --image photo.jpg --text "navy shirt"
    """
    from cbir_plugin.duplicates.contact_sheet import members_of_hits
    from cbir_plugin.engine.connection import HttpEngine
    from cbir_plugin.search.clauses import DEFAULT_K
    from cbir_plugin.search.client import VisualSearch
    from cbir_plugin.search.context import reads_words

    like = [{"image": base64.b64encode(file.read()).decode()} for file in files]
    like += [{"_id": doc_id} for doc_id in ids] + [{"color": color} for color in colors]
    like += [{"text": words} for words in shows]
    engine = HttpEngine(settings)
    if text and not like and reads_words(engine, index, field):
        like = [{"text": text}]
    queries: list[dict[str, Any]] = [{"multi_match": {"query": text, "lenient": True}}] if text else []
    if like:
        queries.append({"visual": {"like": like, "field": field, "k": max(size, DEFAULT_K)}})
    if not queries:
        raise click.UsageError("give at least one of --image, --like, --color, --shows and --text")
    query = queries[0] if len(queries) == 1 else {"hybrid": {"queries": queries}}

    reply = VisualSearch(engine, settings).search(index, {"size": size, "query": query})
    hits = reply["hits"]["hits"]
    report(reply, "\n".join(["similarity  id", *map(_row, hits)]) if hits else "No hits.", as_json=as_json)
    if html:
        sections = {f"{len(hits):,} hits": members_of_hits(engine, index, hits, field)}
        write_sheet(engine, index, html, f"A search of {index}", sections, settings)


def _row(hit: dict[str, Any]) -> str:
    similarity = hit.get("fields", {}).get("cbir.similarity")
    return f"{format(similarity[0], '.3f') if similarity else '-':>10}  {printable(hit['_id'])}"

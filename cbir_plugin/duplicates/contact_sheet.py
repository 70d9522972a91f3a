"""A contact sheet: one HTML file that holds its thumbnails, loads nothing and runs no script."""

import base64
import html
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from cbir_plugin.duplicates.members import Member, with_sources
from cbir_plugin.engine.catalog import Catalog, enabled_fields
from cbir_plugin.engine.connection import Client, as_engine
from cbir_plugin.engine.documents import DocKey
from cbir_plugin.engine.target import Target
from cbir_plugin.errors import Cause, PictureError, UsageError
from cbir_plugin.images.decoding import thumbnail
from cbir_plugin.json_text import Json
from cbir_plugin.settings import DEFAULT_SETTINGS, Settings
from cbir_plugin.sources.reader import Reader
from cbir_plugin.storage.references import field_references

MOST_PICTURES = 2000
MOST_IN_A_SECTION = 200

_THUMBNAIL_PIXELS = 240
_THREADS = 16
_CAPTIONS = ("title", "name", "caption")
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; font: 14px/1.4 system-ui, sans-serif; }
body { margin: 24px; overflow-wrap: anywhere; }
h1 { font-size: 22px; }
h2 { font-size: 14px; margin: 0 0 10px; }
main { display: flex; flex-wrap: wrap; gap: 16px; }
section { padding: 12px; border: 1px solid #8885; border-radius: 8px; }
section div { display: flex; flex-wrap: wrap; gap: 12px; }
figure { margin: 0; width: 160px; }
figure img, figure p { width: 160px; height: 160px; margin: 0; object-fit: contain; background: #8882; }
figure p { box-sizing: border-box; padding: 8px; overflow: auto; font-size: 12px; }
img, figcaption > * { display: block; }
figcaption { margin-top: 4px; font-size: 12px; }
small { opacity: 0.7; font-size: inherit; }
</style>
"""


class _Figure(NamedTuple):
    markup: str
    failure: Cause | None


def write_contact_sheet(
    client: Client,
    index: str,
    file: Path,
    title: str,
    sections: Mapping[str, Sequence[Member]],
    *,
    settings: Settings = DEFAULT_SETTINGS,
) -> Counter[str]:
    """Write the pictures under their headings. Gives the number that could not be shown, by cause.

    Pictures are read as ``settings.allow`` permits. A sheet that is too long says what it leaves out.
    """
    shown, room = {}, MOST_PICTURES
    for heading, members in sections.items():
        if min(len(members), MOST_IN_A_SECTION) > room:
            break
        shown[heading] = members[:MOST_IN_A_SECTION]
        room -= len(shown[heading])
    figures = list(
        _figures(client, index, [each for members in shown.values() for each in members], settings)
    )

    lines = [_HEAD, _element("title", title), _element("h1", title)]
    if left_out := sum(map(len, sections.values())) - len(figures):
        lines.append(_element("p", f"The first {len(figures):,} pictures; {left_out:,} more are not shown."))
    lines.append("<main>")
    markup = (figure.markup for figure in figures)
    for heading, members in shown.items():
        lines += [
            "<section>",
            _element("h2", heading),
            "<div>",
            *islice(markup, len(members)),
            "</div></section>",
        ]
    try:
        file.write_text("\n".join([*lines, "</main></html>\n"]), encoding="utf-8", errors="replace")
    except OSError as error:
        raise UsageError(f"cannot write the contact sheet {file}: {error.strerror}") from None
    return Counter(figure.failure.label for figure in figures if figure.failure)


def members_of_hits(
    client: Client, index: str, hits: Sequence[Json], field: str | None = None
) -> list[Member]:
    """A search's hits, each with the picture that matched, or else with its first."""
    fields = {each.index_name: each.field for each in reversed(enabled_fields(as_engine(client), index))}
    members = []
    for hit in hits:
        found = hit.get("fields", {})
        position, similarity = found.get("cbir.picture", [0])[0], found.get("cbir.similarity", [None])[0]
        members.append(
            Member(DocKey.of(hit), field or fields.get(hit["_index"], "image"), position, similarity)
        )
    return members


def _figures(client: Client, index: str, members: Sequence[Member], settings: Settings) -> Iterator[_Figure]:
    engine, catalog, reader = as_engine(client), Catalog(), Reader(settings.allow, settings)
    bases = {
        (each.index_name, each.field): catalog.configuration(engine, each.configuration_id).base
        for each in enabled_fields(engine, index)
    }
    several_indices = len({member.key.index_name for member in members}) > 1

    def figure(found: tuple[Member, Json]) -> _Figure:
        member, source = found
        caption = _caption(member, source, several_indices)
        try:
            reference = field_references(source, member.field).get(member.position)
            if reference is None:
                raise PictureError(Cause.NOT_FOUND, "the document has no such picture")
            with reader.open(reference, base=bases.get((member.key.index_name, member.field))) as data:
                jpeg = thumbnail(data, size=_THUMBNAIL_PIXELS, settings=settings)
        except PictureError as error:
            return _Figure(f"<figure>{_element('p', str(error))}{caption}</figure>", error.cause)
        image = f'<img alt="" src="data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}">'
        return _Figure(f"<figure>{image}{caption}</figure>", None)

    sources = with_sources(Target(engine, index), members, _CAPTIONS)
    with ThreadPoolExecutor(_THREADS) as pool:
        while batch := list(islice(sources, 4 * _THREADS)):
            yield from pool.map(figure, batch)


def _caption(member: Member, source: Json, with_index: bool) -> str:
    title = next((source[name] for name in _CAPTIONS if isinstance(source.get(name), str)), "")
    notes = [member.key.index_name] if with_index else []
    if member.position:
        notes.append(f"picture {member.position}")
    if member.similarity is not None:
        notes.append(f"similarity {member.similarity:.2f}")
    parts = _element("b", member.key.id), _element("span", title[:120]), _element("small", ", ".join(notes))
    return f"<figcaption>{''.join(parts)}</figcaption>"


def _element(tag: str, text: str) -> str:
    return f"<{tag}>{html.escape(text)}</{tag}>"

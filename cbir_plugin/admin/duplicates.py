"""Groups of documents whose pictures are copies of one another."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import tee

from threadpoolctl import threadpool_limits

from cbir_plugin.admin.duplicates_grouping import group_copies, link_copies
from cbir_plugin.admin.duplicates_members import Member, with_sources
from cbir_plugin.admin.duplicates_store import Looks
from cbir_plugin.admin.report import OnProgress, Progress
from cbir_plugin.engine.catalog import enabled_fields
from cbir_plugin.engine.connection import Client, Engine, Json, as_engine
from cbir_plugin.engine.documents import DocKey
from cbir_plugin.engine.indices import read_indices
from cbir_plugin.engine.retry import PatientEngine
from cbir_plugin.engine.scan import scroll
from cbir_plugin.engine.stored import field_references, reference_digest, stored_name
from cbir_plugin.engine.target import Target
from cbir_plugin.errors import IndexStateError, UsageError
from cbir_plugin.ingest.state import Stored
from cbir_plugin.ranking import COPY_SIMILARITY
from cbir_plugin.settings import Settings

_DEFAULTS = Settings()
_PAGE = 500


@dataclasses.dataclass
class Duplicates:
    """The groups, largest first. A group's first member leads it, and the similarities are to that one.

    ``undescribed`` documents have no picture to compare. ``stale`` pictures had copies, but were left out
    because their documents have changed since they were described.
    """

    index: str
    threshold: float
    documents: int = 0
    undescribed: int = 0
    pictures: int = 0
    stale: int = 0
    groups: list[list[Member]] = dataclasses.field(default_factory=list)

    def to_json(self) -> Json:
        return vars(self) | {
            "groups": [{"members": [each.to_json() for each in group]} for group in self.groups]
        }


def find_duplicates(
    client: Client,
    index: str,
    *,
    field: str | None = None,
    threshold: float | None = None,
    progress: OnProgress | None = None,
    settings: Settings = _DEFAULTS,
) -> Duplicates:
    """Group the resized, recompressed, mirrored and lightly cropped copies behind an index or alias.

    ``threshold`` is on the scale of ``cbir.similarity``. Every enabled field is compared unless one is
    named. No picture is fetched and nothing is written.
    """
    report = Duplicates(index, COPY_SIMILARITY if threshold is None else threshold)
    if not 0 < report.threshold <= 1:
        raise UsageError(f"the threshold must be a similarity above 0 and at most 1, not {threshold}")
    engine, progress = PatientEngine(as_engine(client), settings), progress or (lambda _: None)
    fields = sorted({each.field for each in enabled_fields(engine, index) if field in (None, each.field)})
    if not fields:
        raise IndexStateError(
            f"{index} has no such enabled field; run `cbir enable {index} --field {field or 'F'}`"
        )

    with closing(Looks()) as looks, threadpool_limits(1):  # The matrices are too small to share out.
        _read(engine.once, fields, looks, report, progress)  # A scroll's page cannot be asked for twice.
        links = link_copies(looks, report.threshold, progress)
        members = _current_members(Target(engine, index), looks, sorted({*links, *looks.shared()}), report)
        groups = group_copies(looks, {look: links.get(look, {}) for look in members}, report.threshold)
    for group in groups:
        by_document: dict[DocKey, Member] = {}
        for look in sorted(group, key=group.__getitem__, reverse=True):
            for member in members[look]:
                by_document.setdefault(member.key, member._replace(similarity=group[look]))
        if len(by_document) > 1:
            report.groups.append(list(by_document.values()))
    report.groups.sort(key=lambda group: (-len(group), group[0]))
    return report


def _read(
    engine: Engine, fields: Sequence[str], looks: Looks, report: Duplicates, progress: OnProgress
) -> None:
    names = {field: stored_name(field, "blob") for field in fields}
    counted = Target(engine, report.index).search({"size": 0, "track_total_hits": True})
    total = counted["hits"]["total"]["value"]
    window = min(index.window for index in read_indices(engine, report.index))
    body = {"size": min(_PAGE, window), "_source": False, "docvalue_fields": list(names.values())}
    for hits in scroll(engine, report.index, body):
        for hit in hits:
            before = report.pictures
            for field, name in names.items():
                for value in hit.get("fields", {}).get(name, ()):
                    for picture in Stored.of({"blob": value}).pictures:
                        looks.add(DocKey.of(hit), field, picture)
                        report.pictures += 1
            report.undescribed += report.pictures == before
        report.documents += len(hits)
        progress(Progress("reading", report.documents, total))


def _current_members(
    target: Target, looks: Looks, numbers: Iterable[int], report: Duplicates
) -> dict[int, list[Member]]:
    """The pictures with these looks that their documents still hold: people delete what this report lists."""
    described, asked = tee((look, *picture) for look in numbers for picture in looks.pictures(look))
    sources = with_sources(target, (member for _, member, _ in asked))
    members = defaultdict(list)
    for (look, _, digest), (member, source) in zip(described, sources, strict=True):
        reference = field_references(source, member.field).get(member.position)
        if reference is not None and reference_digest(reference) == digest:
            members[look].append(member)
        else:
            report.stale += 1
    return members

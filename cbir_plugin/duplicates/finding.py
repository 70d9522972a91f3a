"""Groups of documents whose pictures are copies of one another."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import tee

from threadpoolctl import threadpool_limits

from cbir_plugin.duplicates.grouping import group_copies, link_copies
from cbir_plugin.duplicates.members import Member, with_sources
from cbir_plugin.duplicates.store import DistinctBlobs
from cbir_plugin.engine.catalog import choose_fields, enabled_fields
from cbir_plugin.engine.connection import Client, Engine, as_engine
from cbir_plugin.engine.documents import DocKey
from cbir_plugin.engine.indices import read_indices
from cbir_plugin.engine.retry import PatientEngine
from cbir_plugin.engine.scan import scroll
from cbir_plugin.engine.target import Target
from cbir_plugin.errors import UsageError
from cbir_plugin.json_text import Json
from cbir_plugin.progress import OnProgress, Progress
from cbir_plugin.ranking.copy_score import COPY_SIMILARITY
from cbir_plugin.settings import DEFAULT_SETTINGS, Settings
from cbir_plugin.storage.references import field_references, reference_digest
from cbir_plugin.storage.state import Stored
from cbir_plugin.storage.values import PICTURES_PART, stored_name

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
    settings: Settings = DEFAULT_SETTINGS,
) -> Duplicates:
    """Group the resized, recompressed, mirrored and lightly cropped copies behind an index or alias.

    ``threshold`` is on the scale of ``cbir.similarity``. Every enabled field is compared unless one is
    named. No picture is fetched and nothing is written.
    """
    report = Duplicates(index, COPY_SIMILARITY if threshold is None else threshold)
    if not 0 < report.threshold <= 1:
        raise UsageError(f"the threshold must be a similarity above 0 and at most 1, not {threshold}")
    engine, progress = PatientEngine(as_engine(client), settings), progress or (lambda _: None)
    fields = choose_fields((each.field for each in enabled_fields(engine, index)), index, field)

    with closing(DistinctBlobs()) as blobs, threadpool_limits(1):  # The matrices are too small to share out.
        _read(engine.once, fields, blobs, report, progress)  # A scroll's page cannot be asked for twice.
        links = link_copies(blobs, report.threshold, progress)
        members = _current_members(Target(engine, index), blobs, sorted({*links, *blobs.shared()}), report)
        groups = group_copies(
            blobs, {blob_number: links.get(blob_number, {}) for blob_number in members}, report.threshold
        )
    for group in groups:
        by_document: dict[DocKey, Member] = {}
        for blob_number in sorted(group, key=group.__getitem__, reverse=True):
            for member in members[blob_number]:
                by_document.setdefault(member.key, member._replace(similarity=group[blob_number]))
        if len(by_document) > 1:
            report.groups.append(list(by_document.values()))
    report.groups.sort(key=lambda group: (-len(group), group[0]))
    return report


def _read(
    engine: Engine, fields: Sequence[str], blobs: DistinctBlobs, report: Duplicates, progress: OnProgress
) -> None:
    names = {field: stored_name(field, PICTURES_PART) for field in fields}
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
                        blobs.add(DocKey.of(hit), field, picture)
                        report.pictures += 1
            report.undescribed += report.pictures == before
        report.documents += len(hits)
        progress(Progress("reading", report.documents, total))


def _current_members(
    target: Target, blobs: DistinctBlobs, numbers: Iterable[int], report: Duplicates
) -> dict[int, list[Member]]:
    """The pictures with these blobs that their documents still hold: people delete what this report lists."""
    described, asked = tee(
        (blob_number, *picture) for blob_number in numbers for picture in blobs.pictures(blob_number)
    )
    sources = with_sources(target, (member for _, member, _ in asked))
    members = defaultdict(list)
    for (blob_number, _, digest), (member, source) in zip(described, sources, strict=True):
        reference = field_references(source, member.field).get(member.position)
        if reference is not None and reference_digest(reference) == digest:
            members[blob_number].append(member)
        else:
            report.stale += 1
    return members

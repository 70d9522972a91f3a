"""One evaluation from start to end: read the labels, rank every topic, measure."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from cbir_plugin.admin.choosing import Choice
from cbir_plugin.engine.connection import Client
from cbir_plugin.errors import CbirError, UsageError
from cbir_plugin.evaluation.extra import require
from cbir_plugin.evaluation.indexed import IndexRanker, Service
from cbir_plugin.evaluation.labelled import LabelledSet
from cbir_plugin.evaluation.measures import CUTOFFS, Measures, measure
from cbir_plugin.evaluation.offline import FolderRanker, classes_of
from cbir_plugin.evaluation.qrels import read_qrels
from cbir_plugin.importing.folder import list_pictures
from cbir_plugin.progress import OnProgress, tracked
from cbir_plugin.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """The outcome. ``failed`` gives the reason for each picture that was left out of the collection."""

    method: str
    pictures: int
    k: int
    measures: Measures
    failed: dict[str, str]
    service: Service | None = None

    def to_json(self) -> dict[str, Any]:
        """One flat object, as ``cbir evaluate --json`` prints it."""
        failed = [{"picture": name, "reason": reason} for name, reason in self.failed.items()]
        head = {"method": self.method, "pictures": self.pictures, "k": self.k}
        return (
            head | asdict(self.measures) | (asdict(self.service) if self.service else {}) | {"failed": failed}
        )


def evaluate(
    folder: Path | str | None = None,
    *,
    method: str = "default",
    descriptors: Sequence[str] | None = None,
    encoder: str | None = None,
    words: bool = False,
    qrels: Path | str | None = None,
    topics: Path | str | None = None,
    client: Client | None = None,
    index: str | None = None,
    field: str | None = None,
    k: int = 1000,
    queries: int | None = None,
    count_query: bool = False,
    cutoffs: Sequence[int] = CUTOFFS,
    beta: float = 1.0,
    settings: Settings | None = None,
    progress: OnProgress | None = None,
) -> Evaluation:
    """Measure ``method`` on the best ``k`` pictures for each topic, or for ``queries`` of the topics.

    The labels are ``folder``'s sub-folders, or ``qrels`` with the examples in ``topics``. With ``client``
    and ``index`` the searches go to that index, whose ids must be the pictures' names. With ``words``, each
    topic is searched by its class's name, or by the words that ``topics`` gives it.
    """
    if min(k, *cutoffs, 1 if queries is None else queries) < 1 or not 0 < beta < math.inf:
        raise UsageError("k, queries and the cutoffs must be at least 1, and beta a number above 0")
    if (client is None) != (index is None) or (field and not index):
        raise UsageError("a field needs an index, and an index needs a client")
    if folder is None and not (index and qrels):
        raise UsageError("give a folder of pictures; only --index with --qrels needs none")
    if topics and not qrels:
        raise UsageError("--topics goes with --qrels")
    require("pytrec_eval")
    settings = settings or Settings()
    choice = Choice(descriptors, encoder, settings)
    ranker: IndexRanker | FolderRanker
    if client is not None and index is not None:
        ranker = IndexRanker(client, index, field, method, choice.settings, descriptors)
    else:
        ranker = FolderRanker(Path(folder or ""), method, settings, progress, choice)
        if words and not ranker.encoder:
            raise UsageError("--words needs --descriptors default,neural")

    labelled, failed = _read_labels(folder, qrels, topics, words)
    failed |= ranker.load(labelled.without(failed).pictures)
    labelled = labelled.without(failed)
    labelled = (labelled.by_class_names() if words and not qrels else labelled).sample(queries)
    if not labelled.topics:
        name, reason = next(iter(failed.items()))
        raise CbirError(
            f"no topic has a usable example; {len(failed)} pictures failed, such as {name}: {reason}"
        )
    rankings = ranker.rank(labelled, k=k, count_query=count_query)
    measures = measure(
        labelled,
        tracked(rankings, "searching", len(labelled.topics), progress),
        count_query=count_query,
        cutoffs=sorted(set(cutoffs)),
        beta=beta,
        outside=max(0, ranker.size - len(labelled.pictures)),
    )
    service = ranker.service(labelled) if isinstance(ranker, IndexRanker) else None
    return Evaluation(
        method=method, pictures=ranker.size, k=k, measures=measures, failed=failed, service=service
    )


def _read_labels(
    folder: Path | str | None, qrels: Path | str | None, topics: Path | str | None, words: bool
) -> tuple[LabelledSet, dict[str, str]]:
    """The set, and those of its pictures that are already known to be unusable."""
    listing = None if folder is None else list_pictures(Path(folder))
    pictures = listing.pictures if listing else None
    if qrels is None:
        labelled = classes_of(pictures or [])
    else:
        labelled = read_qrels(Path(qrels), None if topics is None else Path(topics), pictures, words=words)
    if listing is None:
        return labelled, {}
    unknown = labelled.pictures[len(listing.pictures) :]
    return labelled, dict.fromkeys(unknown, f"no picture in {folder} has this name") | listing.skipped

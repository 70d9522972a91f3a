"""What the commands that backfill have in common."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from threadpoolctl import threadpool_limits

from cbir_plugin.backfill.index_field import IndexField
from cbir_plugin.backfill.loop import Backfill
from cbir_plugin.backfill.report import Report
from cbir_plugin.backfill.shard_scan import Document, ShardScan
from cbir_plugin.ingest.processor import Processor
from cbir_plugin.progress import OnProgress
from cbir_plugin.settings import Settings
from cbir_plugin.sources.reader import Reader

_SAMPLE = 100


@contextmanager
def backfills(
    lives: Sequence[IndexField],
    report: Report,
    settings: Settings,
    progress: OnProgress | None,
    also_allow: Sequence[str] = (),
) -> Iterator[list[Backfill]]:
    """A backfill for each field, sharing one processor and one report."""
    processor = Processor(Reader([*settings.allow, *also_allow], settings), settings, processes=True)
    with closing(processor), threadpool_limits(1):  # Pictures are spread over the cores already.
        yield [Backfill(live, processor, report, progress) for live in lives]


def check_safe(run: Backfill) -> None:
    """Raise IndexStateError, before anything is changed, if writing to the index could do harm."""
    live = run.live
    live.index.check_writable()
    sample: list[Document] = []
    if live.index.final_pipeline:
        scan = ShardScan(live.engine, live.index, _SAMPLE)
        for shard in live.index.shards(live.engine):
            done = -1
            while done < shard.newest and len(sample) < _SAMPLE:
                documents, done = scan.page(shard.number, done, shard.newest)
                sample += documents
    run.writer.check(sample)

"""The one loop under ``enable``, ``sync``, ``reindex`` and ``disable``."""

import math
import time
from collections import deque
from collections.abc import Iterator, Sequence

from cbir_plugin.backfill.batches import Batch, Batches, Pass
from cbir_plugin.backfill.cursor import Cursor
from cbir_plugin.backfill.host_check import HostCheck
from cbir_plugin.backfill.index_field import IndexField
from cbir_plugin.backfill.ledger import WHOLE
from cbir_plugin.backfill.report import Report
from cbir_plugin.backfill.safe_write import SafeWriter
from cbir_plugin.backfill.shard_scan import Document, ShardScan
from cbir_plugin.engine.indices import Shard, check_same
from cbir_plugin.engine.scan import refresh
from cbir_plugin.errors import EngineError
from cbir_plugin.ingest.processor import Processor, Session
from cbir_plugin.progress import OnProgress, Progress

_ROUNDS = 5
_PAGES_AHEAD = 2
_CHECKPOINT_SECONDS = 5


class _ConfigurationChanged(Exception):
    """Another run has published a configuration, so the pass starts again under it."""


class Backfill:
    """Brings one field's documents up to date with its configuration, in passes.

    A pass goes through each shard in the order of writing. It then goes round again for what was written
    meanwhile, until a round has nothing to do or, under constant writes, for a few rounds.
    """

    def __init__(
        self, live: IndexField, processor: Processor, report: Report, progress: OnProgress | None = None
    ) -> None:
        self.live = live
        self.report = report
        self.writer = SafeWriter(live.engine, live.index, processor.settings.write_mode)
        self.host = HostCheck(live, processor)
        self._batches = Batches(live, processor, self.writer, self.host)
        self._processor = processor
        self._progress = progress
        self._cursors: dict[tuple[str, str], list[Cursor]] = {}
        self._saved_at = time.monotonic()

    def run(self, job: Pass) -> None:
        """Make one pass."""
        self.writer.check_sight()
        with Session(self._processor) as session:
            while True:
                try:
                    return self._pass(job, session)
                except _ConfigurationChanged:
                    continue
                except EngineError as error:
                    if error.status == 404:
                        check_same(self.live.engine, self.live.index)
                    raise

    def _pass(self, job: Pass, session: Session) -> None:
        live, report = self.live, self.report
        shards = live.index.shards(live.engine)
        cursors = self._cursors_for(job, shards)
        for number in range(1 if report.dry_run else _ROUNDS):
            if all(cursor.position >= shard.newest for cursor, shard in zip(cursors, shards, strict=True)):
                break
            activity = report.activity
            refresh(live.engine, live.index)
            self._round(job, session, shards, cursors, with_progress=number == 0)
            if activity == report.activity:
                break
            shards = live.index.shards(live.engine)
        else:
            refresh(live.engine, live.index)
        if job.recode and job.checkpoint and not report.dry_run:
            self._save(WHOLE, shards, cursors)
            live.ledger.save_checkpoint(job.checkpoint, "", None)
        elif job.checkpoint == WHOLE and not report.dry_run:
            live.ledger.save_checked(min(cursor.checkpoint for cursor in cursors))

    def _cursors_for(self, job: Pass, shards: Sequence[Shard]) -> list[Cursor]:
        """A pass resumes from its checkpoint or, in a watch, from where it was."""
        if job.checkpoint is None:
            return [Cursor(-1) for _ in shards]
        key = (job.checkpoint, self.live.goal(shards))
        if key not in self._cursors:
            positions = self.live.checkpoint(job.checkpoint, shards)
            if job.part:
                positions = list(map(max, positions, self.live.checkpoint(WHOLE, shards), strict=True))
            self._cursors = {key: [Cursor(position) for position in positions]}
        return self._cursors[key]

    def _round(
        self,
        job: Pass,
        session: Session,
        shards: Sequence[Shard],
        cursors: Sequence[Cursor],
        with_progress: bool,
    ) -> None:
        settings = self._processor.settings
        most = min(settings.batch_size, math.ceil(settings.rate or settings.batch_size))
        scan = ShardScan(self.live.engine, self.live.index, most, job.only, job.part)
        progress = self._progress if with_progress else None
        total = _total(scan, shards, cursors) if progress else 0
        done = 0
        ahead: deque[tuple[Batch, Shard, int, int]] = deque()

        def finish_oldest() -> None:
            nonlocal done
            batch, shard, end, count = ahead.popleft()
            if batch.items:
                session.finish(batch.started)
                self._check_configuration()
                self._batches.finish(batch, job, cursors[shard.number], self.report)
            # Writes above `whole` may still be on their way, and so may leave gaps in what was read.
            cursors[shard.number].advance(min(end, shard.whole))
            if job.checkpoint and time.monotonic() > self._saved_at + _CHECKPOINT_SECONDS:
                self._save(job.checkpoint, shards, cursors)
            done += count
            if progress:
                progress(Progress("counting" if self.report.dry_run else job.step, done, max(done, total)))

        for shard in shards:
            cursor = cursors[shard.number]
            for documents, end in _pages(scan, shard, cursor):
                ahead.append(
                    (
                        self._batches.start(documents, job, session, cursor, self.report),
                        shard,
                        end,
                        len(documents),
                    )
                )
                if len(ahead) > _PAGES_AHEAD or settings.rate:
                    finish_oldest()
        while ahead:
            finish_oldest()
        if job.checkpoint:
            self._save(job.checkpoint, shards, cursors)

    def _check_configuration(self) -> None:
        if not self.report.dry_run and self.live.has_changed():
            raise _ConfigurationChanged

    def _save(self, name: str, shards: Sequence[Shard], cursors: Sequence[Cursor]) -> None:
        if not self.report.dry_run:
            positions = [cursor.checkpoint for cursor in cursors]
            self.live.ledger.save_checkpoint(name, self.live.goal(shards), positions)
            if name == WHOLE:
                self.live.ledger.save_checked(min(positions))
        self._saved_at = time.monotonic()


def _pages(scan: ShardScan, shard: Shard, cursor: Cursor) -> Iterator[tuple[list[Document], int]]:
    """Pages of the documents that others wrote last, each with the sequence number that it reaches."""
    end = cursor.position
    while end < shard.newest:
        documents: list[Document] = []
        end = min(cursor.past_ours(end), shard.newest)
        if end < shard.newest:
            documents, end = scan.page(shard.number, end, shard.newest)
        yield [document for document in documents if not cursor.is_ours(document.seq_no)], end


def _total(scan: ShardScan, shards: Sequence[Shard], cursors: Sequence[Cursor]) -> int:
    counting = {"size": 0, "track_total_hits": True}
    replies = (scan.search(s.number, cursors[s.number].position, s.newest, counting) for s in shards)
    return sum(reply["hits"]["total"]["value"] for reply in replies) // (scan.part.parts if scan.part else 1)

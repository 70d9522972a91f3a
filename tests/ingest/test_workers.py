import contextlib
import io
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from PIL import Image

from cbir_plugin.admin.sync import sync
from cbir_plugin.describing import describe
from cbir_plugin.ingest import workers as module
from cbir_plugin.settings import Settings
from tests.support.commands import eventually
from tests.support.pictures import jpeg


def children():
    return [child for child in psutil.Process().children() if "popen_loky" in " ".join(child.cmdline())]


@pytest.fixture(autouse=True)
def _every_run_is_long(monkeypatch):
    monkeypatch.setattr(module, "WORTH_STARTING", 1)


@pytest.fixture
def workers():
    with contextlib.closing(module.Workers(2, threading.Semaphore(2), Settings())) as workers:
        eventually(lambda: workers.blob(jpeg(), ()))
        yield workers
    assert children() == []


def test_a_child_gives_the_same_bytes_and_leaves_bad_and_large_pictures_to_the_caller(workers):
    large = io.BytesIO()
    Image.new("L", (3000, 3000)).save(large, "PNG")
    assert [workers.blob(data, ()) for data in (b"", jpeg()[:900], large.getvalue())] == [None] * 3
    for member in range(3):
        data, names = jpeg(1, member), ("edge_histogram",)
        assert workers.blob(data, names) == describe(data, descriptors=names).pack()


@pytest.mark.parametrize("end", ["one dies", "all die", "closed"])
def test_each_caller_gets_its_own_blob_or_its_picture_back_when_children_end(workers, end):
    pictures = [jpeg(number % 8, number // 8) for number in range(16)] * 20
    expected = {data: describe(data, descriptors=()).pack() for data in set(pictures)}
    with ThreadPoolExecutor(workers.threads_needed) as threads:
        asked = [threads.submit(workers.blob, data, ()) for data in pictures]
        assert asked[0].result(60) == expected[pictures[0]]
        if end == "closed":
            workers.close()
        for child in children()[: 1 if end == "one dies" else None]:
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()
        for data, blob in zip(pictures, asked, strict=True):
            assert blob.result(60) in (expected[data], None)
    eventually(lambda: workers.blob(pictures[0], ()) is None)


def test_a_backfill_starts_children_and_ends_them(live):
    live.create().enable()
    live.put({str(n): {"image": f"{n % 8}-{n // 8}.jpg"} for n in range(16)})
    counts = []
    report = live.run(sync, settings={"jobs": 2}, progress=lambda _: counts.append(len(children())))
    assert (report.status.counts.described, max(counts), children()) == (16, 2, [])

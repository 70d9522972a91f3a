import contextlib
import io

import psutil
import pytest
from PIL import Image

from cbir_plugin.admin.sync import sync
from cbir_plugin.descriptors import describe
from cbir_plugin.ingest import workers as module
from cbir_plugin.settings import Settings
from tests.support.commands import eventually
from tests.support.pictures import jpeg


def children():
    return [child for child in psutil.Process().children() if module.__name__ in " ".join(child.cmdline())]


@pytest.fixture(autouse=True)
def _every_run_is_long(monkeypatch):
    monkeypatch.setattr(module, "WORTH_STARTING", 1)


@pytest.fixture
def workers():
    with contextlib.closing(module.Workers(2, Settings())) as workers:
        eventually(lambda: workers.blob(jpeg(), ()))
        yield workers
    assert children() == []


def test_a_child_gives_the_same_bytes_and_leaves_bad_and_large_pictures_to_the_caller(workers):
    large = io.BytesIO()
    Image.new("L", (3000, 3000)).save(large, "PNG")
    assert [workers.blob(data, ()) for data in (b"", jpeg()[:900], large.getvalue())] == [None] * 3
    for member in range(3):
        data, names = jpeg(1, member), ["edge_histogram"]
        assert workers.blob(data, names) == describe(data, descriptors=names).pack()


def test_the_work_of_children_that_die_goes_back_to_the_caller(workers):
    for child in children():
        child.kill()
    assert [workers.blob(jpeg(), ()) for _ in range(4)] == [None] * 4


def test_a_backfill_starts_children_and_ends_them(live):
    live.create().enable()
    live.put({str(n): {"image": f"{n % 8}-{n // 8}.jpg"} for n in range(16)})
    counts = []
    report = live.run(sync, settings={"jobs": 2}, progress=lambda _: counts.append(len(children())))
    assert (report.status.counts.described, max(counts), children()) == (16, 2, [])

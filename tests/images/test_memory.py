import math
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from cbir_plugin.errors import TransientPictureError
from cbir_plugin.images.memory import PixelBudget
from cbir_plugin.sources.deadline import Deadline
from cbir_plugin.sources.memory import FileBudget
from tests.images.png import claiming

UNDER_A_CAP = """
import resource, sys
from concurrent.futures import ThreadPoolExecutor
from cbir_plugin.errors import PictureError
from cbir_plugin.images.decoding import decode
from cbir_plugin.images.process import configure_pillow
from cbir_plugin.sources.reader import Reader
from cbir_plugin.settings import Settings

def outcome(name):
    try:
        with reader.open(name, base=sys.argv[1]) as data:
            return str(decode(data, area=44_000).getpixel((0, 0)))
    except PictureError as error:
        return str(error)

configure_pillow(Settings())
reader = Reader([sys.argv[1]], Settings())
resource.setrlimit(resource.RLIMIT_DATA, (700 << 20, 700 << 20))
with ThreadPoolExecutor(6) as pool:
    print(*pool.map(outcome, sys.argv[2:]), sep="\\n")
"""


def test_pixels_stay_within_the_limit_and_one_larger_picture_at_a_time_passes_it():
    budget, running, seen, lock = PixelBudget(100), [], [], threading.Lock()

    def work(size):
        with budget.hold(size):
            with lock:
                running.append(size)
                seen.append(list(running))
            time.sleep(0.002)
            with lock:
                running.remove(size)

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(work, [5, 30, 500, 60, 20, 6] * 10))
    assert all(sum(sizes) - 500 * (500 in sizes) <= 100 for sizes in seen)
    assert max(map(len, seen)) > 1


def test_half_read_files_do_not_deadlock_and_only_one_passes_the_limit():
    budget, held, totals, lock = FileBudget(100), {}, [], threading.Lock()

    def download(number):
        with budget.account(Deadline(0, time.monotonic() + 30)) as take:
            for _ in range(15):
                take(10)
                with lock:
                    held[number] = held.get(number, 0) + 10
                    totals.append(sum(held.values()))
                time.sleep(0.0005)
            with lock:
                del held[number]

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(download, range(16)))
    assert 150 <= max(totals) <= 100 + 150


def test_waiting_for_memory_ends_at_the_callers_deadline():
    budget = FileBudget(100)
    with (
        budget.account(Deadline(0, math.inf)) as large,
        budget.account(Deadline(0, time.monotonic())) as take,
    ):
        large(1000)
        take(75)
        with budget.account(Deadline(0, time.monotonic())) as small:
            small(5)
        with pytest.raises(TransientPictureError, match="picture_memory"):
            take(1)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this cap")
def test_scans_of_100_megapixels_pass_under_a_cap_that_two_at_once_would_break(tmp_path):
    scan = Image.new("RGB", (10_000, 10_000), "white")
    scan.save(tmp_path / "scan.tif", compression="packbits")
    scan.save(tmp_path / "scan.jpg")
    frames = [Image.new("RGBA", (4, 4), colour) for colour in ("red", "blue")]
    frames[0].save(tmp_path / "bomb.png", save_all=True, append_images=frames[1:], disposal=1)
    (tmp_path / "bomb.png").write_bytes(claiming((tmp_path / "bomb.png").read_bytes(), 30_000, 30_000))

    names = ["bomb.png", "scan.jpg", "scan.tif", "scan.tif", "scan.tif"]
    command = [sys.executable, "-W", "error", "-c", UNDER_A_CAP, tmp_path, *names]
    bomb, *scans = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert "30,000 x 30,000" in bomb
    assert scans == ["(255, 255, 255)"] * 4


@pytest.mark.parametrize("large", [60, 500], ids=["large", "oversize"])
def test_a_small_picture_passes_large_ones_that_wait(large):
    budget, waiting = PixelBudget(100), threading.Event()

    def wait_for_room():
        waiting.set()
        with budget.hold(large):
            pass

    def decode_small():
        with budget.hold(1):
            return True

    with ThreadPoolExecutor(2) as pool, budget.hold(large):
        second = pool.submit(wait_for_room)
        waiting.wait()
        time.sleep(0.05)
        assert pool.submit(decode_small).result(10)
        assert not second.done()

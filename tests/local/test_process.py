import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from cbir_plugin.local.process import Child, free_port, until_stopped
from tests.support.commands import alive, descendants, eventually

PARENT = """
import time
from cbir_plugin.local.account import scratch_folder
from cbir_plugin.local.process import Child

with scratch_folder() as scratch:
    child = Child(["/bin/sh", "-c", f"sleep 600 & echo {scratch}; wait"])
    time.sleep(600)
"""


def test_children_grandchildren_and_scratch_files_go_when_their_parent_is_killed():
    with subprocess.Popen([sys.executable, "-c", PARENT], stdout=subprocess.PIPE, text=True) as parent:
        scratch = Path(parent.stdout.readline().strip())
        family = descendants(parent)
        assert scratch.is_dir()
        assert len(family) == 4  # The janitor, the guard, the shell and its sleep.
        parent.kill()
    eventually(lambda: not alive(family) and not scratch.exists())


def test_a_child_that_ignores_the_request_to_stop_is_killed():
    child = Child(["/bin/sh", "-c", "trap '' TERM; echo; sleep 600"], stdout=subprocess.PIPE)
    with child.process.stdout:
        child.process.stdout.readline()
        child.stop(patience=0.1)
    assert child.process.returncode == -signal.SIGKILL
    child.stop(patience=0.1)


def test_a_program_that_cannot_start_leaves_nothing_running(tmp_path):
    before = set(psutil.Process().children())
    with pytest.raises(FileNotFoundError):
        Child([tmp_path / "absent"])
    assert set(psutil.Process().children()) <= before


def test_a_busy_port_gives_way_to_a_free_one():
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        assert free_port(port) not in (0, port)
    assert free_port(port) == port


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_second_signal_does_not_cut_the_clean_up_short(number):
    handler, steps = signal.getsignal(number), []
    with until_stopped():
        try:
            os.kill(os.getpid(), number)
            time.sleep(60)
            steps.append("not interrupted")
        finally:
            os.kill(os.getpid(), number)
            time.sleep(0.01)
            steps.append("cleaned up")
    assert steps == ["cleaned up"]
    assert signal.getsignal(number) == handler


def test_an_interrupt_that_is_swallowed_comes_again():
    steps = []
    with until_stopped():
        with contextlib.suppress(KeyboardInterrupt):
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(60)
        steps.append("swallowed")
        time.sleep(60)
        steps.append("never stopped")
    assert steps == ["swallowed"]
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)

"""Running ``cbir`` as a user does, and seeing what it leaves behind."""

import contextlib
import subprocess
import sys
import time

import psutil

CBIR = [sys.executable, "-m", "cbir_plugin"]


def run(*arguments, **options):
    """Run a command to its end."""
    return subprocess.run(
        [*CBIR, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options
    )


@contextlib.contextmanager
def started(*arguments, **options):
    """A command that keeps running, with its stdout as a text pipe. It is killed when the block ends."""
    command = [*CBIR, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def descendants(process):
    return psutil.Process(process.pid).children(recursive=True)


def alive(processes):
    """Those of the processes that still run. An orphan that nothing has reaped yet does not."""
    running = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                running.append(process)
    return running


def eventually(condition, seconds=60):
    """Wait for ``condition()`` to be true, and give its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return value

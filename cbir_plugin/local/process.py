"""Child processes that cannot outlive this one, and the ports and signals that go with them."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from typing import Any

LOOPBACK = "127.0.0.1"
_REPEAT_SECONDS = 0.5


class Child:
    """A program in a process group of its own, all of which dies when this process does, even by SIGKILL.

    The group's leader is a shell that waits on a pipe from us. The system closes the pipe however we end,
    and the shell then kills its group.
    """

    def __init__(self, command: Sequence[str | os.PathLike[str]], **options: Any) -> None:
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", "read _; kill -9 0"], stdin=subprocess.PIPE, process_group=0
        )
        try:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, process_group=self._guard.pid, **options
            )
        except BaseException:
            self._guard.communicate()
            raise

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def stop(self, patience: float) -> None:
        """Ask the program to end, and kill whatever is left of its group after ``patience`` seconds."""
        try:
            if patience:
                self.process.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self.process.wait(patience)
        finally:
            if self._guard.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(self._guard.pid, signal.SIGKILL)
                self._guard.communicate()
            self.process.wait()


def free_port(preferred: int = 0) -> int:
    """``preferred`` if a server could listen on it at the loopback address now, or else another such port."""
    try:
        with socket.create_server((LOOPBACK, preferred)) as probe:
            return probe.getsockname()[1]
    except OSError:
        if not preferred:
            raise
        return free_port()


@contextlib.contextmanager
def until_stopped() -> Iterator[None]:
    """Leave the block quietly on Ctrl-C, SIGTERM or SIGHUP. Further signals do not cut its clean-up short."""

    def interrupt(number: int, frame: object) -> None:
        # Python drops an exception that lands in a finaliser or a C callback, so a timer repeats it.
        signal.setitimer(signal.ITIMER_REAL, _REPEAT_SECONDS)
        handled = sys.exception()
        while handled and not isinstance(handled, KeyboardInterrupt):
            handled = handled.__context__
        if not handled:
            raise KeyboardInterrupt

    caught = [signal.SIGINT, signal.SIGTERM, signal.SIGALRM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As it is under nohup.
        caught.append(signal.SIGHUP)
    previous = {number: signal.signal(number, interrupt) for number in caught}
    try:
        yield
    except KeyboardInterrupt:
        pass
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        for number, handler in previous.items():
            signal.signal(number, handler)

"""``cbir serve`` as a child process."""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from cbir_plugin.errors import CbirError
from cbir_plugin.local.account import scratch_folder
from cbir_plugin.local.process import Child

_STOP_SECONDS = 1


@dataclass
class Proxy:
    """A running proxy, and the file that holds its log."""

    child: Child
    log: Path
    url: str = ""

    def check(self) -> None:
        """Raise, with the last line of its log, if the process has ended."""
        if not self.child.running:
            lines = self.log.read_text(errors="replace").splitlines() or ["its log is empty"]
            raise CbirError(f"the proxy ended with status {self.child.process.returncode}: {lines[-1]}")


@contextlib.contextmanager
def run_proxy(*flags: str | os.PathLike[str], variables: Mapping[str, str] | None = None) -> Iterator[Proxy]:
    """Serve until the block ends, with these flags and variables and none of the user's own settings."""
    inherited = {
        key: value for key, value in os.environ.items() if not key.startswith(("CBIR_", "OPENSEARCH_"))
    }
    command = [sys.executable, "-P", "-m", "cbir_plugin", "serve", "--json", *flags]
    with scratch_folder() as scratch, (scratch / "proxy.log").open("wb") as log:
        environment = {**inherited, "TMPDIR": str(scratch), **(variables or {})}
        child = Child(command, env=environment, stdout=subprocess.PIPE, stderr=log)
        proxy, output = Proxy(child, Path(log.name)), child.process.stdout
        assert output
        try:
            if not (ready := output.readline()):
                child.process.wait()
                proxy.check()
            proxy.url = json.loads(ready)["url"]
            yield proxy
        finally:
            child.stop(_STOP_SECONDS)
            output.close()

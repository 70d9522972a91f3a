"""One real OpenSearch node on the loopback address."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

import filelock
import urllib3

from cbir_plugin.errors import EngineUnavailableError, UsageError
from cbir_plugin.local import account
from cbir_plugin.local.install import DEFAULT_VERSION, Installation, install
from cbir_plugin.local.process import LOOPBACK, Child, free_port

_START_SECONDS = 300
_STOP_SECONDS = 30
_NODE_SETTINGS = {
    "cluster.name": "cbir-local",
    "network.host": LOOPBACK,
    "transport.port": 0,
    "node.portsfile": True,
    "cluster.routing.allocation.disk.threshold_enabled": False,
    "logger.level": "WARN",
}


class TrialEngine:
    """A trial node, installed on first use. As a context manager it starts, and then stops and cleans up.

    Parameters
    ----------
    version
        ``3``, ``2.19``, or a release of either line.
    data
        The folder that keeps the indices. Without it they are temporary.
    port
        The HTTP port; 0 takes a free one.
    heap
        The JVM's heap in megabytes.
    quick
        Start sooner and run slower, by leaving out the JVM's optimising compiler.
    settings
        More lines for opensearch.yml. With ``discovery.seed_hosts`` the node joins a cluster.
    say
        Called with a line of progress before each slow step.
    """

    def __init__(
        self,
        version: str = DEFAULT_VERSION,
        *,
        data: Path | None = None,
        port: int = 0,
        heap: int = 1024,
        quick: bool = False,
        settings: Mapping[str, Any] | None = None,
        say: Callable[[str], None] = lambda line: None,
    ) -> None:
        self.port = port
        self._version = version
        self._data = data
        self._heap = heap
        self._quick = quick
        self._settings = dict(settings or {})
        self._say = say
        self._child: Child | None = None
        self._scratch: Path | None = None
        self._cleanup = contextlib.ExitStack()

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"

    @property
    def pid(self) -> int:
        assert self._child, "the engine was not launched"
        return self._child.process.pid

    def __enter__(self) -> Self:
        try:
            self.launch()
            self.wait_until_ready()
        except BaseException:
            self.kill()
            self.stop()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def launch(self) -> None:
        """Start the process without waiting for it. After `kill`, it keeps its port and its data."""
        if self.port and free_port(self.port) != self.port:
            raise EngineUnavailableError(f"port {self.port} is in use or not ours to take; choose another")
        installation = install(self._version, self._say)
        if self._scratch is None:
            self._scratch = self._cleanup.enter_context(account.scratch_folder())
            self._node = self._claim(self._data or self._scratch)
        self._run = self._scratch / "run"
        self._configure(installation)
        self._say(f"Starting OpenSearch {installation.version}")
        with (self._scratch / "console.log").open("wb") as log:
            self._child = Child(
                [installation.home / "bin" / "opensearch"],
                cwd=self._run,
                env={
                    "PATH": os.defpath,
                    "LC_ALL": "C.UTF-8",
                    "OPENSEARCH_JAVA_HOME": str(installation.jdk),
                    "OPENSEARCH_PATH_CONF": str(self._run / "config"),
                    "OPENSEARCH_TMPDIR": str(self._run / "tmp"),
                },
                stdout=log,
                stderr=subprocess.STDOUT,
                **account.engine_account(),
            )

    def wait_until_ready(self) -> None:
        """Return once the node serves requests and its cluster's primary shards are up."""
        ports = self._run / "logs" / "http.ports"  # Written by our node alone, once it listens.
        deadline = time.monotonic() + _START_SECONDS
        with urllib3.PoolManager(retries=False, timeout=10) as pool:
            while time.monotonic() < deadline:
                self.check()
                with contextlib.suppress(FileNotFoundError, urllib3.exceptions.HTTPError):
                    self.port = int(ports.read_text().rpartition(":")[2])
                    health = f"{self.url}/_cluster/health?wait_for_status=yellow&timeout=1s"
                    if pool.request("GET", health).status == 200:
                        return
                time.sleep(0.1)
        raise EngineUnavailableError(
            f"OpenSearch was not ready after {_START_SECONDS} s: {self._last_words()}"
        )

    def check(self) -> None:
        """Raise, with the cause from its log, if the process has ended."""
        if self._child and not self._child.running:
            code = self._child.process.returncode
            raise EngineUnavailableError(f"OpenSearch ended with status {code}: {self._last_words()}")

    def kill(self) -> None:
        """End the process at once, as a crash would, and keep its data."""
        if self._child:
            self._child.stop(patience=0)

    def stop(self) -> None:
        """End the process, in good order if its data is to be kept, and remove all that is temporary."""
        with self._cleanup:
            if self._child:
                self._child.stop(patience=_STOP_SECONDS if self._data else 0)
            self._scratch = self._child = None

    def _claim(self, data: Path) -> Path:
        data = data.absolute()
        try:
            data.mkdir(parents=True, exist_ok=True)
            self._cleanup.enter_context(
                filelock.FileLock(data / "engine.lock", timeout=0, thread_local=False)
            )
            node = account.node_folder(data)
        except filelock.Timeout:
            raise EngineUnavailableError(
                f"another engine is using {data}; stop it or choose another"
            ) from None
        except OSError as error:
            raise UsageError(f"cannot keep the engine's data in {data}: {error}") from None
        if node.parent != data.resolve():
            self._say(f"The engine runs as nobody, who cannot enter {data}; its 'node' there links to {node}")
        return node

    def _configure(self, installation: Installation) -> None:
        config, logs = self._run / "config", self._run / "logs"
        shutil.rmtree(self._run, ignore_errors=True)
        shutil.copytree(installation.home / "config", config)
        logs.mkdir()
        (self._run / "tmp").mkdir()

        alone = {} if "discovery.seed_hosts" in self._settings else {"discovery.type": "single-node"}
        place = {"http.port": self.port, "path.data": str(self._node), "path.logs": str(logs)}
        settings = _NODE_SETTINGS | alone | place | self._settings
        (config / "opensearch.yml").write_text(json.dumps(settings, ensure_ascii=False), encoding="utf-8")

        # The stock options log into the installation, which is shared and may be read-only.
        stock = (config / "jvm.options").read_text().splitlines()
        options = [line for line in stock if not re.search("logs/|HeapDump", line)]
        options += [f"-Xms{self._heap}m", f"-Xmx{self._heap}m", "-XX:-AlwaysPreTouch", "-XX:-UsePerfData"]
        options += ["-XX:TieredStopAtLevel=1"] * self._quick
        (config / "jvm.options").write_text("\n".join(options))
        account.hand_over(*self._run.rglob("*"), self._run)

    def _last_words(self) -> str:
        log = self._run.with_name("console.log").read_text(errors="replace")
        lines = [line for line in log.splitlines() if line and not line.startswith(("\t", "WARNING"))]
        causes = [line for line in lines if re.search(r"Exception|Error", line)]
        return (causes or lines or ["its log is empty"])[-1][:500]

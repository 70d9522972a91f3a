"""Install OpenSearch and a JDK from conda-forge into the cache, once."""

import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from cbir_plugin.errors import EngineUnavailableError, UsageError
from cbir_plugin.local.account import cache_folder
from cbir_plugin.local.process import Child

DEFAULT_VERSION = "3"
_TESTED = {"3": "3.5.0", "2": "2.19.1"}
_JDK = {"3": "25", "2": "21"}


@dataclass(frozen=True)
class Installation:
    """One release of OpenSearch with its JDK."""

    version: str
    prefix: Path

    @property
    def home(self) -> Path:
        return self.prefix / "libexec" / "opensearch"

    @property
    def jdk(self) -> Path:
        return self.prefix / "lib" / "jvm"


def release(version: str) -> str:
    """The release that ``version`` names: ``3``, ``3.x`` and ``2.19`` mean the tested one of that line."""
    short = version.removesuffix(".x")
    for tested in _TESTED.values():
        if f"{tested}.".startswith(f"{short}."):
            return tested
    if re.fullmatch(r"(3\.\d+|2\.19)(\.\d+)?", short):
        return short
    raise UsageError(f"cannot run OpenSearch {version!r}; ask for 3, 2.19 or a release such as 3.5.0")


def install(version: str = DEFAULT_VERSION, say: Callable[[str], None] = lambda line: None) -> Installation:
    """The installation of ``version``, downloaded on first use. Many processes may ask at once."""
    version = release(version)
    cache = cache_folder()
    installation = Installation(version, cache / f"opensearch-{version}")
    complete = installation.prefix / ".complete"
    if complete.exists():
        return installation
    try:
        cache.mkdir(parents=True, exist_ok=True)
        cache.chmod(0o755)  # The engine may run as another user, whatever the umask.
        with FileLock(cache / "install.lock"):
            if not complete.exists():
                say(f"Installing OpenSearch {version} and a JDK (about 340 MB, once) into {cache}")
                _download(installation, cache / "downloads")
                complete.touch()
    except OSError as error:
        raise EngineUnavailableError(
            f"cannot install OpenSearch {version} from conda-forge into {cache}: {error}"
        ) from error
    return installation


def _download(installation: Installation, downloads: Path) -> None:
    shutil.rmtree(installation.prefix, ignore_errors=True)
    specs = [f"opensearch={installation.version}", f"openjdk={_JDK[installation.version[0]]}"]
    program = [sys.executable, "-P", "-m", "cbir_plugin.local.download"]
    child = Child([*program, installation.prefix, downloads, *specs], stderr=subprocess.PIPE, umask=0o022)
    try:
        complaint = child.process.communicate()[1].decode(errors="replace")
    finally:
        child.stop(patience=0)
    if child.process.returncode:
        raise ChildProcessError(" ".join(complaint.split()))
    (installation.home / "plugins").mkdir(exist_ok=True)
    (installation.home / "plugins").chmod(0o755)
    shutil.rmtree(downloads)

"""Install OpenSearch and a JDK from conda-forge into the cache, once."""

import asyncio
import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from cbir_plugin.errors import EngineUnavailableError, UsageError
from cbir_plugin.local.account import cache_folder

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
    umask = os.umask(0o022)  # The engine may run as another user.
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(cache / "install.lock"):
            if not complete.exists():
                say(f"Installing OpenSearch {version} and a JDK (about 340 MB, once) into {cache}")
                shutil.rmtree(installation.prefix, ignore_errors=True)
                asyncio.run(_download(installation, cache / "downloads"))
                (installation.home / "plugins").mkdir(exist_ok=True)
                shutil.rmtree(cache / "downloads")
                complete.touch()
    except Exception as error:  # The errors of py-rattler have no base class of their own.
        cause = " ".join(str(error).split())
        raise EngineUnavailableError(
            f"cannot install OpenSearch {version} from conda-forge into {cache}: {cause}"
        ) from error
    finally:
        os.umask(umask)
    return installation


async def _download(installation: Installation, downloads: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        [f"opensearch={installation.version}", f"openjdk={_JDK[installation.version[0]]}"],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records,
        installation.prefix,
        cache_dir=downloads / "packages",
        execute_link_scripts=False,
        show_progress=False,
    )

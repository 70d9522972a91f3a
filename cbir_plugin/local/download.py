"""Install conda-forge packages: ``python -m cbir_plugin.local.download PREFIX DOWNLOADS SPEC...``.

It is a program of its own because py-rattler's threads cannot be interrupted, only killed.
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def _download(prefix: str, downloads: str, *specs: str) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=Path(downloads, "index")),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    packages = Path(downloads, "packages")
    await rattler.install(
        records, prefix, cache_dir=packages, execute_link_scripts=False, show_progress=False
    )


if __name__ == "__main__":
    status = 0
    try:
        asyncio.run(_download(*sys.argv[1:]))
    except Exception as error:  # The errors of py-rattler have no base class of their own.
        print(error, file=sys.stderr, flush=True)
        status = 1
    os._exit(status)  # Those threads can panic while the interpreter shuts down.

"""A temporary folder that a process shares with its children."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path


def shared_folder(prefix: str) -> Path:
    """A private folder that goes when this process ends, and not when a forked worker does."""
    owner, folder = os.getpid(), tempfile.mkdtemp(prefix=prefix)
    atexit.register(lambda: shutil.rmtree(folder, ignore_errors=True) if os.getpid() == owner else None)
    return Path(folder)

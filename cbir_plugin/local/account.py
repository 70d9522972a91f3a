"""Whom the engine runs as. OpenSearch refuses root, so root runs it as ``nobody``."""

import contextlib
import os
import pwd
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import platformdirs


def is_root() -> bool:
    return os.geteuid() == 0


def engine_account() -> dict[str, Any]:
    """The arguments that make `subprocess.Popen` start a program as the engine's user."""
    if not is_root():
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def engine_reaches(folder: Path) -> bool:
    """Whether the engine's user may enter ``folder`` or, if it is still to be made, its nearest ancestor."""
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    return subprocess.run(["/bin/sh", "-c", 'test -x "$0"', existing], **engine_account()).returncode == 0


def hand_over(*paths: Path) -> None:
    """Make the engine's user the owner of these paths, which the caller has just made."""
    if account := engine_account():
        for path in paths:
            os.chown(path, account["user"], account["group"], follow_symlinks=False)


def cache_folder() -> Path:
    """The user's cache or, for a root whose home is closed to the engine's user, the machine's."""
    own = platformdirs.user_cache_path("cbir-plugin")
    return own if not is_root() or engine_reaches(own) else platformdirs.site_cache_path("cbir-plugin")


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder that the engine's user may enter. It is removed even if this process is killed."""
    parent = None if engine_reaches(Path(tempfile.gettempdir())) else "/tmp"
    folder = Path(tempfile.mkdtemp(prefix="cbir-local-", dir=parent))
    folder.chmod(0o711 if is_root() else 0o700)
    # A pipe that closes with no line in it means that we died, and our children need a moment to follow.
    script = 'read _ || sleep 1; rm -rf -- "$0"'
    janitor = subprocess.Popen(["/bin/sh", "-c", script, folder], stdin=subprocess.PIPE, process_group=0)
    try:
        yield folder
    finally:
        janitor.communicate(b"\n")


def node_folder(data: Path) -> Path:
    """``data``/node, where the engine keeps its indices. The rest of ``data`` keeps its owner and its mode.

    If ``data`` is closed to the engine's user, as all of /root is, this is a link to a folder in the cache.
    """
    node = data / "node"
    if not node.exists():
        node.unlink(missing_ok=True)  # A link whose cache was emptied.
        if engine_reaches(data):
            node.mkdir()
        else:
            node.symlink_to(tempfile.mkdtemp(prefix="node-", dir=cache_folder()))
        hand_over(node.resolve())
    return node.resolve()

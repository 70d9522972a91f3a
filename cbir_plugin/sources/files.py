"""Reading pictures from the allowed folders."""

import errno
import os
import stat
from collections.abc import Callable, Sequence
from pathlib import Path

from cbir_plugin.errors import Cause, PictureError, TransientPictureError
from cbir_plugin.images.formats import identify
from cbir_plugin.images.limits import SNIFF_ABOVE, check_bytes
from cbir_plugin.settings import Settings
from cbir_plugin.sources.policy import Policy, refusal

_MISSING = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP)


def read_file(paths: Sequence[str], policy: Policy, take: Callable[[int], None], settings: Settings) -> bytes:
    """The first of a reference's possible paths that is allowed and exists. ``take`` counts its bytes."""
    shown = repr(paths[0].partition("?")[0][:300])
    for path in paths:
        real = policy.admit_path(path)
        if real is None:
            continue
        try:
            with os.fdopen(_open_regular(real, shown), "rb") as file:
                size = os.fstat(file.fileno()).st_size
                check_bytes(size, settings)
                if size > SNIFF_ABOVE:
                    identify(os.pread(file.fileno(), 1024, 0))
                take(size)
                return file.read(size)
        except PermissionError:
            raise PictureError(Cause.ACCESS_DENIED, f"this user may not read {shown}") from None
        except OSError as error:
            if error.errno not in _MISSING:
                raise TransientPictureError(Cause.UNREACHABLE, f"{shown}: {error.strerror}") from None
    if policy.admit_path(paths[0]) is None:
        raise refusal(shown)
    raise PictureError(Cause.NOT_FOUND, f"there is no file {shown}")


def check_folder(folder: Path, policy: Policy) -> None:
    """Raise ``PictureError`` unless pictures may be, and can be, read under the folder."""
    real = policy.admit_path(str(folder))
    if real is None:
        raise refusal(f"the base {folder}")
    if not os.access(f"{real}/.", os.X_OK):
        raise PictureError(Cause.UNREACHABLE, f"the base {folder} is not a folder that this user can open")


def _open_regular(real: str, shown: str) -> int:
    """Open a resolved path one step at a time, so that a link put there since the check is not followed."""
    *steps, name = real.split("/")
    as_folder = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
    folder = os.open("/", as_folder)
    try:
        for step in filter(None, steps):
            folder, parent = os.open(step, as_folder, dir_fd=folder), folder
            os.close(parent)
        if not stat.S_ISREG(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
            raise PictureError(Cause.NOT_A_PICTURE, f"{shown} is not a regular file")
        return os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    finally:
        os.close(folder)

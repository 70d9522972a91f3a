"""Which files of a folder tree are pictures, and what they are called."""

import os
import re
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from cbir_plugin.errors import NotFoundError
from cbir_plugin.images.formats import recognise

_PICTURE_NAME = re.compile(r"\.(jpe?g?|jfif|png|webp|gif|avif|hei[cf]|tiff?|bmp|jp2|j2k|p[bgpn]m|psd)$", re.I)
_HIDDEN = (".", "__MACOSX", "@eaDir", "$RECYCLE.BIN")
_LONGEST_ID = 512
_SIGNATURE_BYTES = 64


@dataclass
class Listing:
    """A tree's pictures as sorted relative paths, what was skipped and why, and how many other files."""

    pictures: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    other_files: int = 0


def list_pictures(folder: Path) -> Listing:
    """Every file under ``folder`` that is named like a picture or begins like one, hidden ones aside.

    Links are followed, but each folder is listed once, under its real name if it has one in the tree.
    """
    if not folder.is_dir():
        raise NotFoundError(f"{folder} is not a folder")
    listing = Listing()
    seen = set()
    waiting = deque([""])
    while waiting:
        prefix = waiting.popleft()
        if (real := os.path.realpath(folder / prefix)) in seen:
            continue
        seen.add(real)
        try:
            entries = sorted(os.scandir(real), key=lambda entry: entry.name)
        except OSError as error:
            listing.skipped[_printable(prefix or ".")] = str(error.strerror)
            continue
        for entry in entries:
            if entry.name.startswith(_HIDDEN):
                continue
            name = prefix + entry.name
            try:
                if not entry.is_dir():
                    _add_file(listing, name, entry)
                elif entry.is_symlink():
                    waiting.append(f"{name}/")
                else:
                    waiting.appendleft(f"{name}/")
            except OSError as error:
                listing.skipped[_printable(name)] = str(error.strerror)
    listing.pictures.sort()
    return listing


def require_pictures(folder: Path) -> Listing:
    """The same listing, or a NotFoundError if it has no picture."""
    listing = list_pictures(folder)
    if not listing.pictures:
        example = "".join(f"; {name!r}: {cause}" for name, cause in list(listing.skipped.items())[:1])
        raise NotFoundError(f"there is no picture to import under {folder}{example}")
    return listing


def title_of(name: str) -> str:
    """The words of a file's name: ``shoes/red_ankle-boot.jpg`` gives ``red ankle boot``."""
    return " ".join(re.sub("[_-]", " ", PurePosixPath(name).stem).split())


def _add_file(listing: Listing, name: str, entry: os.DirEntry[str]) -> None:
    if not (_PICTURE_NAME.search(name) or (entry.is_file() and _begins_like_a_picture(entry.path))):
        listing.other_files += 1
    elif name != _printable(name):
        listing.skipped[_printable(name)] = "its name is not UTF-8"
    elif not entry.is_file():
        listing.skipped[name] = "it is a broken link or a special file"
    elif len(name.encode()) > _LONGEST_ID:
        listing.skipped[name] = f"its path is longer than the {_LONGEST_ID} bytes that an id may have"
    else:
        listing.pictures.append(name)


def _begins_like_a_picture(file: str) -> bool:
    with Path(file).open("rb") as stream:
        return recognise(stream.read(_SIGNATURE_BYTES)) is not None


def _printable(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")

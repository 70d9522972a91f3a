"""Sets with planted copies, and how well a list of groups recovers them."""

import io
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageOps

from benchmarks.copies import EDITS, jpeg
from cbir_plugin.images.decoding import decode


def _trimmed(image: Image.Image) -> bytes:
    return jpeg(image.crop((image.width // 12, 0, image.width, image.height - image.height // 20)))


def _reposted(image: Image.Image) -> bytes:
    trimmed = Image.open(io.BytesIO(_trimmed(image)))
    return jpeg(ImageOps.mirror(trimmed).resize((image.width * 2 // 3, image.height * 2 // 3)), 60)


PLANTED: dict[str, Callable[[Image.Image], bytes]] = {
    "Half the size": lambda image: jpeg(image.resize((image.width // 2, image.height // 2))),
    **{name: EDITS[name] for name in ("A third of the size", "JPEG quality 30", "Mirrored", "10% cropped")},
    "Trimmed on two sides": _trimmed,
    "Trimmed, mirrored, resized and recompressed": _reposted,
}


@dataclass(frozen=True)
class Planted:
    """``origins[i]`` is the picture that picture i was made from, or i itself. ``edits`` is by copy."""

    names: list[str]
    files: list[bytes]
    origins: list[int]
    edits: dict[int, str]

    def found(self, groups: Iterable[Sequence[int]]) -> dict[str, list[bool]]:
        """For each edit, whether each of its copies is in its original's group."""
        group_of = {picture: number for number, group in enumerate(groups) for picture in group}
        outcomes = defaultdict(list)
        for copy, edit in self.edits.items():
            outcomes[edit].append(copy in group_of and group_of[copy] == group_of.get(self.origins[copy]))
        return outcomes

    def is_pure(self, group: Sequence[int]) -> bool:
        """Whether all of a group's pictures come from one original."""
        return len({self.origins[picture] for picture in group}) == 1


def plant(folder: Path, share: float = 0.2, least: int = 100) -> Planted:
    """A folder's pictures, less any that repeat another's pixels, and one to three copies of some of them."""
    distinct = {hash(decode(file.read_bytes()).tobytes()): file for file in sorted(folder.glob("*/*"))}
    names = [str(file.relative_to(folder)) for file in distinct.values()]
    files = [file.read_bytes() for file in distinct.values()]
    count, rng = len(files), random.Random(1)
    planted = Planted(names, files, list(range(count)), {})
    for origin in rng.sample(range(count), min(count, max(least, round(share * count)))):
        image = decode(files[origin])
        for edit in rng.sample(list(PLANTED), rng.randint(1, 3)):
            planted.edits[len(files)] = edit
            planted.origins.append(origin)
            names.append(f"{names[origin]} ({edit})")
            files.append(PLANTED[edit](image))
    return planted

"""Vectors of pictures and words, from the process that ``service.py`` runs."""

import math
import os
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from multiprocessing.connection import Client, Connection
from pathlib import Path
from typing import Any

from filelock import FileLock
from PIL import Image

from cbir_plugin.descriptors import neural
from cbir_plugin.descriptors.base import Floats
from cbir_plugin.errors import CbirError, EncoderError, TimeLimitError, UsageError
from cbir_plugin.images.decoding import decode
from cbir_plugin.images.geometry import Crop, shrink_factor
from cbir_plugin.neural.families import FAMILIES
from cbir_plugin.neural.files import canonical, examine, locate, require_extra
from cbir_plugin.neural.service import Job, Source
from cbir_plugin.scratch import shared_folder
from cbir_plugin.settings import Settings
from cbir_plugin.storage.encoder import Checkpoint

_AREA = 150_000  # Enough for a network that takes 384 pixels a side.
_MOST_ASPECT = 9
_START_SECONDS = 60
_PROGRAM = (
    "import sys; from cbir_plugin.neural.service import serve; serve(sys.argv[1], *map(int, sys.argv[2:]))"
)
_TRIAL_PICTURES = 16


class Encoder:
    """One checkpoint. Raises EncoderError if the extra is missing or this process may not load it.

    A ``deadline`` is a ``time.monotonic()`` value; TimeLimitError is raised when it passes. Thread-safe.
    """

    def __init__(self, checkpoint: Checkpoint, settings: Settings) -> None:
        require_extra()
        allowed = [canonical(name) for name in settings.allow_encoder]
        # An allowed folder serves whatever it is called, if it holds the same files.
        folders = [name for name in allowed if name != checkpoint.name and Path(name).is_absolute()]
        names = (checkpoint.name,) * (checkpoint.name in allowed) + tuple(folders)
        if not names:
            raise EncoderError(
                f"this process may not load the encoder {checkpoint.name}; see --allow-encoder"
            )
        self.checkpoint, self._settings = checkpoint, settings
        self._source = Source(names, checkpoint.revision, checkpoint.digest)

    def pixels(self, data: bytes, crop: Crop | None = None) -> Image.Image:
        """A file's picture at about the size that networks take. Raises PictureError."""
        image = decode(data, area=_AREA, crop=crop, settings=self._settings)
        image = image.reduce(shrink_factor(image.width * image.height, _AREA))
        longest = _MOST_ASPECT * min(image.size)
        return image.resize((min(image.width, longest), min(image.height, longest)))

    def section(self, image: Image.Image, deadline: float | None = None, *, is_search: bool = False) -> bytes:
        vector = _ask(Job(self._source, image, deadline or math.inf, is_search), self._settings)
        return neural.pack(vector, self.checkpoint.key, FAMILIES[self.checkpoint.family].typical)

    def words(self, text: str, deadline: float | None = None) -> Floats:
        if not FAMILIES[self.checkpoint.family].word_cosines:
            raise UsageError(f"the encoder {self.checkpoint.name} has no text side, so it takes no words")
        return _ask(Job(self._source, text, deadline or math.inf, True), self._settings)

    def load(self) -> None:
        """Load the network now. If it must be downloaded, the progress shows on stderr."""
        with suppress(EncoderError):  # Another allowed place may have it.
            locate(self._source.names[0], self._source.revision)
        self.section(Image.new("RGB", (1, 1)))

    def seconds_a_picture(self) -> float:
        self.load()
        images, start = [Image.radial_gradient("L").convert("RGB")] * _TRIAL_PICTURES, time.monotonic()
        with ThreadPoolExecutor(len(images)) as threads:
            list(threads.map(self.section, images))
        return (time.monotonic() - start) / len(images)


def identify(name: str, settings: Settings) -> Checkpoint:
    """Find or download a checkpoint, and prove that it runs. Raises EncoderError."""
    require_extra()
    folder = locate(name := canonical(name))
    revision = None if Path(name).is_absolute() else folder.name
    family, digest = examine(folder, name)
    vector = _ask(Job(Source((name,), revision, digest), Image.new("RGB", (1, 1)), math.inf, False), settings)
    return Checkpoint(name, revision, digest, family, len(vector))


@cache
def service_home() -> tuple[Path, int]:
    """The folder of the service's socket, and the process that owns it. A proxy asks before it forks."""
    return shared_folder("cbir-encoder-"), os.getpid()


def _ask(job: Job, settings: Settings) -> Floats:
    try:
        with _connect(settings) as connection:
            connection.send(job)
            seconds = None if job.deadline == math.inf else max(0, job.deadline - time.monotonic())
            outcome = connection.recv() if connection.poll(seconds) else None
    except (OSError, EOFError) as error:
        raise EncoderError(
            f"the encoder's process has ended, perhaps for lack of memory ({error!r})"
        ) from None
    if outcome is None:
        raise TimeLimitError("the encoder is busy or still loading; try again")
    if isinstance(outcome, CbirError):
        raise outcome
    return outcome


_starting = threading.Lock()


def _connect(settings: Settings) -> Connection[Job, Any]:
    """A connection to the service, which is started if it does not run."""
    with _starting:
        folder, owner = service_home()
    address = folder / "socket"
    with suppress(OSError):
        return Client(str(address))
    with _starting, FileLock(folder / "lock"):
        with suppress(OSError):
            return Client(str(address))
        address.unlink(missing_ok=True)
        watcher = _start([str(address), str(owner), str(settings.cores)])
        end = time.monotonic() + _START_SECONDS
        while watcher.is_alive() and time.monotonic() < end:
            with suppress(OSError):
                return Client(str(address))
            time.sleep(0.02)
    raise EncoderError("the encoder's process did not start")


def _start(arguments: Sequence[str]) -> threading.Thread:
    """Start the service, with no part in our input or output. The thread ends when it does."""
    silence = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_RDWR, 0) for stream in range(3)]
    pid = os.posix_spawn(
        sys.executable,
        [sys.executable, "-P", "-c", _PROGRAM, *arguments],
        os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        file_actions=[*silence, (os.POSIX_SPAWN_CLOSEFROM, 3)]
        if hasattr(os, "POSIX_SPAWN_CLOSEFROM")
        else silence,
    )

    def reap() -> None:
        with suppress(ChildProcessError):
            os.waitpid(pid, 0)

    watcher = threading.Thread(target=reap, daemon=True)
    watcher.start()
    return watcher

"""How a long job tells its caller how far it has come."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple


class Progress(NamedTuple):
    """``done`` of about ``total`` documents have been through this step."""

    step: str
    done: int
    total: int


type OnProgress = Callable[[Progress], None]


def tracked[Item](
    items: Iterable[Item], step: str, total: int, progress: OnProgress | None
) -> Iterator[Item]:
    """The items, each reported to ``progress`` as it arrives."""
    for done, item in enumerate(items, start=1):
        if progress:
            progress(Progress(step, done, total))
        yield item

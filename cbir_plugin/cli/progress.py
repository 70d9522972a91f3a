"""Progress on stderr: a bar on a terminal, and a line now and then in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LOG_SECONDS = 10


@contextmanager
def progress_display() -> Iterator[Callable[[tuple[str, int, int]], None]]:
    """Give a function that shows a step's name, the documents done and their total."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True, markup=False, highlight=False)
    columns = (
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    bars = progress.Progress(*columns, console=console, transient=True)
    task = bars.add_task("starting", total=None)
    logged, last_done = -float(_LOG_SECONDS), 0

    def show(state: tuple[str, int, int]) -> None:
        nonlocal logged, last_done
        step, done, total = state
        if done < last_done:
            bars.reset(task)
        bars.update(task, description=step, completed=done, total=total)
        finished = done == total != last_done
        if not console.is_terminal and (finished or time.monotonic() > logged + _LOG_SECONDS):
            console.print(f"{step}: {done:,} of {total:,}")
            logged = time.monotonic()
        last_done = done

    if console.is_terminal:
        with bars:
            yield show
    else:
        yield show

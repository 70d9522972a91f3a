"""Timing on one core, in a way that other work on the machine disturbs little."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from threadpoolctl import threadpool_limits


def side_by_side(
    jobs: Sequence[Callable[[Any], object]], inputs: Sequence[Any], rounds: int = 5
) -> list[float]:
    """Each job's processor seconds for one input, in its best round. The jobs take turns, after a warm-up."""
    best = [float("inf")] * len(jobs)
    for job in jobs:
        job(inputs[0])
    with threadpool_limits(1):
        for _ in range(rounds):
            for at, job in enumerate(jobs):
                start = time.process_time()
                for one in inputs:
                    job(one)
                best[at] = min(best[at], (time.process_time() - start) / len(inputs))
    return best

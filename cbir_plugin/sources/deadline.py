"""The time allowed for one fetch."""

import time
from dataclasses import dataclass


@dataclass
class Deadline:
    """When a fetch must end: at its own time limit or its caller's, whichever is first."""

    own: float
    callers: float

    def left(self) -> float:
        """The seconds that remain. Raises ``TimeoutError`` when none do."""
        seconds = min(self.own, self.callers) - time.monotonic()
        if seconds <= 0:
            raise TimeoutError
        return seconds

"""How far a pass has come through one shard."""

from array import array
from bisect import bisect_right


class Cursor:
    """Every document with a sequence number up to ``position`` has been dealt with.

    It remembers the sequence numbers of our own writes, in runs, so that they need not be read back.
    """

    def __init__(self, position: int) -> None:
        self.position = position
        self._first_left: int | None = None
        self._starts = array("q")
        self._ends = array("q")

    @property
    def checkpoint(self) -> int:
        """The position, held back before any document that was left undone."""
        return self.position if self._first_left is None else min(self.position, self._first_left - 1)

    def leave(self, seq_no: int) -> None:
        """Note a document that could not be written."""
        self._first_left = seq_no if self._first_left is None else min(seq_no, self._first_left)

    def wrote(self, seq_no: int) -> None:
        if self._ends and seq_no == self._ends[-1] + 1:
            self._ends[-1] = seq_no
        elif not self._ends or seq_no > self._ends[-1]:
            self._starts.append(seq_no)
            self._ends.append(seq_no)

    def past_ours(self, position: int) -> int:
        """The position after any of our own writes that follow this one directly."""
        run = bisect_right(self._starts, position + 1) - 1
        return max(position, self._ends[run]) if run >= 0 else position

    def is_ours(self, seq_no: int) -> bool:
        return self.past_ours(seq_no - 1) >= seq_no

    def advance(self, position: int) -> None:
        self.position = max(self.position, position)
        behind = bisect_right(self._ends, self.position)
        del self._starts[:behind], self._ends[:behind]

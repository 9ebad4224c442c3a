"""The entries that wait for the disk. Adding one never blocks."""

from collections import deque
from collections.abc import Callable
from functools import partial

from freespeed.service.logs import log
from freespeed_client.v1 import recording_pb2 as pb

Note = tuple[float, Callable[[], pb.Entry], int]
"""The time of an entry, how to make it, and how many numbers it holds."""

CAPACITY = 50_000
"""In entries. A chunk counts once more for every `_NUMBERS` of its numbers."""
_NUMBERS = 64


class Backlog:
    """One thread at a time puts, and one takes. Each has its own counter, so there is no lock."""

    def __init__(self) -> None:
        self._notes: deque[Note] = deque()
        self._put = self._taken = self._dropped = 0
        self._dropped_at = 0.0
        self._complained = False

    @property
    def crowded(self) -> bool:
        """Whether a quarter of the capacity is in use."""
        return self._put - self._taken > CAPACITY // 4

    def put(self, note: Note) -> None:
        """Add `note`. Once full, drop all until there is ample room: one long gap, not many."""
        if self._put - self._taken >= CAPACITY or (self._dropped and self.crowded):
            self._dropped, self._dropped_at = self._dropped + 1, note[0]
            self.complain("the disk does not keep up")
            return
        if self._dropped:
            self.mark_gap()
        self._put += 1 + note[2] // _NUMBERS
        self._notes.append(note)

    def mark_gap(self) -> None:
        """Note how many entries were dropped, if any were."""
        if self._dropped:
            self._put += 1
            self._notes.append((self._dropped_at, partial(pb.Entry, gap=self._dropped), 0))
            self._dropped = 0

    def take(self) -> Note | None:
        """The oldest note."""
        if not self._notes:
            return None
        note = self._notes.popleft()
        self._taken += 1 + note[2] // _NUMBERS
        return note

    def complain(self, cause: str) -> None:
        """Log that the recording is held up, once until it has caught up."""
        if not self._complained:
            self._complained = True
            log.warning("the flight recording is held up; motion goes on", cause=cause)

    def caught_up(self) -> None:
        """All that was taken is on the disk, and nothing waits."""
        if self._complained and not self._dropped:
            self._complained = False
            log.info("the flight recording goes on")

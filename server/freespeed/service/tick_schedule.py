"""The sidecar's clock, as the work that must not delay it sees it."""

import math
import time

BRIEF = 0.0003
"""Seconds that are ample for a small piece of work, such as a few entries of a recording."""
LONG = 0.001
"""The same, for a large one, such as planning a chunk."""
_SENDING = 0.0003


class TickSchedule:
    """Only one thread runs Python at a time, so a tick that falls into other work leaves late."""

    def __init__(self) -> None:
        self._tick = (-math.inf, -math.inf)

    def expect(self, made: float, sent: float) -> None:
        """When the next command will be made and sent, on `time.monotonic`."""
        self._tick = (made, sent + _SENDING)

    def give_way(self, seconds: float) -> None:
        """Before work that takes that long, wait out a tick that it would meet. Hold no lock."""
        (begins, ends), now = self._tick, time.monotonic()
        if begins - seconds < now < ends:
            time.sleep(ends - now)

    def take_turns(self) -> None:
        """Between two large pieces of work, let a tick on any clock go first."""
        time.sleep(0)
        self.give_way(LONG)

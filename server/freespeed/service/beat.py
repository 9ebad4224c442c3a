"""The sidecar's clock, as the work that must not delay it sees it."""

import math
import time

BRIEF = 0.0003
"""Seconds that are ample for a small piece of work, such as an entry of a recording."""
LONG = 0.001
"""The same, for a large one, such as planning a chunk."""
_SENDING = 0.0003


class Beat:
    """Only one thread runs Python at a time, so a tick that falls into other work leaves late."""

    def __init__(self) -> None:
        self.due = -math.inf
        """When the next tick of a driver on the sidecar's clock is due, on `time.monotonic`."""

    def give_way(self, seconds: float) -> None:
        """Before work that takes that long, wait out a tick that it would meet. Hold no lock."""
        left = self.due - time.monotonic()
        if -_SENDING < left < seconds:
            time.sleep(left + _SENDING)

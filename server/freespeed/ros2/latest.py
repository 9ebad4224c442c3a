"""Hands a topic's values to the sidecar, without holding up the topic."""

import queue
import threading
import time
from collections.abc import Callable

from freespeed_client import ClientError
from freespeed_client.errors import is_lasting

_RETRY_SECONDS = 0.05
_SPACING_SECONDS = 0.02
"""Half of the sidecar's quota on speed-ups."""


class Latest:
    """Calls `deliver` on a thread of its own. A newer value replaces one that is still waiting.

    While the sidecar is away it keeps trying, so that a restart loses no slow-down.
    """

    def __init__(
        self, deliver: Callable[[float], object], complain: Callable[[str], object]
    ) -> None:
        self._deliver, self._complain = deliver, complain
        self._values: queue.SimpleQueue[float | None] = queue.SimpleQueue()
        self._closed = False
        threading.Thread(target=self._run, daemon=True).start()

    def put(self, value: float) -> None:
        """Returns at once."""
        self._values.put(value)

    def close(self) -> None:
        """Drop what is waiting."""
        self._closed = True
        self._values.put(None)

    def _run(self) -> None:
        said, value = "", None
        while True:
            while not self._closed and (value is None or not self._values.empty()):
                value = self._values.get()
            if self._closed or value is None:
                return
            try:
                self._deliver(value)
                said, value = "", None
            except ClientError as error:
                if str(error) != said and not self._closed:
                    self._complain(said := str(error))
                if is_lasting(error):
                    value = None
                else:
                    time.sleep(_RETRY_SECONDS)
            time.sleep(_SPACING_SECONDS)

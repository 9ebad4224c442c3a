"""Hands a topic's values to the sidecar, without holding up the topic."""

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
        self._changed = threading.Condition()
        self._value: float | None = None
        self._closed = False
        threading.Thread(target=self._run, daemon=True).start()

    def put(self, value: float) -> None:
        """Returns at once."""
        with self._changed:
            self._value = value
            self._changed.notify()

    def close(self) -> None:
        """Drop what is waiting."""
        with self._changed:
            self._closed = True
            self._changed.notify()

    def _run(self) -> None:
        said = ""
        while (value := self._take()) is not None:
            try:
                self._deliver(value)
                said = ""
            except ClientError as error:
                if str(error) != said and not self._closed:
                    self._complain(said := str(error))
                if not is_lasting(error):
                    time.sleep(_RETRY_SECONDS)
                    with self._changed:
                        self._value = value if self._value is None else self._value
            time.sleep(_SPACING_SECONDS)

    def _take(self) -> float | None:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._value is not None)
            value, self._value = self._value, None
            return None if self._closed else value

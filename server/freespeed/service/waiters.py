"""Threads that wait for the engine to reach some state."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager


class Waiters:
    """Unlike a condition variable, it wakes a thread only once its wait is over.

    Whoever changes the engine tests the conditions, so a tick costs no switch of threads.
    """

    def __init__(self, lock: AbstractContextManager[object], closed: threading.Event) -> None:
        self._lock, self._closed = lock, closed
        self._waiting: dict[threading.Event, Callable[[], object]] = {}

    def wait_until(
        self,
        ready: Callable[[], object],
        woken: threading.Event | None = None,
        timeout: float | None = None,
    ) -> None:
        """Block until `ready`, which runs under the lock, or until another thread sets `woken`."""
        woken = woken or threading.Event()
        with self._lock:
            if self._closed.is_set() or ready():
                return
            self._waiting[woken] = ready
        woken.wait(timeout)
        with self._lock:
            self._waiting.pop(woken, None)

    def settle(self) -> None:
        """Wake those whose wait is over. Call it under the lock, after changing the engine."""
        if self._waiting:
            for woken, ready in list(self._waiting.items()):
                if self._closed.is_set() or ready():
                    del self._waiting[woken]
                    woken.set()

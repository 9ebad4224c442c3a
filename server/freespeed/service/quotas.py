"""Which calls the sidecar takes, how many and how fast. `docs/protocol.md` has the same figures."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from freespeed.motion.refusal import RefusalError

_Result = TypeVar("_Result")

CALLS_PER_SECOND = 1000
"""For each kind of call."""
SPEED_UPS_PER_SECOND = 100
WAITING_SUBMITS = 8
WAITING_RATE_CHANGES = 16
HELLO_SECONDS = 2.0
REFUSAL_SECONDS = 0.01
"""A caller that is turned away waits this long for it, so that its retries cannot spin."""


class Quota(NamedTuple):
    """For one kind of call: how many run at once, how many may be open, and who may make them."""

    threads: int
    calls: int | None
    """None is never full."""
    roles: set[str]


_RESETTERS = {"policy", "driver", "operator"}
_VIEWERS = {*_RESETTERS, "viewer"}
ANYONE = {*_VIEWERS, "limit"}
QUOTAS = {
    "StreamCommands": Quota(8, 8, {"driver"}),
    "StreamChunks": Quota(8, 8, {"policy"}),
    "SubmitChunk": Quota(WAITING_SUBMITS + 2, 64, {"policy"}),
    "SetRate": Quota(WAITING_RATE_CHANGES + 2, None, {"operator"}),
    "SetLimit": Quota(WAITING_RATE_CHANGES + 2, None, {"limit"}),
    "Reset": Quota(4, 64, _RESETTERS),
    "SetOutcome": Quota(1, 64, _RESETTERS),
    "StartTrial": Quota(1, 64, {"operator"}),
    "GetEpisodes": Quota(1, 64, _VIEWERS),
    "GetStatus": Quota(2, 64, _VIEWERS),
    "WatchStatus": Quota(32, 32, _VIEWERS),
    "GetTrack": Quota(1, 4, _VIEWERS),
    "Check": Quota(2, 64, ANYONE),
    "Watch": Quota(16, 16, ANYONE),
    "ServerReflectionInfo": Quota(8, 8, ANYONE),
}


class Allowance:
    """A steady number of events a second, of which two seconds' worth may be saved up.

    It is not safe for several threads at once.
    """

    def __init__(self, per_second: float) -> None:
        self._interval, self._due = 1 / per_second, -math.inf

    def take(self) -> bool:
        """Whether there is room for one more now."""
        now = time.monotonic()
        if self._due > now:
            return False
        self._due = max(self._due, now - 2.0) + self._interval
        return True


class Changes:
    """The quota of one kind of call that changes the speed, of which only a speed-up is refused."""

    def __init__(self) -> None:
        self.speed_ups = Allowance(SPEED_UPS_PER_SECOND)
        self._seats = threading.Semaphore(WAITING_RATE_CHANGES)

    @contextmanager
    def seat(self) -> Iterator[bool]:
        """Whether this call may wait. Some threads always stay free for the next stop."""
        seated = self._seats.acquire(blocking=False)
        try:
            yield seated
        finally:
            if seated:
                self._seats.release()

    @contextmanager
    def slow_to_refuse(self) -> Iterator[None]:
        """A refusal from in here comes a little late, so that retries cannot spin."""
        try:
            yield
        except RefusalError:
            with self.seat() as seated:
                time.sleep(REFUSAL_SECONDS if seated else 0)
            raise


class Lane(ThreadPoolExecutor):
    """The threads of one kind of call, so that no kind can crowd out another."""

    def __init__(self, name: str, quota: Quota) -> None:
        super().__init__(quota.threads, name)
        self._name, self._quota = name, quota
        self._open: set[Future[Any]] = set()
        self._allowance = Allowance(CALLS_PER_SECOND)

    @property
    def backlogged(self) -> bool:
        """Whether calls are waiting for a thread."""
        return len(self._open) > self._quota.threads

    def why_full(self, timed: bool) -> str:
        """Why another call cannot come in, or "". Unless `timed`, calls may come at any pace."""
        if self._quota.calls is None:
            return ""
        if len(self._open) >= self._quota.calls:
            return f"too many {self._name} calls are open; the limit is {self._quota.calls}"
        if timed and not self._allowance.take():
            return f"too many {self._name} calls; the limit is {CALLS_PER_SECOND} a second"
        return ""

    def submit(self, fn: Callable[..., _Result], /, *args: Any, **kwargs: Any) -> Future[_Result]:
        future = super().submit(fn, *args, **kwargs)
        self._open.add(future)
        future.add_done_callback(self._open.discard)
        return future

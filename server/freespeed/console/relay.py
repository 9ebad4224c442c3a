"""Carries the sidecar's status to the pages, and their changes to the sidecar.

A pause always wins. Each view bears a `stamp`, the time at which its status was asked for, and any
other change must quote the stamp of the view that the operator acted on. It is refused if that view
is old or a pause has come since, so a request that was held up on its way starts nothing.
"""

import threading
import time
from typing import Any

from freespeed.errors import FreeSpeedError
from freespeed_client import (
    AccessDeniedError,
    ClientError,
    DeadlineError,
    OperatorClient,
    RefusedError,
    Status,
    UnavailableError,
)

CALL_SECONDS = 1.5
STAMP_SECONDS = 2.5
_POLL_SECONDS = 0.1


class OvertakenError(FreeSpeedError):
    """A change that was not made, because the operator may no longer want it."""


class Relay:
    """One connection to the sidecar, however many pages are open."""

    def __init__(self, operator: OperatorClient) -> None:
        self._operator = operator
        self._changing = threading.Lock()
        self._paused_at = time.monotonic()
        self._seen: tuple[float, Status | ClientError] = 0.0, ClientError("no answer yet")
        self._was_paused = self._pause_owed = self._in_doubt = False

    def view(self) -> dict[str, Any]:
        """What a page shows: the `status`, or the `error` that there is instead."""
        stamp, seen = self._seen
        view = {"sidecar": self._operator.address, "pause_owed": self._pause_owed}
        if isinstance(seen, ClientError):
            return {**view, "error": str(seen), "denied": isinstance(seen, AccessDeniedError)}
        status = seen.as_dict()
        del status["next_target"]
        return {**view, "stamp": stamp, "age": time.monotonic() - stamp, "status": status}

    def follow(self, stop: threading.Event) -> None:
        """Keep the view fresh until `stop`, and deliver a pause that did not get through."""
        while not stop.is_set():
            try:
                if self._pause_owed:
                    self.pause()
                self._look()
            except ClientError as error:
                self._seen = 0.0, error
            stop.wait(_POLL_SECONDS)

    def pause(self) -> None:
        """Pause now, or else as soon as the sidecar answers again."""
        self._paused_at = time.monotonic()
        with self._changing:
            self._pause()

    def set_rate(self, rate: float, stamp: float, *, resume: bool) -> None:
        """Change the rate of a robot that is not paused or, with `resume`, of one that is."""
        with self._changing:
            paused = not self._look().commanded_rate
            if self._pause_owed or stamp < self._paused_at or (paused and not resume):
                raise OvertakenError("the robot was paused first")
            if not 0 <= time.monotonic() - stamp <= STAMP_SECONDS:
                raise OvertakenError("the request took too long to arrive")
            try:
                self._operator.set_rate(rate, unless_paused=not resume)
            except (UnavailableError, DeadlineError):
                self._in_doubt = True
                raise
            except RefusedError as refusal:
                if refusal.reason == "paused":  # Someone paused between our look and our change.
                    raise OvertakenError(refusal.message) from None
                raise

    def _pause(self) -> None:
        try:
            self._operator.pause()
        except ClientError as error:
            self._pause_owed = isinstance(error, UnavailableError | DeadlineError | RefusedError)
            raise
        # A change that was never answered may still overtake this pause, so one more follows.
        self._pause_owed, self._in_doubt = self._in_doubt, False

    def _look(self) -> Status:
        stamp = time.monotonic()
        status = self._operator.status()
        paused = not status.commanded_rate
        if paused and not self._was_paused:
            self._paused_at = max(self._paused_at, stamp)
        self._was_paused, self._seen = paused, (stamp, status)
        return status

"""Carries the sidecar's status to the pages, and their changes to the sidecar.

A pause always wins. Each view bears a `stamp`, the time at which its status was asked for, and any
other change must quote the stamp of the view that the operator acted on. It is refused if that view
is old or a pause has come since, so a request that was held up on its way starts nothing.
"""

import contextlib
import threading
import time
from collections.abc import Iterator
from typing import Any

from freespeed import words
from freespeed.console import facts
from freespeed.console.banner import Banner
from freespeed.errors import FreeSpeedError
from freespeed_client import (
    AccessDeniedError,
    ClientError,
    DeadlineError,
    OperatorClient,
    RateAnswer,
    RefusedError,
    Status,
    UnavailableError,
)

CALL_SECONDS = 1.5
STAMP_SECONDS = 2.5
_POLL_SECONDS = 0.1
_EPISODES_SECONDS = 0.5


class OvertakenError(FreeSpeedError):
    """A change that was not made, because the operator may no longer want it."""


class Relay:
    """One connection to the sidecar, however many pages are open."""

    def __init__(self, operator: OperatorClient) -> None:
        self._operator = operator
        self._changing, self._looking = threading.Lock(), threading.Lock()
        self._paused_at = time.monotonic()
        self._seen: tuple[float, Status | ClientError] = 0.0, ClientError("no answer yet")
        self._banner, self._said = Banner(), dict[str, Any]()
        self._problem = ("", 0.0)
        """The last one and when it happened, so that a brief one can still be read."""
        self._episodes: tuple[float, dict[str, Any] | None] = 0.0, None
        self._was_paused = self._pause_owed = self._in_doubt = self._read_only = False

    def view(self) -> dict[str, Any]:
        """What a page shows: the `status`, or the `error` that there is instead."""
        with self._looking:
            (stamp, seen), said = self._seen, self._said
        view: dict[str, Any] = {
            "sidecar": self._operator.address,
            "pause_owed": self._pause_owed,
            "read_only": self._read_only,
        }
        if isinstance(seen, ClientError):
            return {**view, "error": str(seen), "denied": isinstance(seen, AccessDeniedError)}
        status = seen.as_dict()
        del status["next_target"]
        view |= {"stamp": stamp, "age": time.monotonic() - stamp, "episodes": self._episodes[1]}
        return {**view, **said, "status": status}

    def follow(self, stop: threading.Event) -> None:
        """Keep the view fresh until `stop`, and deliver a pause that did not get through."""
        while not stop.is_set():
            try:
                if self._pause_owed:
                    self.pause()
                self._look()
                if time.monotonic() - self._episodes[0] >= _EPISODES_SECONDS:
                    self._read_episodes()
            except ClientError as error:
                with self._looking:
                    self._seen, self._banner = (0.0, error), Banner()
            stop.wait(_POLL_SECONDS)

    def pause(self) -> None:
        """Pause now, or else as soon as the sidecar answers again."""
        self._paused_at = time.monotonic()
        if self._changing.locked():  # That change may take long, and may land after this pause.
            with contextlib.suppress(ClientError):
                self._operator.pause()
        with self._changing:
            self._pause()

    def set_rate(self, rate: float, stamp: float) -> RateAnswer:
        """Change the rate or, during a pause, the rate to resume at."""
        with self._change(stamp) as status:
            return self._operator.set_rate(rate, unless_paused=bool(status.commanded_rate))

    def resume(self, rate: float, stamp: float) -> RateAnswer:
        """End a pause, unless that would be faster than the `rate` that the operator was shown."""
        with self._change(stamp) as status:
            if status.resume_rate > rate:
                raise OvertakenError(f"the rate to resume at is now {status.resume_rate:g}×")
            return self._operator.resume()

    def end_episode(self, outcome: str, episode: int) -> str:
        """Reset with an outcome, if that `episode` still runs. Says what was logged."""
        with self._changing:
            if self._look().episode != episode:
                raise OvertakenError("that episode had ended already")
            logged = self._operator.reset(outcome).logged
        self._read_episodes()
        return (
            f"Logged {words.episode(logged)}."
            if logged
            else "Nothing has moved, so nothing was logged."
        )

    def correct(self, outcome: str, number: int) -> None:
        """Change the outcome of the logged episode with that number."""
        self._operator.set_outcome(outcome, number)
        self._read_episodes()

    def start_trial(self) -> None:
        """Start one. That changes no rate."""
        self._operator.start_trial()
        self._read_episodes()

    def _read_episodes(self) -> None:
        stamp, known = time.monotonic(), None
        with contextlib.suppress(ClientError):  # The dial works without them.
            known = facts.episodes(self._operator.episodes(latest=1))
        with self._looking:
            if stamp > self._episodes[0]:
                self._episodes = stamp, known

    @contextlib.contextmanager
    def _change(self, stamp: float) -> Iterator[Status]:
        """Around a change that was made on the view of that stamp. The next view shows it."""
        with self._changing:
            status = self._look()
            if self._pause_owed or stamp < self._paused_at:
                raise OvertakenError("the robot was paused first")
            if not 0 <= time.monotonic() - stamp <= STAMP_SECONDS:
                raise OvertakenError("the request took too long to arrive")
            try:
                yield status
            except (UnavailableError, DeadlineError):
                self._in_doubt = True
                raise
            except RefusedError as refusal:
                if refusal.reason == "paused":  # Someone paused between our look and our change.
                    raise OvertakenError(refusal.message) from None
                raise
        with contextlib.suppress(ClientError):
            self._look()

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
        with self._looking:
            if stamp > self._seen[0]:  # Another thread may have asked later, and heard sooner.
                if paused and not self._was_paused:
                    self._paused_at = max(self._paused_at, stamp)
                self._was_paused, self._read_only = paused, status.read_only
                self._seen, self._said = (stamp, status), self._describe(stamp, status)
        return status

    def _describe(self, now: float, status: Status) -> dict[str, Any]:
        if status.problem:
            self._problem = status.problem, now - status.problem_age
        last = words.problem(self._problem[0], now - self._problem[1])
        return {"banner": self._banner.describe(now, status), "facts": facts.facts(status, last)}

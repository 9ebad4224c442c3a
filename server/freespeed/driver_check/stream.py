"""One stream of the driver that is being checked."""

import queue
import threading
import time
from collections.abc import Callable

from freespeed.engine.driver import Driver
from freespeed_client.v1 import speed_control_pb2 as pb


class BrokenError(Exception):
    """The driver broke the rule that is being tried. The message says how."""


class StreamEndedError(Exception):
    """The stream is over, which a valid command that a busy machine delayed can cause too."""


class Stream:
    """Keeps account of the commands that went out, and of what the driver said to them."""

    def __init__(self, hello: pb.Hello, terms: Driver, sequence: int, timeout: float) -> None:
        self.hello, self.terms = hello, terms
        self.outbox: queue.SimpleQueue[pb.Command | None] = queue.SimpleQueue()
        self.sequence = self.ack = self._first = sequence
        self.last: pb.Command | None = None
        self.ack_ahead = ""
        """Set if it acknowledged a command that had not been sent."""
        self.ended = self.cut = False
        self._timeout = timeout + 1 / terms.hz
        self._changed = threading.Condition()
        self._messages, self._due = 0, 0.0

    def hear(self, ack: int) -> None:
        """A message has come."""
        with self._changed:
            self._messages += 1
            if self.terms.paced and ack > self.sequence:
                self.ack_ahead = f"it acknowledged {ack} when the last command was {self.sequence}"
            answered = ack if self.terms.paced else self._first + self._messages - 1
            self.ack = max(self.ack, min(answered, self.sequence))
            self._changed.notify_all()

    def end(self, cut: bool = False) -> None:
        """End it as a shutdown does, or if `cut` as a lost link does."""
        with self._changed:
            self.ended, self.cut = True, self.cut or cut
            self.outbox.put(None)
            self._changed.notify_all()

    def ends_within(self, seconds: float) -> bool:
        """Wait that long for its end."""
        with self._changed:
            return self._changed.wait_for(lambda: self.ended, seconds)

    def await_acknowledgements(self) -> None:
        """Wait until no command is in flight."""
        self._await(lambda: self.ack == self.sequence)

    def await_tick(self) -> None:
        """Wait until a sidecar would send the next command."""
        window = self.terms.window if self.terms.paced else 1
        self._await(lambda: self.sequence - self.ack < window)
        if self.terms.paced:
            self._due = max(self._due + 1 / self.terms.hz, now := time.monotonic())
            time.sleep(self._due - now)

    def send(self, command: pb.Command) -> None:
        """Give `command` its number and its validity, and send it now."""
        with self._changed:
            self.sequence += 1
            command.sequence, command.valid_for = self.sequence, self.terms.expiry
            self.last = command
            self.outbox.put(command)

    def describe(self) -> str:
        """Where it stands, for a person."""
        if self.last is None:
            return "before its first command"
        kind = "a hold" if self.last.hold else "motion"
        kind += "" if self.last.action else " with no action"
        left = self.sequence - self.ack
        return f"after {kind}" + (f", with {left} unacknowledged" if left else "")

    def _await(self, ready: Callable[[], bool]) -> None:
        with self._changed:
            if not self._changed.wait_for(
                lambda: self.ended or (self._messages and ready()), self._timeout
            ):
                raise BrokenError(f"it stalled {self.describe()}")
            if self.ended:
                raise StreamEndedError

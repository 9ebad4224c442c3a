"""The hub's side of a policy that answers requests."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from freespeed.engine.state import Request
from freespeed.motion.refusal import RefusalError
from freespeed_client.v1 import speed_control_pb2 as pb

Seen = pb.Observation | Mapping[str, Any]
"""An observation, in the form that its driver gave it."""


class Frames(NamedTuple):
    """The last observations of an episode, and the source steps at which they were made."""

    times: Sequence[float]
    observations: Sequence[Seen]


Asked = tuple[Request, Seen | Frames | None]


class PolicyLine:
    """One policy's mailbox. It keeps only the newest request and the newest refusal."""

    def __init__(self, lock: AbstractContextManager[object], on_close: Callable[[], None]) -> None:
        """`on_close` is called once, under `lock`."""
        self._lock, self._on_close = lock, on_close
        self._changed = threading.Condition()
        self._mail: dict[bool, Asked | RefusalError] = {}
        self.open = True

    def post(self, mail: Asked | RefusalError) -> None:
        """Leave something for the policy."""
        with self._changed:
            self._mail[isinstance(mail, RefusalError)] = mail
            self._changed.notify()

    def next(self) -> Asked | RefusalError | None:
        """Wait for mail; None once the line has closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._mail or not self.open)
            return self._mail.pop(next(iter(self._mail))) if self.open else None

    def poll(self) -> Asked | None:
        """The request that is waiting, if any."""
        asked = self._mail.pop(False, None)
        assert not isinstance(asked, RefusalError)
        return asked

    def close(self) -> None:
        """Give up the line."""
        with self._lock, self._changed:
            if self.open:
                self.open = False
                self._on_close()
                self._changed.notify_all()

"""One driver stream, with reads that have a deadline."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import grpc

from freespeed_client.braking import Brake
from freespeed_client.v1 import speed_control_pb2 as pb

_IDLE_POLL_SECONDS = 0.05


class LinkEndedError(Exception):
    """The stream is over. `cause` is gRPC's error, if it ended with one."""

    def __init__(self, expired: bool, cause: Exception | None = None) -> None:
        self.expired, self.cause = expired, cause


class Terms:
    """What every tick needs of the proto's `Session`, as plain values: they are quicker to read."""

    def __init__(self, session: pb.Session) -> None:
        self.instance, self.profile, self.width = session.instance, session.profile, session.width
        self.hz, self.valid_for = session.hz, session.valid_for
        self.rates = (session.rate, session.resume_rate)
        self.targets = list(session.target_columns)
        limits = [(list(limit.columns), limit.deceleration) for limit in session.braking]
        self.brake = Brake(dict(session.still), limits)
        self.layout = (self.profile, self.width, self.brake.still, self.targets)
        """What the columns mean, as far as a driver can tell."""


class Link:
    """Opens a stream and says hello.

    The caller's own thread reads, which spares each tick a hand-over between threads. A watchdog
    cancels the stream when a read is overdue.
    """

    def __init__(
        self,
        open_stream: Callable[[Iterator[pb.StreamCommandsRequest]], Any],
        hello: pb.Hello,
        timeout: float,
    ) -> None:
        self._outbox: queue.SimpleQueue[pb.StreamCommandsRequest | None] = queue.SimpleQueue()
        self._outbox.put(opening := pb.StreamCommandsRequest(hello=hello))
        self.hello = opening.hello
        self._call = open_stream(iter(self._outbox.get, None))
        self._deadline: float | None = None
        self._closed = False
        threading.Thread(target=self._watch, daemon=True).start()
        session = self._read(time.monotonic() + timeout).session
        self.terms = Terms(session)
        self._ack = session.sequence
        window = session.window if hello.clock == pb.CLOCK_SIDECAR else 1
        self._sent_at: deque[float] = deque(maxlen=window)
        self._allowance = session.valid_for + (window - 1) / session.hz

    def exchange(
        self, update: pb.StreamCommandsRequest, expires: bool, not_before: float = 0.0
    ) -> pb.Command:
        """Acknowledge the last command with `update`, and return the next, `not_before` then.

        A command cannot have been sent before the acknowledgement that made room for it. That
        bounds its age on our own clock, whatever the link did.
        """
        update.ack = self._ack
        self._sent_at.append(time.monotonic())
        self._outbox.put(update)
        deadline = self._sent_at[0] + self._allowance if expires else None
        command = self._read(deadline, not_before).command
        self._ack = command.sequence
        return command

    def close(self) -> None:
        """End the stream; the sidecar discards its queue."""
        self._closed = True
        self._outbox.put(None)
        self._call.cancel()

    def _read(self, deadline: float | None, not_before: float = 0.0) -> pb.StreamCommandsResponse:
        self._deadline, response, cause = deadline, None, None
        try:
            response = next(self._call, None)
            # Even a sleep of no time gives up the processor.
            if not_before and response is not None and (early := not_before - time.monotonic()) > 0:
                time.sleep(early)
        except grpc.RpcError as error:
            cause = error
        except BaseException:
            self.close()  # Interrupted: the command that is on its way must never be read late.
            raise
        self._deadline = None
        expired = deadline is not None and time.monotonic() > deadline
        if response is None or expired:
            self.close()
            raise LinkEndedError(expired, cause)
        assert isinstance(response, pb.StreamCommandsResponse)
        return response

    def _watch(self) -> None:
        # It sleeps, since before Python 3.11 a wait on an event is timed on the wall clock.
        while not self._closed:
            deadline = self._deadline
            left = _IDLE_POLL_SECONDS if deadline is None else deadline - time.monotonic()
            if left < 0:
                self.close()
            else:
                time.sleep(min(left, _IDLE_POLL_SECONDS))

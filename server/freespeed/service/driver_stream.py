"""One driver's stream, on either clock."""

import contextlib
import threading
import time
from collections.abc import Iterator

import grpc

from freespeed.engine.driver import Driver
from freespeed.engine.state import Command
from freespeed.motion.refusal import RefusalError
from freespeed.service import wire
from freespeed.service.driver_line import DriverLine
from freespeed.service.hub import Hub
from freespeed.service.quotas import CALLS_PER_SECOND, Allowance
from freespeed_client.v1 import speed_control_pb2 as pb

Updates = Iterator[pb.StreamCommandsRequest]
Responses = Iterator[pb.StreamCommandsResponse]

# A tick later than this share of a period moves all later deadlines, so that none are bunched.
_MAX_CATCH_UP = 0.5
# A command is made this early, so that neither waking nor making it adds to its jitter.
_LEAD_SECONDS = 0.0005
# A slow driver's long period must not hold up a shutdown.
_LONGEST_SLEEP = 0.1


class DriverStream:
    """Turns a driver's messages into commands, until its line closes."""

    def __init__(self, hub: Hub, line: DriverLine, driver: Driver) -> None:
        self._hub, self._line, self._driver = hub, line, driver
        self._valid_for = driver.expiry
        self._refusal: RefusalError | None = None

    def run(self, updates: Updates) -> Responses:
        """The responses after the session. In lockstep, a bad observation raises RefusalError."""
        return self._pace(updates) if self._driver.paced else self._answer(updates)

    def _answer(self, updates: Updates) -> Responses:
        for update in updates:
            self._report(update, None)
            command = self._line.step()
            if command is None:
                return
            yield self._respond(command)

    def _pace(self, updates: Updates) -> Responses:
        first = next(updates, None)
        if first is None:
            return
        self._report(first, first.ack)
        threading.Thread(target=self._listen, args=(updates,), name="acks", daemon=True).start()
        hub, period = self._hub, 1 / self._driver.hz
        lead, deadline = min(_LEAD_SECONDS, period / 5), time.monotonic()
        while self._line.open and not hub.closed.is_set():
            hub.schedule.expect(deadline - lead, deadline)
            if (early := deadline - lead - time.monotonic()) > 0:
                time.sleep(min(early, _LONGEST_SLEEP))
                if early > _LONGEST_SLEEP:
                    continue
            response = self._tick()
            if (early := deadline - time.monotonic()) > 0:
                time.sleep(early)
                response = response or self._tick()  # Its acknowledgement may only now have come.
            late = time.monotonic() - deadline
            if response:
                yield response
                hub.metrics.tick_lateness.observe(late)
            deadline += period + (late if late > _MAX_CATCH_UP * period else 0.0)

    def _tick(self) -> pb.StreamCommandsResponse | None:
        command = self._line.tick()
        return self._respond(command) if command else None

    def _listen(self, updates: Updates) -> None:
        allowance = Allowance(CALLS_PER_SECOND + 2 * self._driver.hz)
        with contextlib.suppress(grpc.RpcError):
            for update in updates:
                self._report(update, update.ack)
                while not allowance.take():
                    time.sleep(1 / CALLS_PER_SECOND)
        self._line.close()

    def _report(self, update: pb.StreamCommandsRequest, ack: int | None) -> None:
        observation = update.observation if update.HasField("observation") else None
        try:
            self._line.report(ack, wire.row(update.state), observation)
        except RefusalError as refusal:
            if self._driver.lockstep and self._line.observation_refused:
                raise
            self._refusal = refusal

    def _respond(self, command: Command) -> pb.StreamCommandsResponse:
        response = pb.StreamCommandsResponse()
        wire.write_command(command, self._valid_for, response.command)
        if refusal := self._refusal:
            self._refusal = None
            response.command.refusal.CopyFrom(wire.refusal(refusal))
        return response

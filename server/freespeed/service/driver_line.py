"""The hub's side of a driver."""

from collections.abc import Callable

from numpy.typing import ArrayLike

from freespeed.engine.events import Report, Stall, Tick
from freespeed.engine.state import Command
from freespeed.motion.refusal import Reason, RefusalError
from freespeed.service.policy_line import Seen
from freespeed.service.shared_engine import SharedEngine
from freespeed_client.arrays import check_observation
from freespeed_client.errors import RefusedError
from freespeed_client.v1 import speed_control_pb2 as pb

_TICK = Tick()


class DriverLine:
    """One driver's hold on the engine. Once closed, it does nothing."""

    def __init__(
        self,
        shared: SharedEngine,
        identity: str,
        on_report: Callable[[], None],
        on_close: Callable[[], None],
    ) -> None:
        """`on_report` and `on_close` are called under the lock."""
        self._shared, self.identity = shared, identity
        self._on_report, self._on_close = on_report, on_close
        self.open = True
        self.observation: Seen | None = None
        self.observations = 0
        """How many have come."""
        self.observation_refused = False
        """Whether its last one was, so that a policy has nothing to plan from."""
        self.slowed_after = -1
        """The last command before the latest pause or slow-down."""
        self.stride = 0.0
        """That of the last command."""
        self._acknowledged = -1

    @property
    def remembers(self) -> bool:
        """Whether it would bring every pause and slow-down so far to a restarted sidecar."""
        return bool(self.identity) and self._acknowledged > self.slowed_after

    def report(self, ack: int | None, state: ArrayLike | None, observation: Seen | None) -> None:
        """The commands up to `ack` (None: all) were executed.

        A bad state or observation raises RefusalError; the rest of the report still counts.
        """
        shared, engine, flaw = self._shared, self._shared.engine, None
        if observation is not None and (flaw := _flaw(observation)):
            observation = None
        with shared.lock:
            if not self.open:
                return
            self._acknowledged = engine.sequence if ack is None else min(ack, engine.sequence)
            if flaw or observation is not None:
                self.observation, self.observation_refused = observation, observation is None
                self.observations += 1
            try:
                shared.handle_or_log(Report(ack, state, observation is not None))
            finally:
                self._on_report()
                shared.settle()
            if flaw:
                shared.report_problem(flaw.message)
                raise shared.count(flaw)

    def stall(self) -> None:
        """The driver has stood still for so long that what is queued must not run."""
        with self._shared.lock:
            if self.open:
                self._shared.handle(Stall())
                self._shared.settle()

    def tick(self) -> Command | None:
        """The next command; None if the driver is behind, or lockstep must wait for the policy."""
        shared = self._shared
        with shared.lock:
            command = shared.handle(_TICK) if self.open else None
            if command:
                self.stride = command.stride
                shared.settle()
            return command

    def step(self) -> Command | None:
        """The next command, waiting for the policy in lockstep. None if the line has closed."""
        if command := self.tick():
            return command
        shared, commands = self._shared, []

        def ticked() -> bool:
            # The thread that brings the chunk also makes the command, so none can come between.
            if self.open and (command := shared.handle(_TICK)):
                commands.append(command)
            return bool(commands) or not self.open

        shared.wait_until(ticked)
        with shared.lock:
            shared.settle()
        return commands[0] if commands else None

    def close(self) -> None:
        """Give up the line; the queue is discarded."""
        with self._shared.lock:
            if self.open:
                self.open = False
                self._on_close()


def _flaw(observation: Seen) -> RefusalError | None:
    try:
        if isinstance(observation, pb.Observation):
            check_observation(observation)
    except RefusedError as error:
        return RefusalError(Reason(error.reason), error.message)
    return None

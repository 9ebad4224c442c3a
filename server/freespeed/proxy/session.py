"""A stock client as a lockstep driver: the rows for each of its requests."""

import math
from collections.abc import Mapping
from operator import sub
from typing import Any

from freespeed.engine.driver import Driver
from freespeed.engine.state import Hold
from freespeed.motion.checks import check_state
from freespeed.motion.space import Row
from freespeed.proxy.client import Client
from freespeed.proxy.observation import ProxyError
from freespeed.service.holds import Holds, brake_for
from freespeed.service.hub import Hub

_STEERED = (None, Hold.FOLLOWING, Hold.BLOCKED)
"""Under these, the engine still decides where the targets are."""


class Session:
    """Holds the driver's line from construction until `close`.

    A real robot gets holds while the policy is slow, away or wrong, and no rows that were planned
    from an old observation. A `simulated` one stands still between requests, and each action costs
    its episode a step. So it waits for the policy, and a failure is an error: holds would pass for
    a task that the policy could not do.
    """

    def __init__(self, hub: Hub, driver: Driver, client: Client, *, simulated: bool) -> None:
        self._hub, self._client, self._real = hub, client, not simulated
        self._space, self._steps, self._period = hub.engine.space, driver.batch, 1 / driver.hz
        self._brake = brake_for(self._space)
        self._line = hub.connect_driver(driver)
        self.due_at = -math.inf
        """When the client will have executed the last reply, on the hub's clock."""
        self.holding = False
        """Whether the last reply began with a hold."""
        self._holds: Holds | None = None
        """Those since the last reply that moved, for a profile with targets."""
        self._last: Row | None = None
        """The last row sent, while its gripper values are known to be the robot's."""

    def close(self) -> None:
        """Give up the line, and with it the leftover rows."""
        self._line.close()

    def new_episode(self, cause: str, outcome: str | None = None) -> None:
        """Drop the leftover rows, and log the episode that ends with its `outcome`."""
        self._hub.reset({"role": "driver", "cause": cause}, outcome)

    def stall(self) -> None:
        """Drop the leftover rows, and go on with the episode from a fresh chunk."""
        self._line.stall()

    def forget(self) -> None:
        """The client may have stopped the robot, or worked its gripper, by itself."""
        self._last = self._holds = None

    def answer(self, observation: Mapping[str, Any], state: Row | None) -> list[Row]:
        """The rows that the client is to execute. Blocks while not even a hold is known."""
        hub, space = self._hub, self._space
        measured = check_state(space, state) if state and space.targets else None
        self.holding = True
        if rows := self._from_engine(observation, state, measured):
            self._holds = None
        else:
            rows = [self._hold(measured)] * self._steps
        if self.holding:  # A simulator would otherwise race through its episode.
            self._client.sleep(self.due_at - hub.clock())
        if self._last:
            rows = self._accelerated(self._last, rows)
        self._last, self.due_at = rows[-1], hub.clock() + self._steps * self._period
        return rows

    def padding(self, count: int) -> list[Row]:
        """That many holds to follow the last reply, for a client that demands more rows."""
        assert self._last is not None
        return self._accelerated(self._last, [self._space.hold(self._last)] * count)

    def _from_engine(
        self, observation: Mapping[str, Any], state: Row | None, measured: Row | None
    ) -> list[Row]:
        """The engine's reply; or no rows, once there is a last row to make holds from."""
        hub, line, client = self._hub, self._line, self._client
        deadline = hub.clock() + hub.engine.settings.max_age if self._real else math.inf
        earlier, seen, interrupted = client.policy_error, None, False
        line.report(None, state, observation)
        while True:
            with hub.lock:
                late = hub.clock() > deadline
                if late and self._last:
                    self.new_episode("no chunk came within max-age")
                    return []
                command = None if seen == client.news() else line.tick()
                seen, hold = client.news(), command and command.hold
                if command and (first := command.action) and hold in _STEERED:
                    if not (late or interrupted):
                        self.holding = hold is not None
                        return self._batch(first)
                    # Only a reply brings a fresh observation. The chunk lends its gripper values.
                    self._last = self._space.with_arms_at(
                        self._space.hold(first), measured or first
                    )
                    self._holds = None
                    self.new_episode("the observation grew old while the client waited")
                    return []
                if not (self._real and self._last):
                    if hold is Hold.REFUSED:
                        raise ProxyError(f"a chunk was refused: {hub.engine.problem}")
                    if (error := client.policy_error) is not earlier:
                        raise ProxyError(f"the policy server failed: {error}")
                    if hold in (Hold.NO_STATE, Hold.NO_OBSERVATION):
                        command, interrupted = None, self._real
                        line.report(None, state, observation)
                if self._last and (command or (self._real and not hub.policy)):
                    self._batch(self._last)  # The engine's time passes too.
                    return []
            client.await_news(seen)

    def _batch(self, first: Row) -> list[Row]:
        rows = [first]
        while len(rows) < self._steps:
            command = self._line.tick()
            rows.append((command and command.action) or self._space.hold(rows[-1]))
        return rows

    def _hold(self, measured: Row | None) -> Row:
        assert self._last is not None
        if not measured:
            return self._space.hold(self._last)
        now = self._hub.clock()
        self._holds = self._holds or Holds(self._space, now, self._last, measured)
        if self._holds.follow(now, measured) and self._hub.engine.rate:
            # The engine would set out from its own last target.
            self.new_episode("the arm is not at its last target")
        return self._holds.action

    def _accelerated(self, last: Row, rows: list[Row]) -> list[Row]:
        """`rows`, with velocities that go on from `last` within their limits.

        The engine knows nothing of our holds, and in lockstep takes a reset for a standstill.
        """
        if not (velocities := self._space.velocities):
            return rows
        limited = []
        for row in rows:
            surplus = self._brake.hold(list(map(sub, last, row)), self._period)
            last = [x + surplus[c] if c in velocities else x for c, x in enumerate(row)]
            limited.append(last)
        return limited

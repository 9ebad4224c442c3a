"""An openpi client as a lockstep driver. That reads no wall time, so staleness is kept here."""

from collections.abc import Mapping
from typing import Any

from freespeed.adapters.observation import PROMPT
from freespeed.engine.driver import Driver
from freespeed.engine.state import Command, Hold
from freespeed.motion.checks import check_state
from freespeed.motion.space import Row
from freespeed.proxy.client import Client
from freespeed.proxy.jumps import Jumps
from freespeed.proxy.observation import ProxyError, State
from freespeed.service.holds import Holds
from freespeed.service.hub import Hub

GAP_SECONDS = 1.0
"""A request this much later than the rows of the last reply would last gets none of the rest."""

_JUMP = "a jump in the state"


class Session:
    """Holds the driver's line from construction until `close`."""

    def __init__(self, hub: Hub, driver: Driver, client: Client) -> None:
        self._hub, self._client = hub, client
        self._space, self._steps = hub.engine.space, driver.batch
        self._seconds = driver.batch / driver.hz
        self._line = hub.connect_driver(driver)
        self._jumps = Jumps(self._space)
        self._prompt: str | None = None
        self._replied_at: float | None = None
        self._holding = False
        self._holds: Holds | None = None
        """Those since the last reply that moved, for a profile with targets."""
        self._last: Row | None = None
        """The last row sent, while its gripper values are known to be the robot's."""

    def close(self) -> None:
        """Give up the line, and with it the leftover rows."""
        self._line.close()

    def answer(self, observation: Mapping[str, Any], read: State) -> list[Row]:
        """The rows that the client is to execute. Blocks while not even a hold is known."""
        hub, state = self._hub, read.found
        measured = None
        if state is not None and self._space.targets:
            measured = check_state(self._space, state)
        if cause := self._boundary(observation, state):
            self._new_episode(cause)
            if not (self._holding and cause == _JUMP) or self._is_late():
                # The client may have worked the gripper in a reset of its own.
                self._last = self._holds = None
        elif self._is_late():
            # A slow simulator and a robot that stood still look alike, and both can plan again.
            self._line.stall()
            self._last = self._holds = None
        rows = self._motion(observation, read.measured, measured)
        self._holding = not rows
        if rows:
            self._holds = None
        else:
            rows = [self._hold(measured)] * self._steps
            if self._replied_at is not None:
                # A simulator would otherwise race through its episode on holds.
                self._client.sleep(self._replied_at + self._seconds - hub.clock())
        self._jumps.sent(rows)
        self._last, self._replied_at = rows[-1], hub.clock()
        return rows

    def _boundary(self, observation: Mapping[str, Any], state: Row | None) -> str | None:
        """Why this request begins an episode, if it does."""
        prompt = observation.get(PROMPT)
        before, self._prompt = self._prompt, prompt if isinstance(prompt, str) else None
        jumped = state is not None and self._jumps.jumped(state)
        if self._replied_at is None:
            return "a new connection"
        if self._prompt != before:
            return "a new prompt"
        return _JUMP if jumped else None

    def _is_late(self) -> bool:
        since = self._replied_at
        return since is not None and self._hub.clock() - since > self._seconds + GAP_SECONDS

    def _motion(
        self, observation: Mapping[str, Any], state: Row | None, measured: Row | None
    ) -> list[Row]:
        """A reply that moves; or no rows, once there is a last row to make holds from.

        `measured` is the part of `state` that targets have.
        """
        hub, engine, line, client = self._hub, self._hub.engine, self._line, self._client
        deadline = hub.clock() + engine.settings.max_age
        earlier = client.policy_error
        client.report(line, state, observation)
        interrupted, seen = False, None
        while True:
            with hub.lock:
                late = hub.clock() > deadline
                if late and self._last:
                    self._new_episode("no chunk came within max-age")
                    return []
                command = None if seen == client.news() else line.tick()
                seen = client.news()
                if command and command.action and not command.hold:
                    if not (late or interrupted):
                        return self._batch(command.action)
                    # Only a reply brings a fresh observation. The chunk lends its gripper values.
                    first = command.action
                    self._last = self._space.with_arms_at(first, measured or first)
                    self._holds = None
                    self._new_episode("the observation grew old while the client waited")
                    return []
                if self._last and (command or not hub.policy):
                    for _ in range(self._steps - 1):
                        line.tick()
                    return []
                if not self._last and (error := client.policy_error) is not earlier:
                    raise ProxyError(f"the policy server failed: {error}")
                if command and self._wants_report(command):
                    interrupted = True
                    line.report(None, state, observation)
            client.await_news(seen)

    def _wants_report(self, hold: Command) -> bool:
        if hold.hold is Hold.REFUSED:
            raise ProxyError(f"the episode's first chunk was refused: {self._hub.engine.problem}")
        return hold.hold in (Hold.NO_STATE, Hold.NO_OBSERVATION)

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
            self._new_episode("the arm is not at its last target")
        return self._holds.action

    def _new_episode(self, cause: str) -> None:
        self._hub.reset({"role": "driver", "cause": cause})

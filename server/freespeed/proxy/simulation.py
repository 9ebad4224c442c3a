"""A simulator as a lockstep driver. It stands still between requests, so nothing grows stale."""

import math
from collections.abc import Mapping
from typing import Any

from freespeed.engine.driver import Driver
from freespeed.engine.state import Hold
from freespeed.motion.space import Row
from freespeed.proxy.client import Client
from freespeed.proxy.observation import ProxyError
from freespeed.service.hub import Hub


class Simulation:
    """Holds the driver's line from construction until `close`.

    Every action costs the episode a step. So a policy that is slow or away is waited for, and one
    that fails is an error: holds in its place would pass for a task that it could not do.
    """

    def __init__(self, hub: Hub, driver: Driver, client: Client) -> None:
        self._hub, self._client, self._period = hub, client, 1 / driver.hz
        self._line = hub.connect_driver(driver)
        self._last: Row | None = None
        self._replied_at = -math.inf
        self._in_episode = self._observed = False

    def close(self) -> None:
        """Give up the line, and with it the leftover rows."""
        self._line.close()

    def start(self, cause: str) -> None:
        """Begin an episode in a new scene."""
        self._hub.reset({"role": "driver", "cause": cause})
        self._last, self._in_episode, self._observed = None, True, False

    def restart(self, cause: str) -> None:
        """Begin an episode from where the robot stands, unless one has only just begun."""
        if self._in_episode and self._observed:
            self._hub.reset({"role": "driver", "cause": cause})

    def end(self) -> None:
        """Drop the leftover rows, and any reply that is on its way."""
        self._line.stall()
        self._in_episode = False

    def step(self, observation: Mapping[str, Any], state: Row | None) -> Row:
        """The action for `observation`."""
        if not self._in_episode:
            self.start("an observation outside an episode")
        self._observed = True
        action, holding = self._action(observation, state)
        if holding:  # A simulator would otherwise race through its episode.
            self._client.sleep(self._replied_at + self._period - self._hub.clock())
        self._last, self._replied_at = action, self._hub.clock()
        return action

    def _action(self, observation: Mapping[str, Any], state: Row | None) -> tuple[Row, bool]:
        hub, client, line = self._hub, self._client, self._line
        earlier, seen = client.policy_error, None
        client.report(line, state, observation)
        while True:
            with hub.lock:
                command = None if seen == client.news() else line.tick()
                seen = client.news()
                if command and command.hold is Hold.REFUSED:
                    raise ProxyError(f"a chunk was refused: {hub.engine.problem}")
                if command and command.hold in (Hold.NO_STATE, Hold.NO_OBSERVATION):
                    line.report(None, state, observation)  # Interrupted, but it is still true.
                elif command and command.action:
                    return command.action, command.hold is not None
                elif command and self._last:
                    return hub.engine.space.hold(self._last), True
                if (error := client.policy_error) is not earlier:
                    raise ProxyError(f"the policy server failed: {error}")
            client.await_news(seen)

"""vla-eval's protocol, from the model server's side."""

import contextlib
import math
from typing import Any

import numpy as np

from freespeed.adapters.observation import PROMPT
from freespeed.adapters.vla_eval_codec import (
    EPISODE_START,
    INSTRUCTION,
    PROTOCOL_VERSION,
    Message,
    check_version,
    decode,
    encode,
)
from freespeed.engine.driver import Driver
from freespeed.errors import FreeSpeedError
from freespeed.motion.space import Row
from freespeed.proxy.client import Client, HangUpError
from freespeed.proxy.observation import ProxyError, StateReader, flatten
from freespeed.proxy.simulation import Simulation
from freespeed.service.config import Config
from freespeed.service.hub import Hub
from freespeed.service.logs import log

FIRST_MESSAGE_SECONDS = 10.0

_STATE_KEYS = (("states",), ("state",))
_PASSED_ON = ("harness_version", "observation_params", "action_spec", "observation_spec")


class Server:
    health = ("/health", "application/json", '{"status": "ok"}\n')
    patience = math.inf  # The harness answers no ping while it builds or steps a simulator.

    def __init__(self, hub: Hub, config: Config) -> None:
        if (config.proxy_steps, config.proxy_rows) != (None, None):
            raise ProxyError(
                "vla-eval takes one action for each observation, so leave out --proxy-steps and "
                "--proxy-rows; --horizon says how many rows of a chunk are executed"
            )
        self._hub, self._driver = hub, Driver(config.driver_hz, lockstep=True)
        self._states = StateReader(hub.engine.space, config.proxy_state, _STATE_KEYS)
        space = hub.engine.space
        self._needs_state = bool(space.targets or space.profile.modelled or config.proxy_state)
        self._same_protocol = (config.policy or "").lower().startswith("vla-eval")

    def converse(self, client: Client) -> None:
        """As in vla-eval, an observation may get an error, and the connection then goes on."""
        with contextlib.closing(Simulation(self._hub, self._driver, client)) as simulation:
            try:
                frame = client.request(FIRST_MESSAGE_SECONDS)
            except TimeoutError:
                raise ProxyError("no hello came; is this vla-eval? See --proxy-protocol") from None
            start: dict[str, Any] | None = None
            failure = ""
            while True:
                message = self._read(client, frame)
                if message.type == "hello":
                    client.send(encode("hello", self._hello(client, message), message.seq))
                elif message.type == EPISODE_START:
                    start = message.payload
                    simulation.start(EPISODE_START)
                elif message.type == "episode_end":
                    start = None
                    simulation.end()
                elif message.type == "observation":
                    try:
                        action = self._act(simulation, message.payload, start)
                    except HangUpError:
                        raise
                    except FreeSpeedError as error:
                        simulation.end()
                        if failure != (failure := str(error)):
                            log.warning("the proxy answered with an error", cause=failure)
                        client.send(_error(error, message.seq))
                    else:
                        failure = ""
                        client.send(encode("action", {"actions": np.array(action)}, message.seq))
                frame = client.request()

    def _read(self, client: Client, frame: bytes) -> Message:
        """A bad one ends the connection: if it wanted no answer, all later ones would be late."""
        try:
            message = decode(frame)
            if message.type not in ("hello", EPISODE_START, "observation", "episode_end", "error"):
                raise ProxyError(f"a harness sends no message of the type {message.type!r:.40}")
        except FreeSpeedError as error:
            client.send(_error(error, 0))
            raise
        return message

    def _hello(self, client: Client, hello: Message) -> dict[str, object]:
        """The harness sets its benchmark up from this once, so it cannot do without the server."""
        check_version(hello)
        if failure := client.await_policy_server():
            raise failure
        said, space = client.policy_metadata, self._hub.engine.space
        params = said.get("observation_params")
        if isinstance(params, dict) and params.get("absolute_action") and not space.targets:
            raise ProxyError(
                f"the model server sends targets (absolute_action), but profile "
                f"{space.profile.name} has none"
            )
        name = said.get("model_server")
        return {
            "harness_version": "freespeed",
            "protocol_version": PROTOCOL_VERSION,
            "model_server": f"{name} through FreeSpeed" if isinstance(name, str) else "FreeSpeed",
            "capabilities": {},
            **{key: said[key] for key in _PASSED_ON if key in said},
        }

    def _act(
        self, simulation: Simulation, payload: dict[str, Any], start: dict[str, Any] | None
    ) -> Row:
        if start and str(start.get("mode")) == "live":
            raise ProxyError(
                "live mode skips actions that come between two ticks, which would bend the path: "
                "run the benchmark with mode: sync"
            )
        observation = flatten(payload)
        state = self._state(observation)
        if observation.get("episode_restart") is True:
            simulation.restart("episode_restart")
        if self._same_protocol:
            observation[EPISODE_START] = start
        elif INSTRUCTION in observation:
            observation.setdefault(PROMPT, observation[INSTRUCTION])
        return simulation.step(observation, state)

    def _state(self, observation: dict[str, Any]) -> Row | None:
        """A flaw in one that nobody has asked for fails no episode."""
        try:
            return self._states.read(observation).measured
        except ProxyError:
            if self._needs_state:
                raise
            return None


def _error(error: Exception, seq: int) -> bytes:
    return encode("error", {"error": f"freespeed: {error}"}, seq)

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
from freespeed.proxy.session import Session
from freespeed.service.config import Config
from freespeed.service.hub import Hub
from freespeed.service.logs import log

FIRST_MESSAGE_SECONDS = 10.0

_STATE_KEYS = (("states",), ("state",))
_PASSED_ON = ("harness_version", "observation_params", "action_spec", "observation_spec")

_RENDER_EVERY = "render_every"
"""RoboTwin's parameter. The steps in between have no images."""


class HarnessEpisodes:
    """Follows the harness's episodes, and gives the log their outcomes."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.start: dict[str, Any] | None = None
        """The payload of the running one's `episode_start`."""
        self.has_images = False
        """Whether an observation of it had some."""
        self._fresh = False

    def end(self, cause: str, outcome: str | None = None) -> None:
        """The next observation is of a new scene."""
        self.restart(cause, outcome)
        self._session.forget()
        self.has_images = False

    def restart(self, cause: str, outcome: str | None = None) -> None:
        """Begin an episode from where the robot stands, unless one has only just begun."""
        if self._fresh:
            self._session.stall()
        else:
            self._session.new_episode(cause, outcome)
        self._fresh = True

    def step(self, observation: dict[str, Any], state: Row | None) -> Row:
        """The action for `observation`."""
        self._fresh = False
        return self._session.answer(observation, state)[0]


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
        self._warned_rate = 1.0
        self._same_protocol = (config.policy or "").lower().startswith("vla-eval")

    def converse(self, client: Client) -> None:
        """As in vla-eval, an observation may get an error, and the connection then goes on."""
        session = Session(self._hub, self._driver, client, simulated=True)
        with contextlib.closing(session):
            try:
                frame = client.request(FIRST_MESSAGE_SECONDS)
            except TimeoutError:
                raise ProxyError("no hello came; is this vla-eval? See --proxy-protocol") from None
            episodes, failure = HarnessEpisodes(session), ""
            episodes.end("a new connection")
            while True:
                message = self._read(client, frame)
                if message.type == "hello":
                    client.send(encode("hello", self._hello(client, message), message.seq))
                elif message.type == EPISODE_START:
                    episodes.start = message.payload
                    episodes.end(EPISODE_START)
                    self._warn_if_slow()
                elif message.type == "episode_end":
                    episodes.start = None
                    episodes.end("episode_end", _outcome(message.payload))
                elif message.type == "observation":
                    try:
                        action = self._act(episodes, message.payload)
                    except HangUpError:
                        raise
                    except FreeSpeedError as error:
                        episodes.end("an error", "failure")  # As the harness counts it.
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
        passed_on = {key: said[key] for key in _PASSED_ON if key in said}
        if isinstance(params, dict) and params.get(_RENDER_EVERY, 1) != 1:
            log.warning("the policy may be asked on any step, so the harness gets render_every=1")
            passed_on["observation_params"] = {**params, _RENDER_EVERY: 1}
        self._warned_rate = 1.0
        self._warn_if_slow()
        name = said.get("model_server")
        return {
            "harness_version": "freespeed",
            "protocol_version": PROTOCOL_VERSION,
            "model_server": f"{name} through FreeSpeed" if isinstance(name, str) else "FreeSpeed",
            "capabilities": {},
            "freespeed": {"profile": space.profile.name, "rate": self._rate},
            **passed_on,
        }

    @property
    def _rate(self) -> float:
        """The one that the robot runs at, or will after a pause."""
        engine = self._hub.engine
        return engine.rate or engine.rates.resume_rate

    def _warn_if_slow(self) -> None:
        """The harness never says how many steps it allows, and fails an episode that needs more."""
        if (rate := self._rate) < 1 and rate != self._warned_rate:
            self._warned_rate = rate
            log.warning(
                "episodes at this rate may run out of the benchmark's steps",
                rate=rate,
                advice=f"multiply its limit by {1 / rate:.3g}: --benchmark-field max_steps=N; "
                "for CALVIN, --param ep_len=N; for RoboTwin, the task's step_lim",
            )

    def _act(self, episodes: HarnessEpisodes, payload: dict[str, Any]) -> Row:
        if (start := episodes.start) and str(start.get("mode")) == "live":
            raise ProxyError(
                "live mode skips actions that come between two ticks, which would bend the path: "
                "run the benchmark with mode: sync"
            )
        if episodes.has_images and "images" not in payload and self._rate != 1:
            raise ProxyError(
                "an observation has no images, but away from 1x the policy may be asked on any "
                "step: run the benchmark with --param render_every=1"
            )
        episodes.has_images |= "images" in payload
        observation = flatten(payload)
        state = self._state(observation)
        if observation.get("episode_restart") is True:
            episodes.restart("episode_restart", "success")  # CALVIN goes on only after one.
        if self._same_protocol:
            observation[EPISODE_START] = start
        elif INSTRUCTION in observation:
            observation.setdefault(PROMPT, observation[INSTRUCTION])
        return episodes.step(observation, state)

    def _state(self, observation: dict[str, Any]) -> Row | None:
        """A flaw in one that nobody has asked for fails no episode."""
        try:
            return self._states.read(observation).measured
        except ProxyError:
            if self._needs_state:
                raise
            return None


def _outcome(result: dict[str, Any]) -> str | None:
    metrics = result.get("metrics")
    success = metrics.get("success") if isinstance(metrics, dict) else None
    if isinstance(success, (bool, np.bool_)):
        return "success" if success else "failure"
    return None


def _error(error: Exception, seq: int) -> bytes:
    return encode("error", {"error": f"freespeed: {error}"}, seq)

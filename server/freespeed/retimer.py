"""The dial in the caller's own process: a hub whose driver and policy are function calls."""

import copy
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from freespeed.engine import state as engine
from freespeed.engine.driver import Driver
from freespeed.engine.engine import Engine
from freespeed.engine.events import Submit
from freespeed.errors import FreeSpeedError
from freespeed.motion.profile import Profile
from freespeed.motion.profile_files import ProfileLike, load_profile
from freespeed.motion.rates import MAX_RATE
from freespeed.motion.refusal import RefusalError
from freespeed.service import wire
from freespeed.service.access import ALL, ROLES, Access
from freespeed.service.addresses import Address
from freespeed.service.config import Config
from freespeed.service.hub import UNTIMELY, Hub
from freespeed.service.policy_line import Asked, PolicyLine
from freespeed.service.tick_schedule import TickSchedule
from freespeed.sidecar import Sidecar
from freespeed.tokens import token_of
from freespeed_client import DEFAULT_ADDRESS, Command, Status

DEFAULT_METRICS = "127.0.0.1:9464"

_WHO = {"role": "program"}
_TOKENS = {ALL: "FREESPEED_TOKEN", **{role: f"FREESPEED_{role.upper()}_TOKEN" for role in ROLES}}


class Retimer:
    """Turns `predict`, a function from an observation to a chunk, into one command a step.

    By default `step` itself calls `predict`, and a run repeats exactly. With `overlap`, a thread
    calls it while the robot moves on, and `step` must come `hz` times a second of real time.
    `on_episode` is called before the first `predict` of each episode, on the same thread.

    `listen` opens the operator's port, at HOST:PORT or with True at the sidecar's usual address,
    and `metrics` beside it. `step` is for one thread; any thread may call the other methods.
    """

    def __init__(
        self,
        predict: Callable[[Any], ArrayLike],
        profile: ProfileLike,
        rate: float = 1.0,
        rule: str = "guarded",
        *,
        hz: float | None = None,
        overlap: bool = False,
        on_episode: Callable[[], object] | None = None,
        max_rate: float = MAX_RATE,
        max_age: float = 5.0,
        listen: bool | str = False,
        metrics: str | None = DEFAULT_METRICS,
    ) -> None:
        if not callable(predict):
            raise FreeSpeedError("predict must be a function from an observation to a chunk")
        self._predict, self._on_episode = predict, on_episode
        self.profile = load_profile(profile)
        driver = Driver(self.profile.hz if hz is None else hz, lockstep=not overlap)
        self.hz, self._valid_for = driver.hz, driver.expiry
        self.address: str | None = None
        self.metrics_address: str | None = None
        settings = engine.Settings(max_rate, max_age)
        with ExitStack() as parts:
            if listen:
                config = _with_ports(self.profile, rule, rate, settings, listen, metrics)
                sidecar = parts.enter_context(Sidecar(config))
                self.address, self.metrics_address = sidecar.address, sidecar.metrics_address
                self._hub = sidecar.hub
            else:
                self._hub = Hub(Engine(self.profile, rule, rate, settings), TickSchedule())
            self._line = self._hub.connect_driver(driver)
            parts.callback(self._line.close)
            self._pool = ThreadPoolExecutor(1, "predict") if overlap else None
            if self._pool:
                parts.callback(self._pool.shutdown, wait=False, cancel_futures=True)
            self._parts = parts.pop_all()
        if listen:
            # An exit waits for the thread of a console's stream, and `atexit` comes after that.
            threading._register_atexit(self._parts.close)  # type: ignore[attr-defined]
        self._fixed = wire.fixed_status(self._hub.engine, rule)
        self._policy: PolicyLine | None = None
        self._inference: Future[None] | None = None
        self._failures: queue.SimpleQueue[BaseException] = queue.SimpleQueue()
        self._predicted_episode = 0
        self._last: engine.Command | None = None

    def step(self, observation: Any, state: ArrayLike | None = None) -> Command:
        """Take the last command as executed, and return the next.

        `observation` goes to `predict`; None means that there is no new one. `state` is the
        measured state, one row, without which targets hold. Raises what `predict` raised, or a
        RefusalError for a bad chunk or state. A later step asks the policy again.
        """
        if isinstance(state, np.ndarray):
            state = state.tolist()
        try:
            command = self._next(observation, state)
        except BaseException:
            if self._policy:  # Its request would stay live, and no other be made.
                self._policy.close()
                self._policy = None
            raise
        action, hold = self._action(command), command.hold
        return Command(
            None if action is None else np.array(action),
            hold is not None,
            hold.value if hold else "",
            command.sequence,
            command.episode,
            command.position,
            command.stride,
            command.rate,
            self._valid_for,
        )

    def set_rate(self, rate: float) -> None:
        """From the next step on. 0 pauses; during a pause, this sets the rate to resume at."""
        self._hub.set_rate(rate, _WHO)

    def pause(self) -> None:
        """Ramp to a stop over the next steps, and drop what was planned."""
        self._hub.set_rate(0.0, _WHO)

    def resume(self) -> None:
        """End a pause."""
        self._hub.resume(_WHO)

    def reset(self) -> None:
        """Start a new episode: drop all that is queued or being predicted, and keep the rate."""
        self._hub.reset(_WHO)

    def status(self) -> Status:
        """What `OperatorClient.status` would give."""
        return Status.from_message(wire.status(self._hub.status(), self._fixed))

    def close(self) -> None:
        """Close the ports and end the thread. A `predict` that is under way is not waited for."""
        self._parts.close()

    def __enter__(self) -> "Retimer":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _next(self, observation: Any, state: ArrayLike | None) -> engine.Command:
        line = self._line
        self._check_open()
        if not self._failures.empty():
            raise self._failures.get()
        line.report(None, state, observation)
        if self._policy is None:  # After the report, or it would be asked from an old observation.
            self._policy = self._hub.connect_policy()
        if asked := self._policy.poll():
            if self._pool:
                self._answer_later(self._pool, asked)
            else:
                self._answer(*asked)
        if command := line.tick():
            return command
        self._check_open()
        raise FreeSpeedError("a chunk is due, and this step has no observation to predict it from")

    def _check_open(self) -> None:
        if not self._line.open:
            raise FreeSpeedError("this Retimer is closed")

    def _answer(self, request: engine.Request, observation: Any) -> None:
        if request.episode != self._predicted_episode and self._on_episode:
            self._on_episode()
        self._predicted_episode = request.episode
        actions = self._predict(observation)
        try:
            self._hub.submit(Submit(actions, request.id))
        except RefusalError as refusal:
            if refusal.reason not in UNTIMELY:
                raise
            self._hub.log_refusal(refusal)

    def _answer_later(self, pool: ThreadPoolExecutor, asked: Asked) -> None:
        # A camera's driver may write its next frame into the same array.
        request, observation = asked[0], copy.deepcopy(asked[1])

        def answer() -> None:
            try:
                self._answer(request, observation)
            except BaseException as error:
                self._failures.put(error)

        if self._inference:
            self._inference.cancel()  # If it has yet to begin: its request is superseded.
        self._inference = pool.submit(answer)

    def _action(self, command: engine.Command) -> list[float] | None:
        """After a long gap between steps the engine has none, but a velocity must still stop."""
        space, last = self._hub.engine.space, self._last
        if command.action:
            self._last = command
        elif last and last.action and last.episode == command.episode and not space.targets:
            return space.hold(last.action)
        return command.action


def _with_ports(
    profile: Profile,
    rule: str,
    rate: float,
    settings: engine.Settings,
    listen: bool | str,
    metrics: str | None,
) -> Config:
    address = Address.parse(listen if isinstance(listen, str) else DEFAULT_ADDRESS)
    if not address.loopback:
        raise FreeSpeedError(
            f"a Retimer listens only on loopback, not on {address}: reach it through a tunnel, "
            "or run `freespeed serve` with TLS"
        )
    tokens = {role: token_of(name) for role, name in _TOKENS.items()}
    return Config(
        profile,
        rule,
        rate,
        settings=settings,
        listen=address,
        metrics=Address.parse(metrics) if metrics else None,
        access=Access({role: token for role, token in tokens.items() if token}),
        operator_only=True,
    )

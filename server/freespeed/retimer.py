"""The dial in the caller's own process: a hub whose driver and policy are function calls."""

import atexit
import copy
import os
import queue
import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from freespeed.engine import state as engine
from freespeed.engine.driver import Driver
from freespeed.engine.events import Submit
from freespeed.errors import FreeSpeedError
from freespeed.motion.checks import check_state
from freespeed.motion.profile_files import ProfileLike, load_profile
from freespeed.motion.rates import MAX_RATE
from freespeed.motion.refusal import RefusalError
from freespeed.service import wire
from freespeed.service.access import Access, read_tokens
from freespeed.service.addresses import Address
from freespeed.service.config import Config
from freespeed.service.holds import brake_for
from freespeed.service.hub import UNTIMELY, Hub
from freespeed.service.policy_line import PolicyLine
from freespeed.service.stored_log import StoredLog
from freespeed.sidecar import Sidecar, open_hub
from freespeed_client import DEFAULT_ADDRESS, Command, Episodes, Status

DEFAULT_METRICS = "127.0.0.1:9464"

_EXIT_SECONDS = 2.0
_WHO = {"role": "program"}


class Retimer:
    """Turns a policy in this process into one command a step, at a rate that can change live.

    `step` is for one thread; any thread may call the other methods. `close`, the end of a `with`
    block or the program's exit finishes the files.

    Args:
        predict: A function from an observation to a chunk of shape (rows, columns), with a row for
            each source step.
        profile: What the columns mean: a built-in name, a TOML file or a `Profile`.
        rate: The rate at the start, from 0.2 to 4; 0 is paused.
        rule: How a rate becomes commands, as for `freespeed serve --rule`.
        hz: Steps a second; by default the profile's.
        overlap: Call `predict` on a thread while the robot moves on. `step` must then come `hz`
            times a second of real time. Without it, `step` calls `predict`, and a run repeats
            exactly.
        on_episode: Called before the first `predict` of each episode, on the same thread.
        max_rate: Any higher rate is refused.
        max_age: A chunk is dropped if its observation is older than this many seconds.
        listen: Opens the operator's port: at a loopback HOST:PORT, or with True at 127.0.0.1:50051.
            The attribute `address` has the result.
        metrics: HOST:PORT for Prometheus, opened with `listen`; None for no metrics.
        record: A file for a flight recording.
        episodes: A file in which the episode log goes on from run to run.

    Raises:
        FreeSpeedError: An argument is bad, or a port or a file cannot be opened.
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
        record: str | os.PathLike[str] | None = None,
        episodes: str | os.PathLike[str] | StoredLog | None = None,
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
        self.log = episodes if isinstance(episodes, StoredLog) else StoredLog(self.profile, rule)
        """The episode log. Other Retimers may take it as their `episodes`."""
        config = Config(self.profile, rule, rate, settings=settings, episodes=self.log)
        if record is not None:
            config = replace(config, record=Path(record))
        with ExitStack() as parts:
            if not isinstance(episodes, StoredLog | None):
                self.log.store_in(Path(episodes).absolute())
                parts.callback(self.log.close)
                if self.log.problem:
                    raise FreeSpeedError(self.log.problem)
            if listen:
                sidecar = parts.enter_context(Sidecar(_with_ports(config, listen, metrics)))
                self.address, self.metrics_address = sidecar.address, sidecar.metrics_address
                self._hub = sidecar.hub
            else:
                self._hub = open_hub(config, parts)
                self._hub.explains = False
            self._line = self._hub.connect_driver(driver)
            parts.callback(self._line.close)
            self._jobs = _start_predicting(parts) if overlap else None
            self._parts = parts.pop_all()
        if listen or overlap or record is not None or not isinstance(episodes, StoredLog | None):
            # An exit waits for the thread of a console's stream, and `atexit` comes after that.
            threading._register_atexit(self._parts.close)  # type: ignore[attr-defined]
        self._fixed = wire.fixed_status(self._hub.engine, rule)
        self._policy: PolicyLine | None = None
        self._failures: queue.SimpleQueue[BaseException] = queue.SimpleQueue()
        self._predicted_episode = 0
        self._last: engine.Command | None = None
        self._stops = _Stops(self._hub, driver) if self._hub.engine.space.velocities else None

    def step(self, observation: Any, state: ArrayLike | None = None) -> Command:
        """Take the last command as executed, and return the next.

        An error of `predict` is raised from here. After any error, a later step asks the policy
        again.

        Args:
            observation: What `predict` gets, unchanged; None if there is no new one.
            state: The measured state, of shape (columns,). Without it, absolute targets hold, and
                nothing is learnt of the robot.

        Raises:
            RefusalError: The chunk or the state is bad.
            FreeSpeedError: This Retimer is closed, or a chunk is due and there is no observation.
        """
        if isinstance(state, np.ndarray):
            state = state.tolist()
        self._check_open()
        if (stops := self._stops) and (braking := stops.before(state)):
            return braking
        try:
            command = self._next(observation, state)
        except BaseException:
            if self._policy:  # Its request would stay live, and no other be made.
                self._policy.close()
                self._policy = None
            raise
        action, hold = self._action(command), command.hold
        made = Command(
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
        return stops.after(made, state) if stops else made

    def set_rate(self, rate: float) -> None:
        """Ask for 0.2 to 4 times the policy's pace from the next step on, or 0 to pause.

        During a pause, this sets the rate to resume at. A rate out of range raises a RefusalError.
        """
        self._hub.set_rate(rate, _WHO)

    def pause(self) -> None:
        """Ramp to a stop over the next steps, and drop what was planned."""
        self._hub.set_rate(0.0, _WHO)

    def resume(self) -> None:
        """End a pause, and go on at the last rate from a fresh chunk."""
        self._hub.resume(_WHO)

    def reset(self, outcome: str | None = None, *, at_rest: bool = False) -> None:
        """Start a new episode: drop all that is queued or being predicted, and keep the rate.

        The episode that ends is logged with `outcome`: "success", "failure" or "discard". Any other
        raises a RefusalError, and resets nothing.

        Velocities first brake at their limit over the next steps. Without `overlap`, `at_rest`
        says that they need not, as in a simulation that has been reset too.
        """
        self._hub.reset(_WHO, outcome)
        if at_rest and self._stops:
            self._stops.last = None

    def status(self) -> Status:
        """The state, the commanded and the realized rate, and what limits the speed."""
        return Status.from_message(wire.status(self._hub.status(), self._fixed))

    def episodes(self, latest: int = 0) -> Episodes:
        """The success and the cycle time at each rate, with so many of the `latest` episodes."""
        return Episodes.from_message(wire.episodes(self.log, self._hub.engine.rates, latest))

    def close(self) -> None:
        """Close the ports and the files. A `predict` that is under way is not waited for."""
        self._parts.close()

    def __enter__(self) -> "Retimer":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _next(self, observation: Any, state: ArrayLike | None) -> engine.Command:
        line = self._line
        if not self._failures.empty():
            raise self._failures.get()
        line.report(None, state, observation)
        if self._policy is None:  # After the report, or it would be asked from an old observation.
            self._policy = self._hub.connect_policy()
        if asked := self._policy.poll():
            request, seen = asked
            if self._jobs:  # A camera's driver may write its next frame into the same array.
                self._jobs.put(partial(self._answer_later, request, copy.deepcopy(seen)))
            else:
                self._answer(request, seen)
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

    def _answer_later(self, request: engine.Request, observation: Any) -> None:
        try:
            self._answer(request, observation)
        except BaseException as error:
            self._failures.put(error)

    def _action(self, command: engine.Command) -> list[float] | None:
        """After a long gap between steps the engine has none, but increments must still stop."""
        space, last = self._hub.engine.space, self._last
        if command.action:
            self._last = command
        elif last and last.action and last.episode == command.episode and not space.targets:
            return space.hold(last.action)
        return command.action


class _Stops:
    """Brakes velocities where the engine takes the robot to be at rest already.

    The engine does so after a reset in lockstep, and after a command has expired in real time.
    """

    def __init__(self, hub: Hub, driver: Driver) -> None:
        self._hub, self._driver, self._brake = hub, driver, brake_for(hub.engine.space)
        self.last: Command | None = None
        self._returned_at = self._overdue = 0.0

    def before(self, state: ArrayLike | None) -> Command | None:
        """The next hold of a stop, if one is due. The engine is not stepped meanwhile."""
        self._overdue = max(0.0, self._hub.clock() - self._returned_at - self._driver.expiry)
        return self._hold(state)

    def after(self, command: Command, state: ArrayLike | None) -> Command:
        """The engine's `command`, unless a reset came while it was being made."""
        return self._hold(state) or self._note(command)

    def _hold(self, state: ArrayLike | None) -> Command | None:
        last, driver, space = self.last, self._driver, self._hub.engine.space
        if last is None or last.action is None or not self._brake.seconds(last.action.tolist()):
            return None
        reason = "reset" if driver.lockstep else "expired"
        due = self._hub.engine.episode != last.episode if driver.lockstep else self._overdue
        if not (due or last.hold_reason == reason):
            return None
        # A robot is to brake by itself once its command expires, so it must not be sped up again.
        action = self._brake.hold(last.action.tolist(), 1 / driver.hz + self._overdue)
        if self._overdue and space.targets:  # The arm may have been moved since.
            if state is None:
                return None
            action = space.with_arms_at(action, check_state(space, state))
        held = last._replace(action=np.array(action), hold=True, hold_reason=reason, stride=0.0)
        return self._note(held)

    def _note(self, command: Command) -> Command:
        self.last = command._replace(action=copy.copy(command.action))  # The caller may scale it.
        self._returned_at = self._hub.clock()
        return command


def _start_predicting(parts: ExitStack) -> "queue.SimpleQueue[Callable[[], None] | None]":
    """The mailbox of a thread that runs the newest job in it, until `parts` is closed."""
    jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()

    def work() -> None:
        while job := jobs.get():
            if jobs.empty():
                job()

    thread = threading.Thread(target=work, name="predict", daemon=True)
    thread.start()
    parts.callback(jobs.put, None)
    # PyTorch aborts a process that ends during an inference, so only one that hangs is left behind.
    atexit.register(thread.join, _EXIT_SECONDS)
    return jobs


def _with_ports(config: Config, listen: bool | str, metrics: str | None) -> Config:
    address = Address.parse(listen if isinstance(listen, str) else DEFAULT_ADDRESS)
    if not address.loopback:
        raise FreeSpeedError(
            f"a Retimer listens only on loopback, not on {address}: reach it through a tunnel, "
            "or run `freespeed serve` with TLS"
        )
    return replace(
        config,
        listen=address,
        metrics=Address.parse(metrics) if metrics else None,
        access=Access(read_tokens()),
        operator_only=True,
    )

"""One episode through the real engine, on a fake clock."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from freespeed.engine import events
from freespeed.engine.driver import Driver
from freespeed.engine.engine import Engine
from freespeed.engine.learnt import Learnt
from freespeed.engine.state import Command
from freespeed.errors import FreeSpeedError
from freespeed.evaluation.random_factor import seeded_rule
from freespeed.evaluation.shift import neighbour_distance
from freespeed.motion.profile import Profile
from freespeed.motion.refusal import Reason, RefusalError
from freespeed.motion.rules.envelope import LimitedBy
from freespeed_client import ClientError, History

Policy = Callable[[Any], ArrayLike]
Rate = float | tuple[float, ...]
"""One rate, or several from which one is drawn at every replan."""

JITTER = 0.2
"""A reply takes the latency, give or take this share of it."""
MAX_REFUSALS = 10
"""An episode has failed after this many refused chunks in a row."""


@dataclass(frozen=True)
class EpisodeResult:
    """What happened. The counts leave out the steps that only confirmed a success."""

    success: bool
    steps: int
    """Ticks that moved."""
    stalled: int
    """Ticks that held, after the first chunk."""
    ticks: int
    """All ticks, the wait for the first chunk included."""
    live_rate: float
    """The mean of the engine's live realized rate over the ticks since the first chunk."""
    limited: dict[str, int]
    """Ticks, by what kept the stride below the rate."""
    distances: list[float]
    """For each replan, the distance to the training data, if the policy tells."""
    truncated: bool
    """Whether the environment's own time limit ended it."""
    refusal: str
    """Why the last refused chunk was refused; empty if none was."""
    learnt: Learnt = ()
    """Of a warm-up: what the engine knew of the robot at its end."""
    actions: Sequence[list[float]] = ()
    """The commands, a row a tick. Only the probes in a results file of release 0.2.0 have them."""
    states: Sequence[list[float]] = ()
    """The measured states of such a probe, from the reset on."""


def reply_times(latency: float, seed: int) -> Iterator[float]:
    """The seconds that each reply of an episode takes, at a `latency` in milliseconds."""
    jitter = np.random.default_rng([seed, 2])
    while True:
        yield latency / 1000 * jitter.uniform(1 - JITTER, 1 + JITTER)


class _Reply(NamedTuple):
    due: float
    request: int
    actions: ArrayLike


class _Planner:
    """Asks the policy when the engine wants it asked, and delivers the reply after the latency."""

    def __init__(
        self, engine: Engine, policy: Policy, rates: tuple[float, ...], latency: float, seed: int
    ) -> None:
        self._engine, self._policy, self._rates = engine, policy, rates
        self._delays, self._dial = reply_times(latency, seed), np.random.default_rng([seed, 3])
        self._reply: _Reply | None = None
        self.distances: list[float] = []
        self.refusals, self.refusal = 0, ""
        frames = getattr(policy, "history", None)
        try:
            self._history = None if frames is None else History(frames)
        except ClientError as error:
            raise FreeSpeedError(f"the policy's history: {error}") from None
        if hasattr(policy, "reset"):
            policy.reset(seed)

    @property
    def busy(self) -> bool:
        return self._reply is not None

    def observe(self, now: float, observation: Any) -> None:
        if self._history:
            self._history.note(observation, self._engine.executed_steps)
        if not (request := self._engine.handle(now, events.Ask())):
            return
        policy = self._policy
        observation = self._history.stacked() if self._history else observation
        if len(self._rates) > 1:
            self._engine.handle(now, events.SetRate(float(self._dial.choice(self._rates))))
        training = getattr(policy, "training_conditioning", None)
        if training is not None and hasattr(policy, "conditioning"):
            self.distances.append(neighbour_distance(policy.conditioning(observation), training))
        self._reply = _Reply(now + next(self._delays), request.id, policy(observation))
        self.deliver(now)

    def deliver(self, now: float) -> None:
        reply = self._reply
        if reply is None or reply.due > now:
            return
        self._reply = None
        try:
            self._engine.handle(reply.due, events.Submit(reply.actions, reply.request))
            self.refusals = 0
        except RefusalError as refusal:
            if refusal.reason in (Reason.WRONG_SHAPE, Reason.EMPTY):
                raise FreeSpeedError(f"the policy does not fit the profile: {refusal}") from None
            self.refusals, self.refusal = self.refusals + 1, refusal.message


def run_episode(
    env: Any,
    policy: Policy,
    profile: Profile,
    rule: str,
    rate: Rate,
    seed: int,
    budget: int,
    latency: float = 0.0,
    settle_steps: int | None = None,
    engine: Engine | None = None,
    began: float = 0.0,
) -> EpisodeResult:
    """Run until success, the environment's own end, or `budget` steps.

    `latency` is in milliseconds; ticks that hold for a reply are not charged to the budget.
    `settle_steps` is how long the environment waits before it reports a success; by default
    `info["success_steps"]`, or 0. An `engine` that is given goes on from the time `began`.
    """
    rates = rate if isinstance(rate, tuple) else (rate,)
    engine = engine or Engine(profile, seeded_rule(rule, profile, seed), rates[0])
    engine.handle(began, events.ConnectDriver(Driver(profile.hz, lockstep=not latency)))
    engine.handle(began, events.ConnectPolicy(needs_observation=True))
    planner = _Planner(engine, policy, rates, latency, seed)
    observation, info = _unpack(env.reset(seed=seed), "reset", "observation, info")
    taken: list[tuple[Command, float]] = []
    success = terminated = truncated = False
    for tick in count():
        now = began + tick / profile.hz
        planner.deliver(now)
        awaited = planner.busy
        engine.handle(now, events.Report(None, _measured_state(engine, info), has_observation=True))
        planner.observe(now, observation)
        command = engine.handle(now, events.Tick())
        if command and command.action is not None:
            taken.append((command, engine.status(now).realized_rate))
            observation, _, terminated, truncated, info = _unpack(
                env.step(np.array(command.action)),
                "step",
                "observation, reward, terminated, truncated, info",
            )
            success = _succeeded(info)
        budget -= not (awaited and command and command.hold)
        if success or terminated or truncated or budget <= 0 or planner.refusals >= MAX_REFUSALS:
            break

    lead_in = tick + 1 - len(taken)
    if success:
        settle = int(info.get("success_steps", 0)) if settle_steps is None else settle_steps
        if settle >= len(taken):
            raise FreeSpeedError(
                f"the environment reported success after {len(taken)} steps, so it cannot have "
                f"waited {settle} steps for it to last: lower --settle-steps"
            )
        del taken[len(taken) - settle :]
    stalled = sum(command.hold is not None for command, _ in taken)
    return EpisodeResult(
        success=success,
        steps=len(taken) - stalled,
        stalled=stalled,
        ticks=lead_in + len(taken),
        # The metric needs two ticks before it has a value.
        live_rate=sum(live for _, live in taken[1:]) / max(1, len(taken) - 1),
        limited=dict(
            Counter(c.limited_by.value for c, _ in taken if c.limited_by is not LimitedBy.NONE)
        ),
        distances=planner.distances,
        truncated=bool(truncated and not (success or terminated) and budget > 0),
        refusal=planner.refusal,
    )


def _unpack(result: Any, method: str, parts: str) -> tuple[Any, ...]:
    size = parts.count(",") + 1
    if not (isinstance(result, tuple) and len(result) == size and isinstance(result[-1], Mapping)):
        raise FreeSpeedError(f"the environment's {method} must return ({parts}), as in Gymnasium")
    return result


def _succeeded(info: Mapping[str, Any]) -> bool:
    for key in ("is_success", "success"):
        if key in info:
            return bool(info[key])
    raise FreeSpeedError('the info of every step must hold "is_success" or "success"')


def _measured_state(engine: Engine, info: Mapping[str, Any]) -> Any:
    state = info.get("measured_state")
    if state is None and engine.space.targets:
        raise FreeSpeedError(
            f"profile {engine.space.profile.name} has absolute targets, so the info of the reset "
            'and of every step must hold "measured_state"'
        )
    return state

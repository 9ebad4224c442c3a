"""Repeatable episodes with a late policy, through a real sidecar on a simulated clock."""

import math
from collections import Counter
from collections.abc import Callable
from statistics import fmean

from freespeed.demo.roles import OWN_HOLDS, drive
from freespeed.engine.events import Remember, Submit
from freespeed.engine.learnt import Learnt
from freespeed.engine.state import Status
from freespeed.errors import FreeSpeedError
from freespeed.evaluation.cells import Cell
from freespeed.evaluation.episode import EpisodeResult, reply_times
from freespeed.evaluation.task import EMBEDDED_PROFILE, MAX_STEPS
from freespeed.motion.profile_files import load_profile
from freespeed.motion.rules.envelope import LimitedBy
from freespeed.service.config import Config
from freespeed.service.hub import Hub
from freespeed.sidecar import Sidecar
from freespeed.sim.env import StackEnv
from freespeed.sim.policy import StackPolicy
from freespeed.sim.task import CONTROL_HZ, SUCCESS_STEPS
from freespeed_client import DriverClient
from freespeed_client.arrays import read_observation
from freespeed_client.v1 import speed_control_pb2 as pb

_ATTEMPTS = 5


class Bench:
    """One rule at one rate. Each episode begins with what those before it have learnt."""

    def __init__(self, env: StackEnv, policy: StackPolicy, cell: Cell) -> None:
        self._env, self._policy, self._cell = env, policy, cell
        self.profile = load_profile(EMBEDDED_PROFILE)
        self.learnt: Learnt = ()

    def episode(
        self, seed: int, after_tick: Callable[[int], object] = lambda _: None
    ) -> EpisodeResult:
        """Run one episode, counted as `freespeed eval` counts it. Ticks are numbered from 1.

        A driver's commands expire on the real clock. If a busy machine lets one, it begins again.
        """
        for _ in range(_ATTEMPTS):
            with Sidecar(Config(self.profile, self._cell.rule, self._cell.rates[0])) as sidecar:
                if episode := self._attempt(sidecar, seed, after_tick):
                    self.learnt = sidecar.hub.engine.learnt
                    return episode
        raise FreeSpeedError(
            f"a command expired in each of {_ATTEMPTS} attempts at an episode: this machine is too "
            "busy for the demo, but `freespeed eval --latency 100` needs no real clock"
        )

    def _attempt(
        self, sidecar: Sidecar, seed: int, after_tick: Callable[[int], object]
    ) -> EpisodeResult | None:
        hub, budget = sidecar.hub, self._cell.budget(MAX_STEPS)
        taken: list[tuple[Status, Counter[LimitedBy]]] = []
        before = Counter[LimitedBy]()
        late = _LatePolicy(hub, self._policy, self._cell.latency, seed)
        with hub.lock:
            hub.handle(Remember(self.learnt))
        with DriverClient(sidecar.address, clock="driver") as driver:
            ticks = drive(self._env, driver, seed, waits=True)
            for tick, (command, success) in enumerate(ticks, 1):
                if command.hold_reason in OWN_HOLDS:
                    return None
                # A status names what has limited lately, and the totals what limited this tick.
                limited = hub.engine.totals.limited.copy()
                if command.action is not None:
                    taken.append((hub.status(), limited - before))
                before = limited
                after_tick(tick)
                budget -= not (late.busy and command.hold)
                if success or budget <= 0:
                    break
                late.go_on_to(tick / CONTROL_HZ)
        return _episode(success, taken, tick)


class _LatePolicy:
    """Keeps the hub's clock, and hands it each reply at the simulated time when that is due."""

    def __init__(self, hub: Hub, policy: StackPolicy, latency: float, seed: int) -> None:
        self._hub, self._policy, self._delays = hub, policy, reply_times(latency, seed)
        self._now, self._due = 0.0, math.inf
        self._reply: Submit | None = None
        policy.reset(seed)
        hub.clock = lambda: self._now
        self._line = hub.connect_policy(needs_observation=True)

    @property
    def busy(self) -> bool:
        return self._reply is not None

    def go_on_to(self, later: float) -> None:
        if asked := self._line.poll():
            request, observation = asked
            assert isinstance(observation, pb.Observation)
            self._reply = Submit(self._policy(read_observation(observation)), request.id)
            self._due = self._now + next(self._delays)
        if self._reply and self._due <= later:
            self._now, reply, self._reply = self._due, self._reply, None
            self._hub.submit(reply)
        self._now = later


def _episode(
    success: bool, taken: list[tuple[Status, Counter[LimitedBy]]], ticks: int
) -> EpisodeResult:
    settling = SUCCESS_STEPS if success else 0
    statuses, limited = zip(*taken[: len(taken) - settling], strict=True)
    stalled = sum(status.hold_reason is not None for status in statuses)
    causes = (cause for each in limited for cause in each if cause is not LimitedBy.NONE)
    return EpisodeResult(
        success=success,
        steps=len(statuses) - stalled,
        stalled=stalled,
        ticks=ticks - settling,
        live_rate=fmean(status.realized_rate for status in statuses[1:]),
        limited=dict(Counter(limiter.value for limiter in causes)),
        distances=[],
        truncated=False,
        refusal=statuses[-1].problem,
    )

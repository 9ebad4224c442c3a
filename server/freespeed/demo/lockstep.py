"""Repeatable episodes over gRPC, as fast as they compute."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from statistics import fmean

from tqdm import tqdm

from freespeed.demo.roles import drive, serving
from freespeed.evaluation.cells import Cell, grid
from freespeed.evaluation.episode import Episode
from freespeed.evaluation.statistics import Row, summarize
from freespeed.evaluation.task import EMBEDDED_PROFILE, MAX_STEPS
from freespeed.motion.profile_files import load_profile
from freespeed.motion.rules.envelope import LimitedBy
from freespeed.service.config import Config
from freespeed.sidecar import Sidecar
from freespeed.sim.env import StackEnv
from freespeed.sim.policy import StackPolicy
from freespeed.sim.task import SUCCESS_STEPS
from freespeed_client import DriverClient, PolicyClient

RULES = ("vanilla", "freespeed", "guarded")
RATES = (0.3, 2.0, 4.0)


class Bench:
    """One rule at one rate: a sidecar on a free port, with the policy connected."""

    def __init__(self, env: StackEnv, policy: StackPolicy, sidecar: Sidecar, budget: int) -> None:
        self._env, self._policy, self._sidecar, self._budget = env, policy, sidecar, budget

    def episode(self, seed: int, after_step: Callable[[], object] = lambda: None) -> Episode:
        """Run one episode. As in `freespeed eval`, steps that only confirm it are not counted."""
        hub, statuses, success = self._sidecar.hub, [], False
        self._policy.reset(seed)
        # A driver for each episode, so that the live rate remembers nothing of the last.
        hub.wait_until(lambda: hub.driver is None, threading.Event())
        with DriverClient(self._sidecar.address, clock="driver", lockstep=True) as driver:
            driver.reset()
            for _, success in islice(drive(self._env, driver, seed), self._budget):
                statuses.append(hub.status())
                after_step()
                if success:
                    del statuses[-SUCCESS_STEPS:]
                    break
        stalled = sum(status.hold_reason is not None for status in statuses)
        causes = (
            status.limited_by for status in statuses if status.limited_by is not LimitedBy.NONE
        )
        return Episode(
            success=success,
            steps=len(statuses) - stalled,
            stalled=stalled,
            ticks=len(statuses),
            live_rate=fmean(status.realized_rate for status in statuses[1:]),
            limited=dict(Counter(limiter.value for limiter in causes)),
            distances=[],
            truncated=False,
            refusal=statuses[-1].problem,
        )


@contextmanager
def bench(env: StackEnv, cell: Cell) -> Iterator[Bench]:
    """A bench for `cell`, until the end of the `with` block."""
    policy = StackPolicy()
    with (
        Sidecar(Config(load_profile(EMBEDDED_PROFILE), cell.rule, cell.rates[0])) as sidecar,
        serving(policy, PolicyClient(sidecar.address), sidecar.stop),
    ):
        yield Bench(env, policy, sidecar, cell.budget(MAX_STEPS))


def compare(seeds: Sequence[int]) -> list[Row]:
    """Each rule at each rate, against the unchanged policy on the same seeds."""
    env, cells = StackEnv(), grid(RULES, RATES, len(seeds))
    episodes: dict[Cell, list[Episode]] = {cell: [] for cell in cells}
    with tqdm(total=len(cells) * len(seeds), unit=" episodes", leave=False, disable=None) as bar:
        for cell in cells:
            with bench(env, cell) as running:
                for seed in seeds:
                    episodes[cell].append(running.episode(seed))
                    bar.update()
    return [summarize(cell, episodes[cell], episodes[cell.reference]) for cell in cells]

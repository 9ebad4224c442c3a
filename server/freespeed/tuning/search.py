"""The course of a tuning: learn the robot, race the candidates, and confirm the winner."""

import math
import os
from dataclasses import replace

from freespeed.errors import FreeSpeedError
from freespeed.evaluation.cells import Cell
from freespeed.evaluation.runner import Runner, open_runner
from freespeed.evaluation.statistics import Row, summarize
from freespeed.evaluation.task import Task
from freespeed.motion.profile import Profile
from freespeed.motion.rates import MAX_RATE
from freespeed.tuning.candidates import Candidate, candidates, combined, settings_of
from freespeed.tuning.figures import finds_its_own, with_figures
from freespeed.tuning.report import GIVEN, Tried, Tuned, keeps_success

SEED = 10_000
"""Far from the seeds that `eval` begins with, so that it checks the result on new ones."""
EPISODES = 100
FEWEST_EPISODES, MOST_EPISODES = 10, 1000
LATENCY = 100.0
"""In milliseconds. Options that were found with none are too bold for a robot that cannot wait."""

_STAGES = (0.12, 0.24, 0.4)
"""The episodes after which candidates drop out, as shares of those of a confirmation."""
_FAILURE = 5.0
"""In a race, a point of success below the policy's own costs that many percent of speed."""
_ON_RATE = 0.1
"""Below 1×, a speed this near the rate is as good as any."""
_WORTH = 0.05
"""The least gain in speed, or in success, for which the given options are replaced."""


def tune(
    task: Task,
    *,
    target: float = MAX_RATE,
    episodes: int = EPISODES,
    latency: float = LATENCY,
    seed: int = SEED,
    processes: int = 1,
    results: str | os.PathLike[str] | None = None,
    tag: str | None = None,
    progress: bool = False,
) -> Tuned:
    """Find the options of `guarded` that suit `task` best when the dial is at the rate `target`.

    Candidates race, and the winner is confirmed on that many new `episodes`, from 10 to 1,000.
    `latency` is in milliseconds, and 0 for a robot that waits for its policy. The other arguments
    are those of `evaluate`.

    Raises:
        FreeSpeedError: An argument is bad, or the policy never succeeds at 1×.
    """
    if not FEWEST_EPISODES <= episodes <= MOST_EPISODES:
        raise FreeSpeedError(
            f"episodes must be {FEWEST_EPISODES} to {MOST_EPISODES}, not {episodes}"
        )
    if target == 1:
        raise FreeSpeedError("at 1× no option has any effect: give a target above or below 1")
    cell = Cell("guarded", target, episodes, latency)
    with open_runner(task, seed, processes, results, tag, progress) as runner:
        tuned = _Search(runner, cell, seed).run()
        runner.warn()
    return tuned


def _miss(row: Row) -> float:
    """How far its speed is from the best, as a logarithm: too slow, or below 1× off the rate."""
    if not (row.rate and row.real_time_rate):
        return math.inf
    short = math.log(row.rate / row.real_time_rate)
    return short if row.rate > 1 else max(0.0, abs(short) - _ON_RATE)


def _cost(row: Row, forgiven: int) -> float:
    lost = row.reference_success - row.success - forgiven / row.episodes
    return _miss(row) + _FAILURE * max(0.0, lost)


def _is_safe(new: Row, given: Row) -> bool:
    """Whether it keeps success, or loses no more of it than the given options do."""
    return keeps_success(new) or new.success >= given.success


def _is_better(new: Row, given: Row) -> bool:
    return _miss(new) + _WORTH <= _miss(given) or new.success >= given.success + _WORTH - 1e-9


class _Search:
    def __init__(self, runner: Runner, cell: Cell, seed: int) -> None:
        self._runner, self._cell, self._seed, self._rate = runner, cell, seed, cell.rates[0]
        self._given = self._start = runner.rig.profile
        self._stages = [math.ceil(share * cell.episodes) for share in _STAGES]
        self._raced: dict[str, Tried] = {}

    def run(self) -> Tuned:
        runner, count, notes = self._runner, self._cell.episodes, list[str]()
        seeds = range(self._seed, self._seed + self._stages[-1])
        runner.expect(round((6.7 if self._rate > 1 else 4.5) * count))
        (reference,) = runner.run([(self._given, self._cell.instant, seeds)], "the policy alone")
        if not any(episode.success for episode in reference):
            raise FreeSpeedError(
                f"the unchanged policy never succeeded at 1× in {runner.rig.max_steps} steps, so "
                "there is nothing to keep: check --profile and --max-steps"
            )
        known = self._given
        if self._rate > 1:
            known, notes = with_figures(runner, self._cell.latency)
            self._start = self._given if finds_its_own(self._given) else known
        best, *others = self._race(candidates(known, self._rate))
        runner.expect(3 * count)
        seeds = range(self._seed + count, self._seed + 2 * count)  # No choice has seen these.
        (given,) = self._measure("confirming", {GIVEN: self._given}, seeds)
        speeds = {name: tried.row.real_time_rate or 0.0 for name, tried in self._raced.items()}
        slower = [
            each for each in others if self._rate < 1 or speeds[each.name] < speeds[best.name]
        ]
        confirmed = [given]
        for candidate in (best, *slower[:1]):
            if (profile := candidate.applied(self._start, self._rate)) == self._given:
                break
            confirmed += self._measure("confirming", {candidate.name: profile}, seeds)
            if _is_safe(confirmed[-1].row, given.row):
                break
        last = confirmed[-1]
        won = _is_safe(last.row, given.row) and _is_better(last.row, given.row)
        raced = list(self._raced.values())
        return Tuned(profile if won else self._given, notes, raced, confirmed, won)

    def _race(self, among: list[Candidate]) -> list[Candidate]:
        """All candidates, the best first. The last stage also tries the best with the next ones."""
        first, second, third = self._stages
        # Among so few episodes, one failure is as likely bad luck.
        order = self._ranked(among, first, forgiven=1)
        half = max(2, math.ceil(len(order) / 2))
        order[:half] = self._ranked(order[:half], second)
        return self._ranked([*order[:2], *combined(order[0], order[1:half])[:2]], third) + order[2:]

    def _ranked(self, among: list[Candidate], count: int, forgiven: int = 0) -> list[Candidate]:
        profiles = {each.name: each.applied(self._start, self._rate) for each in among}
        seeds = range(self._seed, self._seed + count)
        tried = self._measure(f"racing {len(among)} candidates", profiles, seeds)
        self._raced |= {each.name: each for each in tried}
        return sorted(among, key=lambda each: _cost(self._raced[each.name].row, forgiven))

    def _measure(self, title: str, profiles: dict[str, Profile], seeds: range) -> list[Tried]:
        """Each of `profiles` by its name, beside the policy alone on the same seeds."""
        batches = [(x, replace(self._cell, candidate=name), seeds) for name, x in profiles.items()]
        alone = (self._given, self._cell.instant, seeds)
        reference, *runs = self._runner.run([alone, *batches], title)
        return [
            Tried(
                cell.candidate,
                settings_of(profile, self._rate),
                summarize(cell, episodes, reference, learnt=self._runner.learnt(profile, cell)),
            )
            for (profile, cell, _), episodes in zip(batches, runs, strict=True)
        ]

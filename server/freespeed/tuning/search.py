"""The course of a tuning: learn the robot, race the candidates, and confirm the winner."""

import math
import os
from itertools import takewhile
from typing import Literal, NamedTuple

from freespeed.errors import FreeSpeedError
from freespeed.evaluation.cells import Cell
from freespeed.evaluation.statistics import summarize
from freespeed.evaluation.task import Task
from freespeed.evaluation.trials import Trials, open_trials
from freespeed.motion.fitted import Fast, Slow
from freespeed.motion.profile import Profile
from freespeed.tuning.candidates import (
    Round,
    fast_rounds,
    gentler,
    shortest,
    slow_rounds,
    with_settings,
)
from freespeed.tuning.figures import with_figures
from freespeed.tuning.race import Race, costs
from freespeed.tuning.report import Outcome, Tuned, keeps_success

SEED = 10_000
"""Far from the seeds that `eval` begins with, so that it checks the result on new ones."""
EPISODES = 100
FEWEST_EPISODES, MOST_EPISODES = 10, 1000
_CONFIRMATIONS = 2


class _Side(NamedTuple):
    """The rates above 1×, or those below."""

    name: Literal["fast", "slow"]
    kind: type[Slow]
    rates: tuple[float, ...]
    """Those at which the winner is confirmed. It is found at the last."""
    rounds: list[Round]
    kept: Profile
    """The result if no candidate wins."""
    varied: Profile
    """The one that the candidates are options of."""

    @property
    def own(self) -> Slow:
        """The options that it has already."""
        return getattr(self.kept.tuning, self.name) or self.kind()

    def profile(self, settings: Slow | None) -> Profile:
        return self.kept if settings is None else with_settings(self.varied, settings)

    def distinct(self, among: list[Slow | None]) -> list[Slow | None]:
        """In their order and their shortest spelling, with None for any that changes nothing."""
        short = [each and shortest(self.varied, each) for each in among]
        same = self.varied == self.kept and shortest(self.varied, self.own)
        return list(dict.fromkeys(None if each == same else each for each in short))


def tune(
    task: Task,
    *,
    episodes: int = EPISODES,
    latency: float = 0.0,
    seed: int = SEED,
    processes: int = 1,
    results: str | os.PathLike[str] | None = None,
    tag: str | None = None,
    progress: bool = False,
) -> Tuned:
    """The task's profile with the robot's figures and the best options for `guarded`.

    A winner is confirmed on that many `episodes`, and the races grow with them. `latency` is in
    milliseconds. The rest is as for `evaluate`.
    """
    if not FEWEST_EPISODES <= episodes <= MOST_EPISODES:
        raise FreeSpeedError(
            f"episodes must be {FEWEST_EPISODES} to {MOST_EPISODES}, not {episodes}"
        )
    cell = Cell("guarded", 1.0, episodes, latency)
    with open_trials(task, seed, processes, results, tag, progress) as trials:
        given, search = trials.rig.profile, _Search(trials, cell, seed)
        fitted, notes = with_figures(trials, latency)
        fast, tuned = search.side(
            _Side("fast", Fast, (2.0, 4.0), fast_rounds(fitted), given, fitted)
        )
        slow, tuned = search.side(_Side("slow", Slow, (0.3,), slow_rounds(tuned), tuned, tuned))
        trials.warn()
    return Tuned(tuned, notes, fast, slow)


def _no_worse(outcome: Outcome) -> bool:
    """Whether it keeps success, or loses no more than the given settings do."""
    pairs = zip(outcome.before, outcome.after, strict=True)
    return all(keeps_success(new) or new.success >= old.success for old, new in pairs)


class _Search:
    def __init__(self, trials: Trials, cell: Cell, seed: int) -> None:
        self._trials, self._given = trials, trials.rig.profile
        self._cell, self._seed, self._count = cell, seed, cell.episodes
        first = range(seed, seed + math.ceil(0.4 * self._count))
        (reference,) = trials.run([(self._given, cell.reference, first)], "reference")
        if not any(episode.success for episode in reference):
            raise FreeSpeedError(
                f"the unchanged policy never succeeded at 1× in {trials.rig.max_steps} steps, so "
                "there is nothing to keep: check --profile and --max-steps"
            )

    def side(self, side: _Side) -> tuple[Outcome, Profile]:
        """The best settings for `side`, and the profile with them. None stands for `side.kept`."""
        race = Race(self._trials, self._given, self._at(side.rates[-1]), self._seed)
        stages = [math.ceil(share * self._count) for share in (0.2, 0.4, 0.8, 1.4, 2)]

        def ranked(title: str, among: list[Slow | None], counts: list[int]) -> list[Slow | None]:
            if len(among := side.distinct(among)) == 1:
                return among
            profiles = list(map(side.profile, among))
            return [among[i] for i in race.run(f"{side.name}: {title}", profiles, counts)]

        best: Slow | None = None
        finalists: list[Slow | None] = []
        starts = [side.own]
        for number, (title, candidates) in enumerate(side.rounds):
            varied = [settings for start in starts for settings in candidates(start)]
            order = ranked(title, [best, *varied], stages[:3])
            best, finalists = order[0], [*order[:2], *finalists]
            starts = [best or side.own]
            if number == 0:  # The response may have lost only for the caps that it was tried with.
                starts += [each for each in order if each and each.response is not False][:1]
        if len(side.rounds) > 1:
            among = [*finalists[:4], *(gentler(best) if best else ()), None]
            finalists = ranked("final", among, stages[2:])
        winners = [each for each in takewhile(bool, finalists) if each][:_CONFIRMATIONS]
        if winners and (safer := gentler(winners[0])):
            winners = [each for each in side.distinct([winners[0], safer[-1]]) if each]
        for attempt, settings in enumerate(winners):
            if (outcome := self._confirm(side, settings, attempt)).won:
                return outcome, side.profile(settings)
        # The other side's winner may have brought figures with it, so these are measured too.
        outcome = self._confirm(side, None, max(0, len(winners) - 1))
        return outcome._replace(won=False), side.kept

    def _confirm(self, side: _Side, settings: Slow | None, attempt: int) -> Outcome:
        """On seeds that no choice has seen."""
        first = self._seed + (2 + attempt) * self._count
        seeds, cells = range(first, first + self._count), list(map(self._at, side.rates))
        profiles = (self._given, side.profile(settings))
        batches = [(profile, cell, seeds) for profile in profiles for cell in cells]
        alone = [(self._given, cell, seeds) for cell in (self._cell.reference, self._cell.instant)]
        reference, instant, *runs = self._trials.run(alone + batches, f"{side.name}: confirming")
        rows = [
            summarize(cell, episodes, reference, instant, self._trials.learnt(profile, cell))
            for (profile, cell, _), episodes in zip(batches, runs, strict=True)
        ]
        pairs = zip(2 * side.rates, runs, strict=True)
        each = [float(costs(rate, episodes, reference).mean()) for rate, episodes in pairs]
        count = len(cells)
        outcome = Outcome(False, settings or side.own, rows[:count], rows[count:])
        return outcome._replace(won=_no_worse(outcome) and sum(each[count:]) < sum(each[:count]))

    def _at(self, rate: float) -> Cell:
        return Cell("guarded", rate, self._count, self._cell.latency)

"""The course of a tuning: fit the response, race the candidates, and confirm the winner."""

import math
import os
from itertools import takewhile
from typing import Literal, NamedTuple

import numpy as np
from msgspec import UNSET
from msgspec.structs import replace

from freespeed.calibration.following import Following, fit_following
from freespeed.calibration.traces import trace
from freespeed.errors import FreeSpeedError
from freespeed.evaluation.cells import Cell
from freespeed.evaluation.statistics import Row, summarize
from freespeed.evaluation.task import Task
from freespeed.evaluation.trials import Trials, open_trials
from freespeed.motion.fitted import Fast, Slow
from freespeed.motion.profile import Profile
from freespeed.motion.space import Space
from freespeed.tuning.candidates import Round, fast_rounds, gentler, slow_rounds
from freespeed.tuning.race import Race, costs
from freespeed.tuning.report import Outcome, Tuned, keeps_success

SEED = 10_000
"""Far from the seeds that `eval` begins with, so that it checks the result on new ones."""
EPISODES = 100
FEWEST_EPISODES, MOST_EPISODES = 10, 1000
_PROBES = 10
_CONFIRMATIONS = 2


class _Side(NamedTuple):
    """The rates above 1×, or those below."""

    name: Literal["fast", "slow"]
    kind: type[Slow]
    rates: tuple[float, ...]
    """Those at which the winner is confirmed. It is found at the last."""
    rounds: list[Round]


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
    """The task's profile with a response and the best options for `guarded`, and what they gain.

    A winner is confirmed on that many `episodes`, and the races grow with them. `latency` is in
    milliseconds. The rest is as for `evaluate`.
    """
    if not FEWEST_EPISODES <= episodes <= MOST_EPISODES:
        raise FreeSpeedError(
            f"episodes must be {FEWEST_EPISODES} to {MOST_EPISODES}, not {episodes}"
        )
    cell = Cell("guarded", 1.0, episodes, latency)
    with open_trials(task, seed, processes, results, tag, progress) as trials:
        given = trials.rig.profile
        fitted, notes = _fit(trials, range(seed, seed + _PROBES))
        search = _Search(trials, fitted, cell, seed + _PROBES)
        fast = search.side(_Side("fast", Fast, (2.0, 4.0), fast_rounds(fitted)))
        slow = search.side(_Side("slow", Slow, (0.3,), slow_rounds(fitted)))
        trials.warn()
    if not (fast.won or slow.won):
        return Tuned(given, notes, *(side._replace(after=side.before) for side in (fast, slow)))
    tuned = replace(fitted, tuning=replace(fitted.tuning, fast=fast.settings, slow=slow.settings))
    return Tuned(tuned, notes, fast, slow)


def _fit(trials: Trials, seeds: range) -> Following:
    given = trials.rig.profile
    (probes,) = trials.run([(given, Cell("vanilla", 1.0, probe=True), seeds)], "response")
    space, measured = Space(given), [probe for probe in probes if probe.states]
    traces = [t for p in measured for t in trace(space, np.array(p.actions), np.array(p.states))]
    if not traces:
        why = 'no response is fitted: info["measured_state"] is not there, with a value per column'
        return Following(given, [why])
    return fit_following(given, traces)


def _no_worse(outcome: Outcome) -> bool:
    """Whether it keeps success, or loses no more than the given settings do."""
    pairs = zip(outcome.before, outcome.after, strict=True)
    return all(keeps_success(new) or new.success >= old.success for old, new in pairs)


class _Search:
    def __init__(self, trials: Trials, fitted: Profile, cell: Cell, seed: int) -> None:
        self._trials, self._given, self._fitted = trials, trials.rig.profile, fitted
        self._cell, self._seed, self._count = cell, seed, cell.episodes
        first = range(seed, seed + math.ceil(0.4 * self._count))
        (reference,) = trials.run([(self._given, cell.reference, first)], "reference")
        if not any(episode.success for episode in reference):
            raise FreeSpeedError(
                f"the unchanged policy never succeeded at 1× in {trials.rig.max_steps} steps, so "
                "there is nothing to keep: check --profile and --max-steps"
            )

    def side(self, side: _Side) -> Outcome:
        """The best settings for `side`. Those of the given profile are None among the others."""
        race = Race(self._trials, self._given, self._at(side.rates[-1]), self._seed)
        stages = [math.ceil(share * self._count) for share in (0.2, 0.4, 0.8, 1.4, 2)]

        def ranked(title: str, among: list[Slow | None], counts: list[int]) -> list[Slow | None]:
            among = list(dict.fromkeys(among))
            profiles = [self._profile(side, settings) for settings in among]
            return [among[i] for i in race.run(f"{side.name}: {title}", profiles, counts)]

        best: Slow | None = None
        finalists: list[Slow | None] = []
        starts = [self._kept(side)]
        for number, (title, candidates) in enumerate(side.rounds):
            varied = [settings for start in starts for settings in candidates(start)]
            order = ranked(title, [best, *varied], stages[:3])
            best, finalists = order[0], [*order[:2], *finalists]
            starts = [best or self._kept(side)]
            if number == 0:  # The response may have lost only for the caps that it was tried with.
                starts += [each for each in order if each and each.response][:1]
        if len(side.rounds) > 1:
            among = [*finalists[:4], *(gentler(best) if best else ()), None]
            finalists = ranked("final", among, stages[2:])
        winners = [each for each in takewhile(bool, finalists) if each][:_CONFIRMATIONS]
        if winners and (safer := gentler(winners[0])) and safer[-1] != winners[0]:
            winners = [winners[0], safer[-1]]
        for attempt, settings in enumerate(winners):
            if (outcome := self._confirm(side, settings, attempt)).won:
                return outcome
        # Beside a new response, even the given options must be measured again.
        attempt, kept = max(0, len(winners) - 1), self._kept(side)
        outcome = self._confirm(side, kept if self._given.modelled else None, attempt)
        if not _no_worse(outcome):
            outcome = self._confirm(side, replace(kept, response=False), attempt)
        return outcome._replace(won=False)

    def _confirm(self, side: _Side, settings: Slow | None, attempt: int) -> Outcome:
        """On seeds that no choice has seen."""
        first = self._seed + (2 + attempt) * self._count
        seeds, cells = range(first, first + self._count), list(map(self._at, side.rates))
        profiles = (self._given, self._profile(side, settings))
        batches = [(profile, cell, seeds) for profile in profiles for cell in cells]
        reference, *runs = self._trials.run(
            [(self._given, self._cell.reference, seeds), *batches], f"{side.name}: confirming"
        )
        rows: list[Row] = [summarize(c, e, reference) for c, e in zip(2 * cells, runs, strict=True)]
        pairs = zip(2 * side.rates, runs, strict=True)
        each = [float(costs(rate, episodes, reference).mean()) for rate, episodes in pairs]
        count = len(cells)
        outcome = Outcome(False, settings or self._kept(side), rows[:count], rows[count:])
        return outcome._replace(won=_no_worse(outcome) and sum(each[count:]) < sum(each[:count]))

    def _at(self, rate: float) -> Cell:
        return Cell("guarded", rate, self._count, self._cell.latency)

    def _kept(self, side: _Side) -> Slow:
        """The given profile's options, which a response that it lacked must not change."""
        settings: Slow = getattr(self._given.tuning, side.name) or side.kind()
        return settings if self._given.modelled else replace(settings, response=False)

    def _profile(self, side: _Side, settings: Slow | None) -> Profile:
        if settings is None:
            return self._given
        sides = {"fast": UNSET, "slow": UNSET, side.name: settings}
        return replace(self._fitted, tuning=replace(self._fitted.tuning, **sides))

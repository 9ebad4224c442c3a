"""Comparing candidates on paired seeds, and dropping the bad ones early."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from freespeed.evaluation.cells import Cell
from freespeed.evaluation.episode import Episode
from freespeed.evaluation.trials import Trials
from freespeed.motion.profile import Profile
from freespeed.motion.space import Array

_FAILURE = 6.0
"""What a failure costs, in episodes at 1×. At 2×, one point of success is worth 11% of speed."""
_USUAL_FAILURE = 2.0
"""What each of as many failures costs as the unchanged policy has too."""
_ON_RATE = 0.1
"""Below 1×, a realized rate this near the rate is as good as any."""
_CLEARLY = 2.0
"""In standard errors."""


def costs(rate: float, episodes: Sequence[Episode], reference: Sequence[Episode]) -> Array:
    """What each episode counts against its settings, in episodes at 1×.

    Above 1× that is its time. Below, it is how far all of them are off the rate.
    """
    usual = np.mean([episode.ticks for episode in reference if episode.success] or [1])
    success = np.array([episode.success for episode in episodes])
    times = np.array([episode.ticks for episode in episodes]) / usual
    if rate < 1 and success.any():
        times = np.full(
            len(times), max(0.0, abs(math.log(rate * times[success].mean())) - _ON_RATE)
        )
    forgiven = (~success).cumsum() <= sum(not episode.success for episode in reference)
    failures = np.where(forgiven, _USUAL_FAILURE, _FAILURE)
    return np.where(success, np.minimum(times, _USUAL_FAILURE), failures)


@dataclass(frozen=True)
class Race:
    """All races of a `cell` run on the seeds from `seed` up, so no episode is run twice."""

    trials: Trials
    given: Profile
    cell: Cell
    seed: int

    def run(self, title: str, profiles: Sequence[Profile], stages: Sequence[int]) -> list[int]:
        """The indices of `profiles`, best first. Each stage is a number of episodes.

        After each, the worse half drops out, and so does any that is clearly worse than the best.
        """
        alive, dropped = list(range(len(profiles))), list[int]()
        for count in stages:
            seeds = range(self.seed, self.seed + count)
            batches = [(profiles[index], self.cell, seeds) for index in alive]
            reference, *runs = self.trials.run(
                [(self.given, self.cell.reference, seeds), *batches], f"{title}, {len(alive)} left"
            )
            each = {
                index: costs(self.cell.rates[0], episodes, reference)
                for index, episodes in zip(alive, runs, strict=True)
            }
            if count == stages[-1]:
                return sorted(alive, key=lambda index: each[index].mean()) + dropped
            # Among so few episodes, one failure is as likely bad luck.
            ranked = sorted(alive, key=lambda i: each[i].sum() - 0.75 * each[i].max())
            best = each[ranked[0]]
            half = ranked[: max(2, math.ceil(len(ranked) / 2))]
            alive = [index for index in half if not _clearly_worse(each[index], best)]
            dropped = [index for index in ranked if index not in alive] + dropped
            if len(alive) == 1:
                break
        return alive + dropped


def _clearly_worse(these: Array, best: Array) -> bool:
    """By more than its noise, and than a failure that `best` may so far have been spared."""
    more, count = these - best, len(these)
    return bool(more.mean() > _CLEARLY * more.std() / math.sqrt(count) + _FAILURE / count / 2)

"""How well `freespeed trial` chooses: `python -m benchmarks.closed_loop.trial`.

Each task runs once at every rate that a trial can pick. The trial then runs many times on episodes
that are drawn from those, so a rate's true success and speed-up are those of all its episodes.
"""

import argparse
import random
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from benchmarks.closed_loop.parts import LATENCY, ON_STATE, TASKS, task_of
from freespeed.evaluation import Cell
from freespeed.evaluation.episode import EpisodeResult
from freespeed.evaluation.runner import open_runner
from freespeed.motion.profile_files import load_profile
from freespeed.motion.rates import MAX_RATE
from freespeed.outcomes.entries import LoggedEpisode
from freespeed.outcomes.table import summarize, tabulate
from freespeed.outcomes.trial import RUNGS, next_step

RATES = (1.0, *(rate for rate in RUNGS if rate > 1), MAX_RATE)
SEED = 10_000
KEEPS, LOSES = 0.05, 0.1
"""A rate keeps success if it loses at most the first share, and loses it above the second."""

Pools = dict[float, list[LoggedEpisode]]


class Score(NamedTuple):
    """Means over many trials."""

    kept: float
    """The choice's speed-up, over that of the best rate that keeps success. At most 1."""
    bad: float
    """The share of choices that lose success."""
    episodes: float


def logged(episode: EpisodeResult, rate: float, hz: float) -> LoggedEpisode:
    ticks = episode.steps + episode.stalled
    caps = {cap: count / ticks for cap, count in episode.limited.items()}
    outcome = "success" if episode.success else "failure"
    return LoggedEpisode(0, 0, outcome, ticks / hz, rate, "", caps, "", "", "")


def gather(name: str, episodes: int, processes: int, file: Path) -> Pools:
    task, seeds = task_of(name), range(SEED, SEED + episodes)
    profile = load_profile(task.profile)
    batches = [(profile, Cell("guarded", rate, episodes, LATENCY), seeds) for rate in RATES]
    with open_runner(task, SEED, processes, file, None, progress=True) as running:
        ran = zip(RATES, running.run(batches, name), strict=True)
    return {rate: [logged(each, rate, profile.hz) for each in pool] for rate, pool in ran}


def cliff(points: int) -> Pools:
    """A made-up task that succeeds 97 times in 100, and so many times fewer from 3× up."""

    def episode(rate: float, index: int) -> LoggedEpisode:
        outcome = "success" if index < 97 - points * (rate >= 3) else "failure"
        return LoggedEpisode(0, 0, outcome, 1 + 1 / rate, rate, "", {}, "", "", "")

    return {rate: [episode(rate, index) for index in range(100)] for rate in RATES}


def run_trial(pools: Pools, dice: random.Random) -> tuple[float, int]:
    """The rate that one trial ends on, and the episodes that it took."""
    ran, table = {rate: [] for rate in pools}, {}
    while (step := next_step(table, MAX_RATE)).remaining:
        ran[step.rate].append(dice.choice(pools[step.rate]))
        table[step.rate] = summarize(ran[step.rate], table[1.0].seconds if step.rate != 1 else 0)
    return step.rate, sum(map(len, ran.values()))


def score(pools: Pools, runs: int) -> Score:
    truth, dice = tabulate(each for pool in pools.values() for each in pool), random.Random(0)
    loss = {rate: round(truth[1.0].success - x.success, 9) for rate, x in truth.items()}
    best = max(x.speed_up for rate, x in truth.items() if loss[rate] <= KEEPS)
    rates, episodes = zip(*(run_trial(pools, dice) for _ in range(runs)), strict=True)
    return Score(
        fmean(min(1.0, truth[rate].speed_up / best) for rate in rates),
        fmean(loss[rate] > LOSES for rate in rates),
        fmean(episodes),
    )


def report(scores: dict[str, Score]) -> str:
    mean = Score(*map(fmean, zip(*scores.values(), strict=True)))
    rows = [
        f"| {name} | {x.kept:.1%} | {x.bad:.1%} | {x.episodes:.0f} |"
        for name, x in (*scores.items(), (f"Mean of {len(scores)}", mean))
    ]
    head = "| Task | Speed-up kept | Ends on a rate that loses | Episodes |"
    return "\n".join([head, "|---|---|---|---|", *rows])


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--tasks", nargs="+", choices=TASKS, default=list(ON_STATE))
    add("--episodes", type=int, default=50, help="of each task at each rate")
    add("--runs", type=int, default=2000, help="trials on each task")
    add("--processes", type=int, default=2)
    add("--episodes-file", type=Path, default="freespeed-eval.jsonl", help="for resuming")
    options = parser.parse_args(arguments)
    how = (options.episodes, options.processes, options.episodes_file)
    print(report({name: score(gather(name, *how), options.runs) for name in options.tasks}))
    print(report({f"A cliff of {x} points": score(cliff(x), options.runs) for x in (15, 20, 30)}))


if __name__ == "__main__":
    main()

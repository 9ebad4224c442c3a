"""The rules side by side, from a plain profile and with a policy that answers late."""

from collections.abc import Sequence

from tqdm import tqdm

from freespeed.demo.bench import Bench
from freespeed.demo.roles import LATENCY
from freespeed.evaluation.cells import Cell, grid
from freespeed.evaluation.episode import EpisodeResult
from freespeed.evaluation.learning import Figures, figures_of
from freespeed.evaluation.statistics import Row, summarize
from freespeed.evaluation.task import Job, Rig, Task
from freespeed.sim.env import StackEnv
from freespeed.sim.policy import StackPolicy

RULES = ("vanilla", "freespeed", "guarded")
RATES = (0.3, 2.0, 4.0)


def compare(seeds: Sequence[int]) -> list[Row]:
    """Each rule at each rate, against the unchanged policy on the same seeds.

    There is no warm-up: the first episode of each counts, in which nothing is learnt yet.
    """
    env, policy, cells = StackEnv(), StackPolicy(), grid(RULES, RATES, len(seeds), LATENCY)
    rig = Rig(Task())
    alone = [rig.run(Job(rig.profile, cells[0].instant, seed)) for seed in seeds]
    episodes: dict[Cell, list[EpisodeResult]] = {cell: [] for cell in cells}
    learnt: dict[Cell, Figures] = {}
    with tqdm(total=len(cells) * len(seeds), unit=" episodes", leave=False, disable=None) as bar:
        for cell in cells:
            bench = Bench(env, policy, cell)
            for seed in seeds:
                episodes[cell].append(bench.episode(seed))
                bar.update()
            if cell.rule == "guarded":  # The other rules make no use of it.
                learnt[cell] = figures_of(bench.profile, bench.learnt)
    return [summarize(c, episodes[c], episodes[c.reference], alone, learnt.get(c)) for c in cells]

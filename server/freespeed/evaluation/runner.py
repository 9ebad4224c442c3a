"""The episodes of one task: each is run once, in any process, and kept."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from freespeed.engine.learnt import Learnt
from freespeed.errors import FreeSpeedError, require
from freespeed.evaluation.cells import Cell
from freespeed.evaluation.episode import EpisodeResult
from freespeed.evaluation.identity import Identity
from freespeed.evaluation.learning import WARM_UP_SEEDS, Figures, figures_of, warm_up_seeds
from freespeed.evaluation.store import Store
from freespeed.evaluation.task import Job, Rig, Task
from freespeed.evaluation.workers import Workers
from freespeed.motion.profile import Profile
from freespeed.motion.profile_files import load_profile

MAX_SEED = 2**31
MAX_PROCESSES = 256

Batch = tuple[Profile, Cell, range]
"""A cell under a profile, on those seeds."""

logger = logging.getLogger(__name__)


class Runner:
    """Made by `open_runner`."""

    def __init__(
        self, rig: Rig, identity: Identity, store: Store, workers: Workers, progress: bool
    ) -> None:
        self.rig, self._identity, self._store, self._workers = rig, identity, store, workers
        self._progress, self._expected = progress, 0
        self._bar: Any = None
        self._seen: dict[tuple[str, int], EpisodeResult] = {}

    def expect(self, episodes: int) -> None:
        """About so many are still to come, over all runs, which share one progress bar."""
        self._expected = episodes

    def run(self, batches: Sequence[Batch], title: str = "") -> list[list[EpisodeResult]]:
        """The episodes of each batch, after its warm-up. `title` stands before the progress."""
        store, keys = self._store, [self._identity.key(p, cell) for p, cell, _ in batches]
        wanted = {
            (key, seed): Job(profile, cell, seed)
            for key, (profile, cell, seeds) in zip(keys, batches, strict=True)
            for seed in (*warm_up_seeds(profile, cell), *seeds)
            if (key, seed) not in self._seen
        }
        # Seed by seed, so that an interrupted run has something for every cell.
        names = sorted((name for name in wanted if name not in store.episodes), key=lambda n: n[1])
        saved = len(wanted) - len(names)
        if saved and not self._seen:
            logger.info("%d of %d episodes are already in %s", saved, len(wanted), store.path)
        # Each warm-up episode goes on from the one before, and the scored ones from the last.
        stages = [[name for name in names if name[1] == seed] for seed in WARM_UP_SEEDS]
        stages.append([name for name in names if name[1] not in WARM_UP_SEEDS])
        if wanted:
            self._show(title, len(wanted), saved)
        for done, stage in enumerate(stages):
            jobs = [self._informed(name[0], wanted[name], done) for name in stage]
            for index, episode in self._workers.run(jobs):
                store.add(*stage[index], self.rig.task, jobs[index].cell, episode)
                self._bar.update()
        self._seen |= {name: store.episodes[name] for name in wanted}
        return [
            [self._seen[key, seed] for seed in seeds]
            for key, (_, _, seeds) in zip(keys, batches, strict=True)
        ]

    def warmed_up(self, profile: Profile, cell: Cell, title: str = "") -> Learnt:
        """What an engine knows after the warm-up of a cell, which is run if it has not been."""
        if not (seeds := warm_up_seeds(profile, cell)):
            return ()
        ((last,),) = self.run([(profile, cell, seeds[-1:])], title)
        return last.learnt

    def learnt(self, profile: Profile, cell: Cell, title: str = "") -> Figures:
        """What that adds to `profile`."""
        return figures_of(profile, self.warmed_up(profile, cell, title))

    def close(self) -> None:
        """End the progress bar."""
        if self._bar is not None:
            self._bar.close()

    def _show(self, title: str, wanted: int, saved: int) -> None:
        coming, self._expected = max(wanted, self._expected), max(0, self._expected - wanted)
        if self._bar is None:
            style = {"unit": " episodes", "smoothing": 0, "disable": not self._progress}
            self._bar = require("tqdm", "eval").tqdm(desc=title, total=coming, **style)
        bar = self._bar
        bar.total = bar.n + coming
        bar.set_description_str(title, refresh=False)
        # Saved episodes take no time, so they must not count in the estimate of the time left.
        bar.initial = getattr(bar, "initial", 0) + saved
        bar.update(saved)

    def _informed(self, key: str, job: Job, warm_ups_done: int) -> Job:
        seeds = warm_up_seeds(job.profile, job.cell)[:warm_ups_done]
        return job._replace(learnt=self._store.episodes[key, seeds[-1]].learnt) if seeds else job

    def warn(self) -> None:
        """Log what made scored episodes fail that is no fault of the rate."""
        self.close()
        episodes = [e for (_, seed), e in self._seen.items() if seed not in WARM_UP_SEEDS]
        if truncated := sum(episode.truncated for episode in episodes):
            logger.warning(
                "the environment cut %d of %d episodes short of their budget, and they count as "
                "failures: turn its own time limit off, or make it a Gymnasium TimeLimit",
                truncated,
                len(episodes),
            )
        if refusals := [episode.refusal for episode in episodes if episode.refusal]:
            logger.warning(
                "the engine refused chunks in %d of %d episodes, as in: %s",
                len(refusals),
                len(episodes),
                refusals[0],
            )


@contextmanager
def open_runner(
    task: Task,
    seed: int,
    processes: int,
    results: str | os.PathLike[str] | None,
    tag: str | None,
    progress: bool,
) -> Iterator[Runner]:
    """A runner for seeds from `seed` up, until the block ends. `evaluate` explains the rest."""
    if not 0 <= seed <= MAX_SEED:
        raise FreeSpeedError(f"seed must be 0 to {MAX_SEED}, not {seed}")
    if not 1 <= processes <= MAX_PROCESSES:
        raise FreeSpeedError(f"processes must be 1 to {MAX_PROCESSES}, not {processes}")
    require("tqdm", "eval")
    rig = Rig(replace(task, profile=load_profile(task.profile)))
    with closing(rig.env), closing(Workers(rig, processes)) as workers:
        identity = Identity(rig, tag)
        store = Store(None if results is None else Path(results).absolute())
        with closing(Runner(rig, identity, store, workers, progress)) as runner:
            yield runner

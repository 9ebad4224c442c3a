"""The paper's protocol: every cell and its reference, from the same initial states."""

import logging
import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from freespeed.errors import FreeSpeedError, require
from freespeed.evaluation.cells import Cell
from freespeed.evaluation.episode import Episode
from freespeed.evaluation.identity import Identity
from freespeed.evaluation.random_factor import seeded_rule
from freespeed.evaluation.statistics import Row, summarize
from freespeed.evaluation.store import Store
from freespeed.evaluation.task import Rig, Task
from freespeed.evaluation.workers import Job, run_jobs
from freespeed.motion.profile_files import load_profile

MAX_SEED = 2**31
MAX_PROCESSES = 256

logger = logging.getLogger(__name__)


def evaluate(
    task: Task,
    cells: Sequence[Cell],
    *,
    seed: int = 0,
    processes: int = 1,
    results: str | os.PathLike[str] | None = None,
    tag: str | None = None,
    progress: bool = False,
) -> list[Row]:
    """One row for each cell, on the seeds from `seed` up.

    Episodes are added to the file `results` as they end, and those that it holds are not run
    again. `tag` names the weights and the scene, for a task that does not repeat exactly.
    """
    if not 0 <= seed <= MAX_SEED:
        raise FreeSpeedError(f"seed must be 0 to {MAX_SEED}, not {seed}")
    if not 1 <= processes <= MAX_PROCESSES:
        raise FreeSpeedError(f"processes must be 1 to {MAX_PROCESSES}, not {processes}")
    profile = load_profile(task.profile)
    for cell in cells:
        seeded_rule(cell.rule, profile)
    tqdm = require("tqdm", "eval").tqdm
    rig = Rig(replace(task, profile=profile))
    with closing(rig.env):
        identity = Identity(rig, tag)
        store = Store(None if results is None else Path(results).absolute())
        keys = {each: identity.key(each) for cell in cells for each in (cell.reference, cell)}
        wanted = {(keys[c], s): (c, s) for c in keys for s in range(seed, seed + c.episodes)}
        # Seed by seed, so that an interrupted run has something for every cell.
        jobs: list[Job] = [job for name, job in wanted.items() if name not in store.episodes]
        jobs.sort(key=lambda job: job[1])
        saved = len(wanted) - len(jobs)
        if saved:
            logger.info("%d of %d episodes are already in %s", saved, len(wanted), results)
        with (
            tqdm(total=len(wanted), initial=saved, unit=" episodes", disable=not progress) as bar,
            closing(run_jobs(rig, jobs, processes)) as finished,
        ):
            for (cell, its_seed), episode in finished:
                store.add(keys[cell], its_seed, task, cell, episode)
                bar.update()

    def episodes(cell: Cell) -> list[Episode]:
        return [store.episodes[keys[cell], s] for s in range(seed, seed + cell.episodes)]

    rows = [summarize(cell, episodes(cell), episodes(cell.reference)) for cell in cells]
    _warn([store.episodes[name] for name in wanted], rows, rig.max_steps)
    return rows


def _warn(episodes: list[Episode], rows: list[Row], max_steps: int) -> None:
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
    if any(not row.reference_success for row in rows):
        logger.warning(
            "the unchanged policy never succeeded at 1× in %d steps, so there is nothing to "
            "compare with: check --profile and --max-steps",
            max_steps,
        )

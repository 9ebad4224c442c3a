"""The paper's protocol: every cell and its reference, from the same initial states."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from freespeed.errors import require
from freespeed.evaluation.cells import Cell
from freespeed.evaluation.random_factor import seeded_rule
from freespeed.evaluation.runner import open_runner
from freespeed.evaluation.statistics import Row, summarize
from freespeed.evaluation.task import Task
from freespeed.motion.profile_files import load_profile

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
    record: str | os.PathLike[str] | None = None,
) -> list[Row]:
    """Run each of `cells` and the unchanged policy on the same seeds, and return a `Row` for each.

    Args:
        task: The environment, the policy and the profile.
        cells: The rules and rates to run, as `grid` makes them.
        seed: That of the first episode. The others count up from it.
        processes: How many run episodes. Each makes its own environment and policy.
        results: A file to which episodes are added as they end. Those that it holds are not run
            again.
        tag: Names the weights and the scene, to resume a task that does not repeat exactly.
        progress: Show a progress bar on standard error.
        record: A new file for a flight recording of the unchanged policy. Each cell gets one beside
            it.

    Raises:
        FreeSpeedError: An argument is bad, or the environment or the policy failed.
    """
    profile = load_profile(task.profile)
    for cell in cells:
        seeded_rule(cell.rule, profile)
    files: dict[Path, Cell] = {}
    if record is not None:
        require("mcap", "record")
        from freespeed.evaluation.recorded import files_for, record_cell

        files = files_for(cells, Path(record))
    with open_runner(task, seed, processes, results, tag, progress) as runner:
        runs = [x for c in cells for x in (c, c.reference, c.instant)]
        episodes = runner.run([(profile, c, range(seed, seed + c.episodes)) for c in runs])
        learnt = [runner.learnt(profile, cell) for cell in cells]
        runner.warn()
        for path, cell in files.items():
            record_cell(runner, cell, seed, path, progress)
    rows = list(map(summarize, cells, episodes[::3], episodes[1::3], episodes[2::3], learnt))
    if any(not row.reference_success for row in rows):
        logger.warning(
            "the unchanged policy never succeeded at 1× in %d steps, so there is nothing to "
            "compare with: check --profile and --max-steps",
            runner.rig.max_steps,
        )
    return rows

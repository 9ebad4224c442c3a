"""Flight recordings of an evaluation, for `calibrate`, `explain` and `replay`."""

import logging
import re
import time
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from freespeed.engine import events
from freespeed.engine.state import Settings
from freespeed.errors import FreeSpeedError
from freespeed.evaluation.cells import Cell
from freespeed.evaluation.random_factor import RANDOM_FACTOR
from freespeed.evaluation.runner import Runner
from freespeed.evaluation.task import Job
from freespeed.recording.recorder import recorded_engine
from freespeed.service.tick_schedule import TickSchedule

_ONE_FILE_MB = 1e6

logger = logging.getLogger(__name__)


def files_for(cells: Sequence[Cell], path: Path) -> dict[Path, Cell]:
    """New files: `path` for the unchanged policy, and one beside it for each of `cells`."""
    files = {path: Cell("vanilla", 1.0, max((cell.episodes for cell in cells), default=1))}
    for cell in dict.fromkeys(cell for cell in cells if cell != files[path]):
        if cell.rule.startswith(RANDOM_FACTOR):
            logger.info("%s is not recorded, because its draws could not be replayed", cell.rule)
            continue
        rate = "random" if len(cell.rates) > 1 else f"{cell.rates[0]:g}x"
        name = "-".join((path.stem, re.sub(r"[^\w.=]", "-", cell.rule), rate))
        while (own := path.parent / f"{name}{path.suffix}") in files:
            name += "-again"
        files[own] = cell
    for file in files:
        if file.exists() or not file.parent.is_dir():
            why = "it exists already" if file.exists() else f"there is no folder {file.parent}"
            raise FreeSpeedError(f"cannot record to {file}: {why}")
    return files


def record_cell(runner: Runner, cell: Cell, seed: int, path: Path, progress: bool) -> None:
    """Run the episodes of `cell` again, on the seeds from `seed` up, into the new file `path`."""
    rig, now = runner.rig, time.monotonic()
    learnt = runner.warmed_up(rig.profile, cell)
    given = (rig.profile, cell.rule, cell.rates[0], Settings(), TickSchedule())
    with recorded_engine(*given, path, _ONE_FILE_MB, cell.episodes + 1) as engine:
        for number in tqdm(range(cell.episodes), path.name, unit=" episodes", disable=not progress):
            engine.handle(now, events.Remember(learnt))
            engine.handle(now, events.SetRate(cell.rates[0]))
            episode = rig.run(Job(rig.profile, cell, seed + number), engine=engine, began=now)
            now += (max(episode.ticks, rig.max_steps) + 1) / rig.profile.hz
            engine.handle(now, events.DisconnectPolicy())
            engine.handle(now, events.DisconnectDriver())
            engine.handle(now, events.Reset())

"""A flight recording of the unchanged policy, for `calibrate` and `replay`."""

import time
from pathlib import Path

from tqdm import tqdm

from freespeed.engine import events
from freespeed.engine.state import Settings
from freespeed.errors import FreeSpeedError
from freespeed.evaluation.cells import Cell
from freespeed.evaluation.task import Job, Rig
from freespeed.recording.recorder import recorded_engine
from freespeed.service.tick_schedule import TickSchedule

_ONE_FILE_MB = 1e6


def record_reference(rig: Rig, seeds: range, path: Path, progress: bool) -> None:
    """Run an episode for each seed, with no latency, into the new file `path`."""
    if path.exists():
        raise FreeSpeedError(f"cannot record to {path}: it exists already")
    cell, now = Cell("vanilla", 1.0), time.monotonic()
    given = (rig.profile, cell.rule, 1.0, Settings(), TickSchedule())
    with recorded_engine(*given, path, _ONE_FILE_MB, len(seeds) + 1) as engine:
        for seed in tqdm(seeds, "recording", unit=" episodes", disable=not progress):
            episode = rig.run(Job(rig.profile, cell, seed), engine=engine, began=now)
            now += (max(episode.ticks, rig.max_steps) + 1) / rig.profile.hz
            engine.handle(now, events.DisconnectPolicy())
            engine.handle(now, events.DisconnectDriver())
            engine.handle(now, events.Reset())

"""Hold the ceiling of `freespeed explain` against the rate that was measured at 4×.

`python -m benchmarks.closed_loop.explain` records a few episodes of each task at a lower rate, as a
user would, failures included. The measured rates are those in results/real_time.jsonl.
"""

import argparse
import time
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory

from benchmarks.closed_loop import rows
from benchmarks.closed_loop.parts import LATENCY, ON_STATE, task_of
from benchmarks.closed_loop.run import RESULTS
from freespeed.engine import events
from freespeed.engine.state import Settings
from freespeed.evaluation import Cell
from freespeed.evaluation.task import Job, Rig
from freespeed.explain.report import explain
from freespeed.recording.reader import read_runs
from freespeed.recording.recorder import recorded_engine
from freespeed.recording.track import last_track
from freespeed.service.tick_schedule import TickSchedule

FIRST_SEED = 10_000
TOLERANCE = 0.15


def ceiling(rig: Rig, rate: float, episodes: int) -> float:
    """What `explain` says after that many episodes at `rate`, from a robot that was unknown."""
    cell, now = Cell("guarded", rate, episodes, LATENCY), time.monotonic()
    with TemporaryDirectory() as folder:
        file = Path(folder, "flight.mcap")
        given = (rig.profile, cell.rule, rate, Settings(), TickSchedule())
        with recorded_engine(*given, file, 1e6, 1) as engine:
            for seed in range(FIRST_SEED, FIRST_SEED + episodes):
                episode = rig.run(Job(rig.profile, cell, seed), engine=engine, began=now)
                now += episode.ticks / rig.profile.hz + 1
                for event in (events.DisconnectPolicy(), events.DisconnectDriver(), events.Reset()):
                    engine.handle(now, event)
        return explain(last_track(read_runs([file]))).ceiling


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=ON_STATE, default=ON_STATE)
    parser.add_argument("--rates", nargs="+", type=float, default=[1.0, 2.0])
    parser.add_argument("--episodes", type=int, default=5)
    options = parser.parse_args()
    at_4x = (row for row in rows.read(RESULTS, "real_time") if row["rate"] == 4)
    measured = {row["task"]: row["real_time_rate"] for row in at_4x}
    errors: dict[float, list[float]] = {rate: [] for rate in options.rates}
    for name in options.tasks:
        rig, line = Rig(task_of(name)), f"{name:22} measured {measured[name]:.2f}"
        for rate, own in errors.items():
            said = ceiling(rig, rate, options.episodes)
            own.append(said / measured[name] - 1)
            line += f"   from {rate:g}×: {said:.2f} ({own[-1]:+4.0%})"
        print(line, flush=True)
    for rate, own in errors.items():
        near = sum(abs(error) <= TOLERANCE for error in own)
        print(
            f"from {rate:g}×: {near} of {len(own)} within {TOLERANCE:.0%}; median error "
            f"{median(map(abs, own)):.0%}, mean {mean(own):+.0%}, "
            f"from {min(own):+.0%} to {max(own):+.0%}"
        )


if __name__ == "__main__":
    main()

"""Run the closed-loop benchmark, and print its tables: `python -m benchmarks.closed_loop.run`.

Each part that is run replaces its rows in results/. With `--seed` or `--episodes` it is a trial
run, whose tables are only printed. The parts `paper`, `factors` and `constant` run only when named.
So does `tune`, which replaces the profiles in tuned/ with those of `freespeed tune`.
"""

import argparse
import os
import sys
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from benchmarks.closed_loop import pusht, rows
from benchmarks.closed_loop.parts import (
    GUARDED_PARTS,
    HERE,
    PARTS,
    TASKS,
    TUNED,
    Trial,
    task_of,
    tuned_file,
)
from benchmarks.closed_loop.rows import Row
from benchmarks.closed_loop.tables import tables
from freespeed.calibration.output import profile_text
from freespeed.errors import FreeSpeedError
from freespeed.evaluation.runner import open_runner
from freespeed.evaluation.statistics import summarize
from freespeed.motion.profile_files import load_profile
from freespeed.tuning import tune

RESULTS = HERE / "results"


def measure(name: str, trials: list[Trial], seed: int, processes: int, file: Path) -> list[Row]:
    """A row for each trial, against the unchanged policy with no latency, on the same seeds."""
    task, measured = task_of(name), []
    plain = load_profile(task.profile)
    with open_runner(task, seed, processes, file, None, progress=True) as running:
        for cell, profile, label, patch in trials:
            seeds = range(seed, seed + cell.episodes)
            batch = (profile or plain, cell, seeds)
            title = f"{name}, {label or cell.rule}, {cell.rate:g}×, {cell.latency:g} ms"
            if patch:  # It reaches no other process, and the saved episodes know nothing of it.
                with mock.patch(*patch), open_runner(task, seed, 1, None, label, True) as patched:
                    episodes = patched.run([batch], title)
            else:
                episodes = running.run([batch], title)
            row = summarize(cell, *episodes, *running.run([(plain, cell.instant, seeds)], title))
            measured.append({"task": name, "label": label, **asdict(row)})
        running.warn()
    return measured


def run_part(title: str, options: argparse.Namespace, folder: Path) -> None:
    """Measure a part on the tasks that were asked for, and save each one's rows as it ends."""
    part = PARTS[title]
    seed = part.seed if options.seed is None else options.seed
    for name in (name for name in part.tasks if name in options.tasks):
        trials = [t for t in part.trials(name) if not options.rates or t.cell.rate in options.rates]
        if options.episodes is not None:
            trials = [t._replace(cell=replace(t.cell, episodes=options.episodes)) for t in trials]
        if trials:
            measured = measure(name, trials, seed, options.processes, options.episodes_file)
            rows.save(folder, title, name, measured, options.rates)


def write_tuned(options: argparse.Namespace) -> None:
    for name in (name for name in TUNED if name in options.tasks):
        running = {"processes": options.processes, "results": options.episodes_file}
        tuned = tune(task_of(name), latency=0, progress=True, **running)
        text = profile_text(tuned.profile, "Written by `freespeed tune --latency 0`.")
        tuned_file(name).write_text(text)


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=["tune", *PARTS], default=list(GUARDED_PARTS))
    add("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    add("--rates", nargs="+", type=float, help="only these; other rows stay")
    add("--seed", type=int, help="the first seed of a trial run")
    add("--episodes", type=int, help="in each cell of a trial run")
    add("--processes", type=int, default=2)
    add("--episodes-file", type=Path, default="freespeed-eval.jsonl", help="for resuming")
    add("--tables", action="store_true", help="run nothing, and print what is in results/")
    options = parser.parse_args(arguments)
    options.trial_run = options.seed is not None or options.episodes is not None
    if options.trial_run and "tune" in options.parts:
        parser.error("tune has its own seeds and episodes: leave out --seed and --episodes")
    return options


def main(arguments: list[str] | None = None) -> None:
    options = parse(arguments)
    if options.tables:
        print(tables(RESULTS))
        return
    if "pusht" in options.tasks and not pusht.WEIGHTS.is_file():
        print("pusht is skipped: FREESPEED_TEST_DATA names no folder with pusht-policy.npz")
        options.tasks = [name for name in options.tasks if name != "pusht"]
    with TemporaryDirectory() as scratch:
        folder = Path(scratch) if options.trial_run else RESULTS
        for title in options.parts:
            if title == "tune":
                write_tuned(options)
            else:
                run_part(title, options, folder)
        print(tables(folder))


if __name__ == "__main__":
    # The workers inherit this. Their matrices are small, so more threads only take turns.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        main()
    except FreeSpeedError as error:
        sys.exit(str(error))

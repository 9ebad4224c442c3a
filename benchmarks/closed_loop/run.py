"""Run the closed-loop benchmark, and print its tables: `python -m benchmarks.closed_loop.run`.

Each part that is run replaces its rows in results/. `--tables` only prints what is there. The part
`tune` is not run by default: it replaces the profiles in tuned/ with those of `freespeed tune`.
"""

import argparse
import dataclasses
import json
from pathlib import Path

from benchmarks.closed_loop import pusht
from benchmarks.closed_loop.parts import HERE, PARTS, TASKS, Trial, task_of
from benchmarks.closed_loop.tables import tables
from freespeed.calibration.output import profile_text
from freespeed.evaluation.statistics import summarize
from freespeed.evaluation.trials import open_trials
from freespeed.motion.profile_files import load_profile
from freespeed.tuning import tune

RESULTS = HERE / "results"
REPORT_SEED = 100_000
"""Policies were made with seeds below 10,000, and `tune` takes those from 10,000."""


def measure(name: str, trials: list[Trial], seed: int, processes: int, file: Path) -> list[str]:
    """A line of results for each trial, against the unchanged policy on the same seeds."""
    lines = []
    for task in dict.fromkeys(trial.task for trial in trials):
        with open_trials(task, seed, processes, file, None, progress=True) as running:
            for trial in (trial for trial in trials if trial.task == task):
                cell, given = trial.cell, load_profile(task.profile)
                seeds = range(seed, seed + cell.episodes)
                batches = [(trial.profile or given, cell, seeds), (given, cell.reference, seeds)]
                row = summarize(cell, *running.run(batches, f"{name} {cell.rule} {cell.rate:g}"))
                fields = dataclasses.asdict(row) | {"rule": trial.label or cell.rule}
                lines.append(json.dumps(fields) + "\n")
    return lines


def write_tuned(name: str, processes: int, file: Path) -> None:
    tuned = tune(task_of(name), processes=processes, results=file, progress=True)
    text = profile_text(tuned.profile, "Written by `freespeed tune`, with its defaults.")
    (HERE / "tuned" / f"{name}.toml").write_text(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=["tune", *PARTS], default=list(PARTS))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--rates", nargs="+", type=float, help="only these; other rows stay")
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--episodes-file", default="freespeed-eval.jsonl", help="for resuming")
    parser.add_argument("--tables", action="store_true", help="run nothing")
    options = parser.parse_args()
    tasks, file = options.tasks, Path(options.episodes_file)
    if "pusht" in tasks and not (options.tables or pusht.WEIGHTS.is_file()):
        print("pusht is skipped: FREESPEED_TEST_DATA names no folder with pusht-policy.npz")
        tasks.remove("pusht")
    for part in () if options.tables else options.parts:
        for name in tasks:
            if part == "tune":
                write_tuned(name, options.processes, file)
                continue
            trials, path = PARTS[part](name), RESULTS / f"{part}-{name}.jsonl"
            trials = [t for t in trials if not options.rates or t.cell.rate in options.rates]
            if trials:
                kept = path.read_text().splitlines(True) if options.rates and path.exists() else []
                lines = [line for line in kept if json.loads(line)["rate"] not in options.rates]
                seed = 10_000 if part == "factors" else REPORT_SEED
                lines += measure(name, trials, seed, options.processes, file)
                path.write_text("".join(lines))
    print(tables(RESULTS, tuple(TASKS)))


if __name__ == "__main__":
    main()

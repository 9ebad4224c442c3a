"""Run the closed-loop benchmark, and print its tables: `python -m benchmarks.closed_loop.run`.

Each part that is run replaces its rows in results/. `--tables` only prints what is there.
"""

import argparse
import dataclasses
import json
from collections.abc import Callable
from pathlib import Path

from benchmarks.closed_loop.tables import tables
from freespeed.evaluation import Cell, Task, evaluate

HERE = Path(__file__).parent
RESULTS = HERE / "results"
REPORT_SEED = 100_000
"""Policies were made with seeds below 10,000, and rules were tuned on seeds from 10,000."""

SLOW, FAST = (0.2, 0.3, 0.5), (1.5, 2.0, 3.0, 4.0)
TASKS = {"can": 260, "stack": 200, "stack_joints": 200}
"""Each task, and the steps that it may take at 1×."""
ON_INCREMENTS = ("can", "stack")
ABLATIONS = (
    "guarded:lambda=0",
    "guarded:after=0",
    "guarded:reach=1000:spin=1000",
    "guarded:calm=0",
)
"""No cosine gate, no gripper guard, no cap, and no easing before the policy looks."""
FACTORS = (1.0, 1.25, 1.5, 2.0, 2.5, 3.0)
BEST_FACTOR = {1.5: 1.5, 2.0: 1.5, 3.0: 2.0, 4.0: 2.0}
"""For `constant`: the best joint score over both tasks in the part `factors`."""


def _cells(rules: tuple[str, ...], rates: tuple[float, ...], episodes: int) -> list[Cell]:
    return [Cell(rule, rate, episodes) for rule in rules for rate in rates]


def _paper(task: str) -> list[Cell]:
    # Below 1×, `ungated` is `vanilla`, and so is `constant` at the one factor that gives the rate.
    cells = _cells(("vanilla",), SLOW + FAST, 50)
    if task in ON_INCREMENTS:
        cells += _cells(("freespeed",), SLOW + FAST, 50) + _cells(("ungated",), FAST, 50)
    return cells


def _factors(task: str) -> list[Cell]:
    return [
        Cell(f"constant:factor={factor:g}", rate, 6)
        for rate in FAST
        for factor in FACTORS
        if task in ON_INCREMENTS and rate / 3 < factor <= rate
    ]


def _constant(task: str) -> list[Cell]:
    cells = [Cell(f"constant:factor={f:g}", rate, 50) for rate, f in BEST_FACTOR.items()]
    return cells if task in ON_INCREMENTS else []


def _stock(task: str) -> list[Cell]:
    return _cells(("guarded",), (2.0, 4.0), 50) if task in ON_INCREMENTS else []


PARTS: dict[str, Callable[[str], list[Cell]]] = {
    "paper": _paper,
    "factors": _factors,
    "constant": _constant,
    "slow": lambda _: _cells(("guarded",), SLOW, 100),
    "fast": lambda _: _cells(("guarded",), FAST, 100),
    "ablations": lambda _: _cells(ABLATIONS, (4.0,), 50),
    "stock": _stock,
    "latency": lambda _: [Cell("guarded", 2.0, 100, 200.0)],
}


def task_of(name: str, stock: bool = False) -> Task:
    """A task with its policy and profile; with `stock`, inside robosuite's own input range."""
    suffix = "_stock" if stock else ""
    profile = "increments" if name in ON_INCREMENTS else "joints"
    return Task(
        f"benchmarks.closed_loop.tasks:{name}{suffix}",
        f"benchmarks.closed_loop.policies:{name}",
        HERE / "profiles" / f"{profile}{suffix}.toml",
        max_steps=TASKS[name],
        settle_steps=10,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--episodes-file", default="freespeed-eval.jsonl", help="for resuming")
    parser.add_argument("--tables", action="store_true", help="run nothing")
    options = parser.parse_args()
    RESULTS.mkdir(exist_ok=True)
    for part in () if options.tables else options.parts:
        for task in options.tasks:
            if cells := PARTS[part](task):
                rows = evaluate(
                    task_of(task, stock=part == "stock"),
                    cells,
                    seed=10_000 if part == "factors" else REPORT_SEED,
                    processes=options.processes,
                    results=options.episodes_file,
                    progress=True,
                )
                lines = [json.dumps(dataclasses.asdict(row)) + "\n" for row in rows]
                (RESULTS / f"{part}-{task}.jsonl").write_text("".join(lines))
    print(tables(RESULTS, tuple(TASKS)))


if __name__ == "__main__":
    main()

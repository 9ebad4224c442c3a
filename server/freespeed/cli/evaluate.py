"""`freespeed eval`."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from freespeed import evaluation
from freespeed.cli import simulation
from freespeed.cli.options import RULE_HELP, Horizon, parse_rate
from freespeed.cli.simulation import option
from freespeed.errors import require
from freespeed.evaluation.cells import EPISODES, RATES, default_rules
from freespeed.motion.profile_files import load_profile

_EMBEDDED_PROCESSES = 8


def evaluate(
    env: simulation.Env = None,
    policy: simulation.Policy = None,
    profile: simulation.ProfileName = None,
    horizon: Horizon = None,
    rules: Annotated[
        list[str] | None,
        option("RULE,...", f"{RULE_HELP} Also random-factor.", "all that apply but constant"),
    ] = None,
    rates: Annotated[
        list[str] | None,
        option("RATE,...", "1 is always added.", ",".join(f"{rate:g}" for rate in RATES)),
    ] = None,
    random_rate: Annotated[
        bool, typer.Option("--random-rate", help="Also draw one of the rates at every replan.")
    ] = False,
    episodes: Annotated[int, option("N", "For each rule and rate.")] = EPISODES,
    seed: simulation.Seed = 0,
    latency: simulation.Latency = "0",
    max_steps: simulation.MaxSteps = None,
    settle_steps: simulation.SettleSteps = None,
    processes: Annotated[
        int | None,
        option("N", "Each makes its own policy.", "1; one a core for the embedded policy"),
    ] = None,
    results: simulation.Results = Path("freespeed-eval.jsonl"),
    tag: simulation.Tag = None,
    record: Annotated[
        Path | None,
        option("FILE.mcap", "Record the unchanged policy there, and each rule and rate beside it."),
    ] = None,
    plot: Annotated[Path | None, option("FILE", "Draw the results: PNG, SVG or PDF.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a list of rows.")] = False,
) -> None:
    """Find the rates at which a policy still succeeds, in a simulator."""
    task = simulation.task_of(env, policy, profile, horizon, max_steps, settle_steps)
    cells = evaluation.grid(
        _items(rules) or default_rules(load_profile(task.profile)),
        [parse_rate(text) for text in _items(rates)] or RATES,
        episodes,
        simulation.milliseconds(latency),
        random_rate,
    )
    if processes is None:
        # A user's policy may fill a GPU by itself.
        processes = 1 if policy else min(os.cpu_count() or 1, _EMBEDDED_PROCESSES)
    if plot:
        picture = require("freespeed.evaluation.plot", "plot")
        picture.check_path(plot)
    with simulation.take_console() as output:
        rows = evaluation.evaluate(
            task,
            cells,
            seed=seed,
            processes=processes,
            results=results,
            tag=tag,
            progress=True,
            record=record,
        )
        if as_json:
            print(json.dumps(list(map(asdict, rows)), indent=2, allow_nan=False), file=output)
        else:
            print(evaluation.table(rows), file=output)
    if plot:
        picture.draw(rows, plot)


def _items(values: list[str] | None) -> list[str]:
    return [item.strip() for value in values or () for item in value.split(",")]

"""`freespeed eval`."""

import json
import logging
import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, TextIO

import typer

from freespeed import evaluation
from freespeed.cli.options import PROFILE_HELP, RULE_HELP, Horizon, parse_rate
from freespeed.errors import FreeSpeedError, require
from freespeed.evaluation.cells import EPISODES, RATES, default_rules
from freespeed.evaluation.task import EMBEDDED_ENV, EMBEDDED_POLICY, EMBEDDED_PROFILE, MAX_STEPS
from freespeed.motion.profile_files import load_profile

_EMBEDDED_PROCESSES = 8


def _option(metavar: str, text: str, default: str = "") -> Any:
    return typer.Option(help=f"{text} [default: {default}]" if default else text, metavar=metavar)


def evaluate(
    env: Annotated[
        str | None,
        _option("MODULE:FACTORY", "Makes a Gymnasium environment.", "the embedded task"),
    ] = None,
    policy: Annotated[
        str | None, _option("MODULE:FACTORY", "Makes a callable from an observation to a chunk.")
    ] = None,
    profile: Annotated[str | None, _option("NAME|FILE", PROFILE_HELP)] = None,
    horizon: Horizon = None,
    rules: Annotated[
        list[str] | None,
        _option("RULE,...", f"{RULE_HELP} Also random-factor.", "all that apply but constant"),
    ] = None,
    rates: Annotated[
        list[str] | None,
        _option("RATE,...", "1 is always added.", ",".join(f"{rate:g}" for rate in RATES)),
    ] = None,
    random_rate: Annotated[
        bool, typer.Option("--random-rate", help="Also draw one of the rates at every replan.")
    ] = False,
    episodes: Annotated[int, _option("N", "For each rule and rate.")] = EPISODES,
    seed: Annotated[int, _option("N", "The first episode's seed.")] = 0,
    latency: Annotated[float, _option("MS", "Simulate this inference time, with jitter.")] = 0,
    max_steps: Annotated[
        int | None,
        _option("N", "The budget at 1×; it grows below.", f"the TimeLimit, or {MAX_STEPS}"),
    ] = None,
    settle_steps: Annotated[
        int | None, _option("N", "Steps that the environment waits before it reports a success.")
    ] = None,
    processes: Annotated[
        int | None,
        _option("N", "Each makes its own policy.", "1; one a core for the embedded policy"),
    ] = None,
    results: Annotated[
        Path, _option("FILE", "Keeps finished episodes, so that a run can resume.")
    ] = Path("freespeed-eval.jsonl"),
    tag: Annotated[
        str | None, _option("NAME", "Names the weights, to resume a task that never repeats.")
    ] = None,
    plot: Annotated[Path | None, _option("FILE", "Draw the results: PNG, SVG or PDF.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a list of rows.")] = False,
) -> None:
    """Find the rates at which a policy still succeeds, in a simulator."""
    if env not in (None, EMBEDDED_ENV) and not (policy and profile):
        raise FreeSpeedError("--env needs --policy and --profile: ours fit only the embedded task")
    loaded = load_profile(profile or EMBEDDED_PROFILE, horizon=horizon)
    task = evaluation.Task(
        env or EMBEDDED_ENV, policy or EMBEDDED_POLICY, loaded, max_steps, settle_steps
    )
    cells = evaluation.grid(
        _items(rules) or default_rules(loaded),
        [parse_rate(text) for text in _items(rates)] or RATES,
        episodes,
        latency,
        random_rate,
    )
    if processes is None:
        # A user's policy may fill a GPU by itself.
        processes = 1 if policy else min(os.cpu_count() or 1, _EMBEDDED_PROCESSES)
    if plot:
        picture = require("freespeed.evaluation.plot", "plot")
        picture.check_path(plot)
    _show_notes()
    with _take_stdout() as output:
        rows = evaluation.evaluate(
            task, cells, seed=seed, processes=processes, results=results, tag=tag, progress=True
        )
        if as_json:
            print(json.dumps(list(map(asdict, rows)), indent=2, allow_nan=False), file=output)
        else:
            print(evaluation.table(rows), file=output)
    if plot:
        picture.draw(rows, plot)


def _items(values: list[str] | None) -> list[str]:
    return [item.strip() for value in values or () for item in value.split(",")]


def _show_notes() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("note: %(message)s"))
    logger = logging.getLogger(evaluation.__name__)
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False


def _take_stdout() -> TextIO:
    """Standard output for us alone: what a simulator prints, in any process, goes to stderr."""
    ours = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding=sys.stdout.encoding)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return ours

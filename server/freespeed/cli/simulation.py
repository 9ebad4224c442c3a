"""What `freespeed eval` and `freespeed tune` share: options, the task, and the console."""

import logging
import os
import sys
from pathlib import Path
from typing import Annotated, Any, TextIO

import typer

from freespeed import evaluation
from freespeed.cli.options import PROFILE_HELP, parse_seconds
from freespeed.errors import FreeSpeedError
from freespeed.evaluation.cells import MAX_LATENCY
from freespeed.evaluation.task import EMBEDDED_ENV, EMBEDDED_POLICY, EMBEDDED_PROFILE, MAX_STEPS
from freespeed.motion.profile_files import load_profile


def option(metavar: str, text: str, default: str = "") -> Any:
    """One whose help may describe its default."""
    return typer.Option(help=f"{text} [default: {default}]" if default else text, metavar=metavar)


Env = Annotated[
    str | None, option("MODULE:FACTORY", "Makes a Gymnasium environment.", "the embedded task")
]
Policy = Annotated[
    str | None, option("MODULE:FACTORY", "Makes a callable from an observation to a chunk.")
]
ProfileName = Annotated[str | None, option("NAME|FILE", PROFILE_HELP)]
Seed = Annotated[int, option("N", "The first episode's seed.")]
Latency = Annotated[
    str, option("TIME", "The policy's inference time, as in 150ms; 0 if the robot waits for it.")
]
MaxSteps = Annotated[
    int | None, option("N", "The budget at 1×; it grows below.", f"the TimeLimit, or {MAX_STEPS}")
]
SettleSteps = Annotated[
    int | None, option("N", "Steps that the environment waits before it reports a success.")
]
Results = Annotated[Path, option("FILE", "Keeps finished episodes, so that a run can resume.")]
Tag = Annotated[
    str | None, option("NAME", "Names the weights, to resume a task that never repeats.")
]


def milliseconds(latency: str) -> float:
    """A `--latency`. A bare number is milliseconds, unless it could as well be seconds."""
    number = parse_seconds(latency)
    if latency.strip().lower().endswith("s"):
        return round(1000 * number, 6)
    if 0 < number <= MAX_LATENCY / 1000:
        raise FreeSpeedError(f"--latency {number:g} needs a unit: {number:g}s or {number:g}ms")
    return number


def task_of(
    env: str | None,
    policy: str | None,
    profile: str | None,
    horizon: int | None,
    max_steps: int | None,
    settle_steps: int | None,
) -> evaluation.Task:
    """The task that those options name, with its profile loaded."""
    if env not in (None, EMBEDDED_ENV) and not (policy and profile):
        raise FreeSpeedError("--env needs --policy and --profile: ours fit only the embedded task")
    loaded = load_profile(profile or EMBEDDED_PROFILE, horizon=horizon)
    return evaluation.Task(
        env or EMBEDDED_ENV, policy or EMBEDDED_POLICY, loaded, max_steps, settle_steps
    )


def take_console() -> TextIO:
    """Standard output for us alone: notes, and what a simulator prints, go to standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("note: %(message)s"))
    logger = logging.getLogger(evaluation.__name__)
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    ours = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding=sys.stdout.encoding)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return ours

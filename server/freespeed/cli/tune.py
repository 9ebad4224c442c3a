"""`freespeed tune`."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from freespeed import tuning
from freespeed.calibration.output import check_new, profile_text, write_new
from freespeed.cli import trials
from freespeed.cli.options import Horizon
from freespeed.cli.trials import option
from freespeed.evaluation.trials import MAX_PROCESSES
from freespeed.tuning.report import Outcome, keeps_success
from freespeed.tuning.search import EPISODES, SEED


def tune(
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="FILE.toml", help="A new file for the profile."),
    ],
    env: trials.Env = None,
    policy: trials.Policy = None,
    profile: trials.ProfileName = None,
    horizon: Horizon = None,
    episodes: Annotated[
        int, option("N", "For each confirmation. The races before it grow with this.")
    ] = EPISODES,
    seed: trials.Seed = SEED,
    latency: trials.Latency = "0",
    max_steps: trials.MaxSteps = None,
    settle_steps: trials.SettleSteps = None,
    processes: Annotated[
        int | None, option("N", "Each makes its own policy.", "one a core")
    ] = None,
    results: trials.Results = Path("freespeed-tune.jsonl"),
    tag: trials.Tag = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Write the fastest profile at which a policy keeps its success, by trial in a simulator."""
    task = trials.task_of(env, policy, profile, horizon, max_steps, settle_steps)
    late = trials.milliseconds(latency)
    check_new(output)
    with trials.take_console() as console:
        tuned = tuning.tune(
            task,
            episodes=episodes,
            latency=late,
            seed=seed,
            processes=min(os.cpu_count() or 1, MAX_PROCESSES) if processes is None else processes,
            results=results,
            tag=tag,
            progress=True,
        )
        won = tuned.fast.won or tuned.slow.won
        comment = (
            f"The tuning: {'found' if won else 'left as they were'} by "
            f"`freespeed tune` for the policy {json.dumps(task.policy)}, with {late:g} ms of "
            "latency. It holds for that policy on that robot alone. "
            + ("Lags, delays, top speeds and travel times may be measured. " * tuned.fast.won)
            + "All else is as it was given."
        )
        write_new(output, profile_text(tuned.profile, comment))
        if as_json:
            sides = {"fast": _fields(tuned.fast), "slow": _fields(tuned.slow)}
            report = {"output": str(output), "notes": tuned.notes, **sides}
            print(json.dumps(report, indent=2, allow_nan=False), file=console)
        else:
            print(f"{tuning.text(tuned)}\n\nThe profile is in {output}.", file=console)


def _fields(outcome: Outcome) -> dict[str, Any]:
    return {
        "won": outcome.won,
        "keeps_success": all(map(keeps_success, outcome.after)),
        "settings": outcome.settings.fields(),
        "before": list(map(asdict, outcome.before)),
        "after": list(map(asdict, outcome.after)),
    }

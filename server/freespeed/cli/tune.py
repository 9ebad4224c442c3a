"""`freespeed tune`."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from freespeed import tuning
from freespeed.calibration.output import check_new, profile_text, write_new
from freespeed.cli import simulation
from freespeed.cli.options import Horizon, parse_rate
from freespeed.cli.simulation import option
from freespeed.evaluation.runner import MAX_PROCESSES
from freespeed.motion.profile_files import load_profile
from freespeed.tuning.report import Tried, keeps_success
from freespeed.tuning.search import EPISODES, LATENCY, SEED


def tune(
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="FILE.toml", help="A new file for the profile."),
    ],
    env: simulation.Env = None,
    policy: simulation.Policy = None,
    profile: simulation.ProfileName = None,
    horizon: Horizon = None,
    target: Annotated[str, option("RATE", "The rate that the dial will be at.")] = "4",
    episodes: Annotated[
        int, option("N", "For the confirmation. The race before it grows with this.")
    ] = EPISODES,
    seed: simulation.Seed = SEED,
    latency: simulation.Latency = f"{LATENCY:g}ms",
    max_steps: simulation.MaxSteps = None,
    settle_steps: simulation.SettleSteps = None,
    processes: Annotated[
        int | None, option("N", "Each makes its own policy.", "one a core")
    ] = None,
    results: simulation.Results = Path("freespeed-tune.jsonl"),
    tag: simulation.Tag = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Write the fastest profile at which a policy keeps its success, by trial in a simulator."""
    task = simulation.task_of(env, policy, profile, horizon, max_steps, settle_steps)
    rate, late = parse_rate(target), simulation.milliseconds(latency)
    check_new(output)
    with simulation.take_console() as console:
        tuned = tuning.tune(
            task,
            target=rate,
            episodes=episodes,
            latency=late,
            seed=seed,
            processes=min(os.cpu_count() or 1, MAX_PROCESSES) if processes is None else processes,
            results=results,
            tag=tag,
            progress=True,
        )
        measured = tuned.profile.groups != load_profile(task.profile).groups
        comment = (
            f"The tuning for {rate:g}x: {'found' if tuned.won else 'left as it was'} by "
            f"`freespeed tune` for the policy {json.dumps(task.policy)}, with {late:g} ms of "
            "latency. It holds for that policy on that robot alone. "
            + "Lags, delays, top speeds and travel times may be measured. " * measured
            + "All else is as it was given."
        )
        write_new(output, profile_text(tuned.profile, comment))
        if as_json:
            report = {"output": str(output), "notes": tuned.notes, "fast": None, "slow": None}
            sides = {"fast" if rate > 1 else "slow": _fields(tuned)}
            print(json.dumps(report | sides, indent=2, allow_nan=False), file=console)
        else:
            print(f"{tuning.text(tuned)}\nThe profile is in {output}.", file=console)


def _fields(tuned: tuning.Tuned) -> dict[str, Any]:
    def named(tried: Tried) -> dict[str, Any]:
        return {"candidate": tried.name, "settings": tried.settings.fields(), **asdict(tried.row)}

    return {
        "won": tuned.won,
        "keeps_success": keeps_success(tuned.chosen.row),
        "settings": tuned.chosen.settings.fields(),
        "before": [named(tuned.confirmed[0])],
        "after": [named(tuned.chosen)],
        "raced": list(map(named, tuned.raced)),
        "confirmed": list(map(named, tuned.confirmed)),
    }

"""`freespeed retime`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from freespeed.cli import options
from freespeed.cli.options import Horizon, ProfileName, Recording, RuleName, parse_rate
from freespeed.data.episodes import Choice, read_recording
from freespeed.engine.offline import retime_recording
from freespeed.errors import require
from freespeed.motion.profile_files import load_profile
from freespeed.motion.space import Space
from freespeed.tables import write_table


def retime(
    source: Recording,
    profile: ProfileName,
    rate: Annotated[str, typer.Option("--rate", metavar="RATE", help="0.2 to 4, as in 2x or 50%.")],
    rule: RuleName = "guarded",
    horizon: Horizon = None,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE.png", help="Draw inconsistency, stride and gripper over time."),
    ] = None,
    episode: options.EpisodeNumber = None,
    key: options.Key = None,
    columns: options.Columns = None,
    hz: options.SourceHz = None,
    resample: options.Resample = False,
) -> None:
    """Retime a recording as the sidecar would, and print the commands as CSV."""
    loaded, wanted = load_profile(profile, horizon=horizon), parse_rate(rate)
    rows = read_recording(source, Space(loaded), Choice(episode, key, columns, hz, resample))
    result = retime_recording(rows, wanted, loaded, rule)
    if plot:
        with options.plotting(plot):
            require("freespeed.cli.retime_plot", "plot").draw(result, loaded, wanted, rule, plot)
    write_table(sys.stdout, loaded.column_names, result.actions.tolist())
    steps, commands = len(rows), len(result.actions)
    typer.echo(f"{steps} source steps in {commands} commands: {steps / commands:.2f}x", err=True)

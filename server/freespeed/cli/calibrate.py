"""`freespeed calibrate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from freespeed.calibration.findings import amount, findings
from freespeed.calibration.fit import fit
from freespeed.calibration.forecast import RATES, speed_ups
from freespeed.calibration.gains import keep_gains
from freespeed.calibration.inputs import read_sources
from freespeed.calibration.output import profile_text, write_new
from freespeed.calibration.sources import Source
from freespeed.cli import options
from freespeed.cli.options import Horizon, ProfileName
from freespeed.data.episodes import Choice
from freespeed.motion.profile import Profile
from freespeed.motion.profile_files import load_profile

_NAMED_FILES = 5


def calibrate(
    files: Annotated[
        list[Path],
        typer.Argument(
            help=f"Recordings at 1x ({options.SOURCE_HELP}), logged chunks (3-D .npy) or flight "
            "recordings (.mcap).",
            metavar="SOURCE...",
        ),
    ],
    profile: ProfileName,
    horizon: Horizon = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE.toml", help="A new file for the profile."),
    ] = None,
    episode: options.EpisodeNumber = None,
    key: options.Key = None,
    columns: options.Columns = None,
    state_columns: options.StateColumns = None,
    hz: options.SourceHz = None,
    resample: options.Resample = False,
) -> None:
    """Fit a profile's top_step, lambda, gripper thresholds and response to your own recordings.

    Prints the profile as TOML, and on standard error the speed-up to expect at each rate.
    """
    loaded = load_profile(profile, horizon=horizon)
    choice = Choice(episode, key, columns, hz, resample, state_columns)
    given, sources = read_sources(files, loaded, choice)
    fitted, notes = fit(given, sources)
    fitted, dropped = keep_gains(given, fitted, sources)
    before, after = speed_ups(given, sources), speed_ups(fitted, sources)
    text = profile_text(fitted, _comment(given, files, sources, given.hz > loaded.hz))
    if output is None:
        typer.echo(text.encode(), nl=False)
    else:
        write_new(output, text)
    glitchy = [source for source in sources if source.glitches]
    more = sum(source.glitches for source in glitchy[_NAMED_FILES:])
    report = [
        amount(sources),
        *findings(sources),
        *_rate_note(loaded, given),
        *(f"{s.name}: {s.glitches} rows left out as glitches" for s in glitchy[:_NAMED_FILES]),
        *([f"{more} more in other episodes"] if more else []),
        *notes,
        *dropped,
        "",
        "Speed-up to expect from guarded, open loop; `freespeed eval` tells if the task succeeds:",
        "rate    " + "".join(f"{rate:6g}" for rate in RATES),
        "given   " + "".join(f"{before[rate]:6.2f}" for rate in RATES),
        "fitted  " + "".join(f"{after[rate]:6.2f}" for rate in RATES),
    ]
    if any(after[rate] < before[rate] - 0.02 for rate in RATES if rate > 1):
        report.append(
            "The given figures are out of reach: that profile misses grasps, a joint's top "
            "speed or the fingers' time, or has another lag than the robot"
        )
    typer.echo("\n".join(report), err=True)


def _rate_note(loaded: Profile, given: Profile) -> list[str]:
    if given.hz == loaded.hz:
        return []
    lowered = "; max_step and max_change fall to match" if given.hz > loaded.hz else ""
    return [f"hz {loaded.hz:g} -> {given.hz:g}, the rate of the data{lowered}"]


def _comment(given: Profile, files: list[Path], sources: list[Source], lowered: bool) -> str:
    # Quoted as JSON, so that no name can end the comment.
    names = ", ".join(json.dumps(file.name) for file in files[:_NAMED_FILES])
    more = f" and {len(files) - _NAMED_FILES} more" if len(files) > _NAMED_FILES else ""
    following = ", any lag, delay, top_speed or travel_time," * any(s.traces for s in sources)
    return (
        f"top_step, the lambdas{following} and the gripper thresholds: fitted by "
        f"`freespeed calibrate` to {amount(sources)}, from {names}{more}. max_step, "
        f"max_change, max_jump and bounds: unchanged from profile {json.dumps(given.name)}"
        f"{', but for the higher hz' if lowered else ''}."
    )

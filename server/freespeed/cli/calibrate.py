"""`freespeed calibrate`."""

import json
import textwrap
from pathlib import Path
from typing import Annotated

import tomli_w
import typer

from freespeed.calibration.fit import fit
from freespeed.calibration.forecast import RATES, speed_ups
from freespeed.calibration.sources import Source, read_sources
from freespeed.cli.options import Horizon, ProfileName
from freespeed.errors import FreeSpeedError
from freespeed.motion.profile import ENDPOINTS, Profile
from freespeed.motion.profile_files import load_profile
from freespeed.motion.space import Space

_NAMED_FILES = 5


def calibrate(
    files: Annotated[
        list[Path],
        typer.Argument(
            help="Recordings at 1x (CSV or .npy), logged chunks (3-D .npy) or flight recordings "
            "(.mcap).",
            metavar="FILE...",
        ),
    ],
    profile: ProfileName,
    horizon: Horizon = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE.toml", help="A new file for the profile."),
    ] = None,
) -> None:
    """Fit a profile's top_step, lambda and gripper thresholds to your own recordings.

    Prints the profile as TOML, and on standard error the speed-up to expect at each rate.
    """
    given = load_profile(profile, horizon=horizon)
    sources = read_sources(files, Space(given))
    fitted, notes = fit(given, sources)
    before, after = speed_ups(given, sources), speed_ups(fitted, sources)
    text = _comment(given, sources) + _toml(fitted)
    if output is None:
        typer.echo(text.encode(), nl=False)
    else:
        try:
            with output.open("x", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            raise FreeSpeedError(f"cannot write {output}: {error.strerror}") from None
    report = [
        *(f"{s.name}: {s.glitches} rows left out as glitches" for s in sources if s.glitches),
        *notes,
        "",
        "Speed-up to expect from guarded, open loop; `freespeed eval` tells if the task succeeds:",
        "rate    " + "".join(f"{rate:6g}" for rate in RATES),
        "given   " + "".join(f"{before[rate]:6.2f}" for rate in RATES),
        "fitted  " + "".join(f"{after[rate]:6.2f}" for rate in RATES),
    ]
    typer.echo("\n".join(report), err=True)


def _comment(given: Profile, sources: list[Source]) -> str:
    # Quoted as JSON, so that no name can end the comment.
    names = ", ".join(json.dumps(Path(source.name).name) for source in sources[:_NAMED_FILES])
    more = f" and {len(sources) - _NAMED_FILES} more" if len(sources) > _NAMED_FILES else ""
    steps = sum(len(stretch.rows) for source in sources for stretch in source.stretches)
    text = (
        f"top_step, the lambdas and the gripper thresholds: fitted by `freespeed calibrate` to "
        f"{steps} source steps in {names}{more}. max_step, max_change, max_jump and bounds: "
        f"unchanged from profile {json.dumps(given.name)}."
    )
    lines = textwrap.wrap(text, 98, break_on_hyphens=False, break_long_words=False)
    return "".join(f"# {line}\n" for line in lines)


def _toml(profile: Profile) -> str:
    fields = {name: value for name, value in profile.fields().items() if value}
    if profile.tuning.endpoints == ENDPOINTS:
        del fields["tuning"]["endpoints"]
    return tomli_w.dumps(fields)

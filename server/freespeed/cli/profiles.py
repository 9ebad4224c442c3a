"""`freespeed profiles`."""

import json
import os
from pathlib import Path
from typing import Annotated

import typer

from freespeed.cli import options
from freespeed.cli.connection import Connection, connecting
from freespeed.errors import FreeSpeedError
from freespeed.motion.profile_files import built_in_profiles, load_profile, validate_profile


@connecting
def profiles(
    connection: Connection,
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="[NAME|FILE]", help="A name to print, a file to check, or the draft's name."
        ),
    ] = None,
    source: Annotated[
        Path | None,
        typer.Option(
            "--from", metavar="SOURCE", help=f"Print a draft for this data: {options.SOURCE_HELP}."
        ),
    ] = None,
    episode: options.EpisodeNumber = None,
    key: options.Key = None,
    columns: options.Columns = None,
    state_columns: options.StateColumns = None,
    hz: options.SourceHz = None,
    learned: Annotated[
        bool, typer.Option("--learned", help="Print a sidecar's profile, with what it has learnt.")
    ] = False,
) -> None:
    """List the built-in profiles, print one to start from, draft one from data, or check a file."""
    if learned:
        if name or source:
            raise FreeSpeedError("--learned prints a sidecar's profile: give no name and no --from")
        typer.echo(_learned_profile(connection, key).encode(), nl=False)
        return
    if source:
        from freespeed.calibration.draft import draft
        from freespeed.data.episodes import Choice, read_episodes

        choice = Choice(episode, key, columns, hz, state_columns=state_columns)
        text, notes = draft(
            list(read_episodes(source, None, choice)), name or source.resolve().stem
        )
        typer.echo(text.encode(), nl=False)
        typer.echo("\n".join(notes), err=True)
        return
    if (episode, key, columns, state_columns, hz) != (None,) * 5:
        raise FreeSpeedError("--episode, --key, --columns, --state-columns and --hz go with --from")
    files = built_in_profiles()
    if name in files:
        typer.echo(files[name].read_text(encoding="utf-8"), nl=False)
        return
    listed = [load_profile(each) for each in ([name] if name else files)]
    typer.echo(f"{'profile':<16}{'columns':>7}{'Hz':>5}{'horizon':>9}  description")
    for p in listed:
        typer.echo(f"{p.name:<16}{p.width:>7}{p.hz:>5g}{p.horizon:>9}  {p.description}")


def _learned_profile(connection: Connection, key: str | None) -> str:
    """The running sidecar's profile as TOML, under a comment that says what it has learnt.

    The command's own `--key` hides the connection's, so here it is the certificate's `key`.
    """
    from freespeed.calibration.output import profile_text

    if key := key or os.environ.get("FREESPEED_KEY"):
        connection = connection._replace(key=Path(key))
    with connection.operator() as operator:
        now = operator.status()
    learnt = ", ".join(f"{x.name} of {json.dumps(x.group)}" for x in now.figures if x.learnt)
    comment = (
        f"Learnt from the measured state: {learnt}. This profile states them."
        if learnt
        else "Nothing has been learnt yet. That needs a robot that moves and reports its state."
    )
    return profile_text(validate_profile(now.learnt_profile_fields, now.profile), comment)

"""`freespeed explain`."""

from pathlib import Path
from typing import Annotated

import msgspec
import typer

from freespeed.cli.connection import Connection, connecting
from freespeed.explain import report
from freespeed.explain.track import Track
from freespeed.recording.reader import read_runs
from freespeed.recording.track import last_track


@connecting
def explain(
    connection: Connection,
    files: Annotated[
        list[Path] | None,
        typer.Argument(help="A flight recording, instead of a sidecar.", metavar="[FILE.mcap]..."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Say the highest rate within reach, where the time goes, and what would raise it.

    Run an episode first, at any rate. This moves nothing and changes nothing.
    """
    if files:
        track = last_track(read_runs(files))
    else:
        with connection.operator() as operator:
            track = Track.from_json(operator.track())
    found = report.explain(track)
    typer.echo(msgspec.json.encode(found) if as_json else "\n".join(found.lines()))

"""`freespeed explain`."""

from pathlib import Path
from typing import Annotated

import typer

from freespeed.cli.connection import Connection, connecting
from freespeed.errors import require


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
    import msgspec

    from freespeed.explain import report
    from freespeed.explain.track import Track

    if files:
        runs = require("freespeed.recording.reader", "record").read_runs(files)
        track = require("freespeed.recording.track", "record").last_track(runs)
    else:
        with connection.operator() as operator:
            track = Track.from_json(operator.track())
    found = report.explain(track)
    typer.echo(msgspec.json.encode(found) if as_json else "\n".join(found.lines()))

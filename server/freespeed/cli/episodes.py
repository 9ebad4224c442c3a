"""The commands around an episode's outcome: reset and episodes."""

import json
import sys
from dataclasses import asdict, fields
from datetime import datetime, timezone
from pathlib import Path
from typing import Annotated

import typer

from freespeed import words
from freespeed.cli.connection import Connection, connecting
from freespeed.errors import FreeSpeedError
from freespeed.tables import write_table
from freespeed_client import Episodes, LoggedEpisode, ResetAnswer

_OUTCOME = "success|failure|discard"
_SHOWN, _ALL = 5, 2**31


@connecting
def reset(
    connection: Connection,
    outcome: Annotated[
        str | None, typer.Option(metavar=_OUTCOME, help="How the episode that ends has gone.")
    ] = None,
) -> None:
    """Start a new episode: drop all that is queued, and keep the rate."""
    with connection.operator() as operator:
        answer = operator.reset(outcome)
    typer.echo(f"episode {answer:d}")
    if outcome:
        if answer.logged:
            typer.echo(f"logged {words.episode(answer.logged)}")
        warn_of(answer)


@connecting
def episodes(
    connection: Connection,
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="Read this log, and ask no sidecar.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print all as one JSON object.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print a row for each episode.")] = False,
    correct: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="NUMBER|last OUTCOME", help="First change an episode's outcome."),
    ] = None,
) -> None:
    """Show the success and the cycle time at each rate, from the sidecar's episode log."""
    if as_json and as_csv:
        raise FreeSpeedError("give either --json or --csv")
    if file and correct:
        raise FreeSpeedError("--correct needs the running sidecar, and no file")
    latest = _ALL if as_json or as_csv else _SHOWN
    if file:
        report = _read(file, latest)
    else:
        with connection.operator() as operator:
            if correct:
                operator.set_outcome(correct[1], _number(correct[0]))
            report = operator.episodes(latest)
    if as_json:
        typer.echo(json.dumps(asdict(report)))
    elif as_csv:
        _write_csv(report.latest)
    elif report.latest:
        typer.echo("\n".join([*table_lines(report), "", *map(words.episode, report.latest)]))
    else:
        typer.echo("No episode is logged yet. End one with `freespeed reset --outcome success`.")
    if report.storage_problem:
        typer.echo(f"warning: a restart may forget episodes: {report.storage_problem}", err=True)


def warn_of(answer: ResetAnswer) -> None:
    """Say so if the outcome of a reset was not logged, or not stored."""
    if not answer.logged:
        typer.echo(
            "warning: nothing has moved since the last outcome, so this one was not logged; "
            "`freespeed episodes --correct last OUTCOME` changes the last",
            err=True,
        )
    elif answer.storage_problem:
        typer.echo(f"warning: a restart may forget this: {answer.storage_problem}", err=True)


def table_lines(report: Episodes) -> list[str]:
    """The table of rates, and what it leaves out."""
    rows = words.rates_table(report)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.rjust, row, widths)) for row in rows]
    return lines + words.left_out(report)


def _read(file: Path, latest: int) -> Episodes:
    from freespeed.engine.rates import Rates
    from freespeed.motion.rates import MAX_RATE
    from freespeed.service import wire
    from freespeed.service.logs import logging_to_stderr
    from freespeed.service.stored_log import StoredLog

    with logging_to_stderr("warning"):
        (stored := StoredLog()).read(file)
    return Episodes.from_message(wire.episodes(stored, Rates.starting(1.0, MAX_RATE), latest))


def _number(text: str) -> int | None:
    digits = text.removeprefix("#")
    if text != "last" and not (digits.isdecimal() and len(digits) < 16):
        raise FreeSpeedError(f"--correct takes an episode's number or 'last', not {text!r:.60}")
    return None if text == "last" else int(digits)


def _write_csv(logged: tuple[LoggedEpisode, ...]) -> None:
    names = [item.name for item in fields(LoggedEpisode) if item.name != "caps"]
    caps = sorted({cap for episode in logged for cap in episode.caps})
    rows = []
    for episode in logged:
        ended = datetime.fromtimestamp(episode.ended, timezone.utc).isoformat(timespec="seconds")
        values = vars(episode) | {"ended": ended}
        rows.append([*(values[x] for x in names), *(episode.caps.get(x, 0) for x in caps)])
    write_table(sys.stdout, [*names, *(f"cap_{cap}" for cap in caps)], rows)

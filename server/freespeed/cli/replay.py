"""`freespeed replay`."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from freespeed.cli.options import RULE_HELP, parse_rate, plotting
from freespeed.errors import FreeSpeedError, require
from freespeed.motion.rates import MAX_RATE, MIN_RATE
from freespeed.recording.export import export
from freespeed.recording.format import RELEASE
from freespeed.recording.reader import Run, read_runs
from freespeed.recording.replay import confirm
from freespeed.recording.summary import summarize
from freespeed.recording.timeline import Moment, timeline
from freespeed.recording.what_if import WhatIf
from freespeed.tables import write_table


def replay(
    files: Annotated[
        list[Path], typer.Argument(help="From `serve --record`, in any order.", metavar="FILE...")
    ],
    rule: Annotated[str | None, typer.Option("--rule", help=RULE_HELP, metavar="RULE")] = None,
    rate: Annotated[
        str | None, typer.Option("--rate", metavar="RATE", help="0.2 to 4, as in 2x or 50%.")
    ] = None,
    summary: Annotated[
        bool, typer.Option("--summary", help="Say where the time of each episode went.")
    ] = False,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE.png", help="Draw rate, stride, what binds, commands and state."),
    ] = None,
    export: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A new .csv or .parquet file for commands and state."),
    ] = None,
    episode: Annotated[
        int | None, typer.Option(metavar="N", help="Only this episode, for those three.")
    ] = None,
) -> None:
    """Run a flight recording through the engine again, and confirm the same commands.

    With --rule or --rate, print as CSV what would have been sent instead. With --summary, --plot or
    --export, show what was sent.
    """
    looks = summary or plot or export
    if looks and (rule or rate):
        raise FreeSpeedError("--summary, --plot and --export take neither --rule nor --rate")
    if episode is not None and not looks:
        raise FreeSpeedError("--episode goes with --summary, --plot or --export")
    wanted = None if rate is None else parse_rate(rate)
    if wanted == 0:
        raise FreeSpeedError(f"rate 0 is a pause, which never ends: use {MIN_RATE} to {MAX_RATE:g}")
    runs = read_runs(files)
    if looks:
        _look(runs, summary, plot, export, episode)
    elif rule is None and wanted is None:
        _confirm(runs)
    else:
        _show(runs, rule, wanted)


def _confirm(runs: list[Run]) -> None:
    confirmed = unchecked = 0
    for run in runs:
        verdict = confirm(run)
        typer.echo(f"{_name(run)}: {verdict.confirmed} commands are the same")
        _tell_losses(run, err=False)
        if verdict.unchecked:
            typer.echo(
                f"  {verdict.unchecked} commands were not checked: "
                "after missing entries, a replay can begin again only at a reset"
            )
        if verdict.difference:
            release = run.header.release
            other = "" if release == RELEASE else f" (recorded by {release!r}; this is {RELEASE})"
            raise FreeSpeedError(f"the replay differs in {verdict.difference}{other}")
        confirmed, unchecked = confirmed + verdict.confirmed, unchecked + verdict.unchecked
    if unchecked and not confirmed:
        raise FreeSpeedError("no command could be checked: give the earlier files of the run too")


def _show(runs: list[Run], rule: str | None, rate: float | None) -> None:
    names = _column_names(runs)
    what_ifs = [WhatIf(run, rule, rate) for run in runs]
    rows: Iterator[list[float]] = (
        [number, episode, round(seconds, 6), command.rate, command.stride, *(command.action or ())]
        for number, what_if in enumerate(what_ifs, 1)
        for seconds, episode, command in what_if.commands()
    )
    write_table(sys.stdout, ["run", "episode", "seconds", "rate", "stride", *names], rows)
    for run, what_if in zip(runs, what_ifs, strict=True):
        typer.echo(f"{_name(run)}, open loop and without holds:", err=True)
        for label, motion in (("recorded", what_if.recorded), ("replayed", what_if.replayed)):
            speed = motion.source_steps / run.profile.hz / motion.seconds if motion.seconds else 0
            typer.echo(
                f"  {label}: {motion.source_steps:.0f} source steps in {motion.commands} commands, "
                f"{motion.seconds:.2f} s: {speed:.2f}x",
                err=True,
            )
        if what_if.refused:
            typer.echo(f"  {what_if.refused} chunks were refused and left out", err=True)
        _tell_losses(run, err=True)


def _look(
    runs: list[Run], summary: bool, plot: Path | None, table: Path | None, episode: int | None
) -> None:
    names = _column_names(runs) if plot or table else []
    kept, found = [], False
    for run in runs:
        moments: Iterable[Moment] = (m for m in timeline(run) if episode in (None, m.episode))
        if plot or table:
            kept.append(moments := list(moments))
        lines = [f"  {line}" for line in summarize(moments, run.profile.hz)]
        found |= bool(lines)
        if summary and lines:
            typer.echo("\n".join([f"{_name(run)}:", *lines]))
        _tell_losses(run, err=not summary)
    if not found:
        which = "" if episode is None else f" of episode {episode}"
        raise FreeSpeedError(f"the recording has no commands{which}")
    if table:
        export(kept, names, table)
    if plot:
        with plotting(plot):
            require("freespeed.recording.plot", "plot").draw(kept, runs[0].profile, plot)


def _column_names(runs: list[Run]) -> list[str]:
    names = runs[0].profile.column_names
    if any(run.profile.column_names != names for run in runs):
        raise FreeSpeedError("the files have different columns: replay one profile's at a time")
    return names


def _name(run: Run) -> str:
    first, *rest = run.files.values()
    return f"{first} to {rest[-1].name}" if rest else str(first)


def _tell_losses(run: Run, err: bool) -> None:
    for path in sorted(run.cut_short):
        cut = "is cut short, or still being written: read as far as it goes"
        typer.echo(f"  {path.name} {cut}", err=err)
    if run.missing:
        where = "they are in files not given, or in a marked gap"
        typer.echo(f"  {run.missing} entries are missing: {where}", err=err)

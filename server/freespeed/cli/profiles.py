"""`freespeed profiles`."""

from typing import Annotated

import typer

from freespeed.motion.profile_files import built_in_profiles, load_profile


def profiles(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[NAME|FILE]", help="A name to print, or a file to check."),
    ] = None,
) -> None:
    """List the built-in profiles, print one to start your own from, or check a file."""
    files = built_in_profiles()
    if name in files:
        typer.echo(files[name].read_text(encoding="utf-8"), nl=False)
        return
    listed = [load_profile(each) for each in ([name] if name else files)]
    typer.echo(f"{'profile':<16}{'columns':>7}{'Hz':>5}{'horizon':>9}  description")
    for p in listed:
        typer.echo(f"{p.name:<16}{p.width:>7}{p.hz:>5g}{p.horizon:>9}  {p.description}")

"""`freespeed check-driver`."""

import json
from collections import Counter
from typing import Annotated

import typer

from freespeed.cli.options import ProfileName, parse_seconds
from freespeed.errors import FreeSpeedError
from freespeed.motion.profile_files import load_profile

# Not the sidecar's port, which a real robot's driver may be trying to reach.
_ADDRESS = "127.0.0.1:50061"
_LONGEST_TIMEOUT = 3600


def check_driver(
    profile: ProfileName,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where the driver connects; loopback only.")
    ] = _ADDRESS,
    hz: Annotated[
        float | None,
        typer.Option(
            metavar="N", help="Ticks a second, unless the driver says. [default: the profile's]"
        ),
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="RULE", help="Try only this rule. May be repeated.")
    ] = None,
    timeout: Annotated[
        float,
        typer.Option(
            parser=parse_seconds, metavar="TIME", help="How long the driver may take to come back."
        ),
    ] = 10.0,
    yes: Annotated[
        bool, typer.Option("--yes", help="The robot is simulated: send motion without asking.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON lines.")] = False,
) -> None:
    """Pose as a sidecar, and try a driver on each rule of the stream.

    It moves the robot, also with commands that must not run, so use a simulated one. Start the
    driver once the check is listening. The exit code is 1 if a rule is broken.
    """
    from freespeed.driver_check.checks import CHECKS
    from freespeed.driver_check.stand_in import StandIn
    from freespeed.driver_check.verdicts import Verdict, check
    from freespeed.service.addresses import Address

    if unknown := [rule for rule in only or () if rule not in CHECKS]:
        raise FreeSpeedError(f"there is no rule {unknown[0]!r}; use: {', '.join(CHECKS)}")
    if not 0 < timeout <= _LONGEST_TIMEOUT:
        raise FreeSpeedError(f"--timeout must be above 0 and at most {_LONGEST_TIMEOUT} seconds")
    stand_in, address = StandIn(load_profile(profile), hz, timeout), Address.parse(listen)
    if not yes:
        _ask(listen)
    counts = Counter[Verdict]()
    with stand_in.serving(address) as listening:
        typer.echo(f"waiting for a driver at {listening}", err=True)
        for finding in check(stand_in, only or ()):
            counts[finding.verdict] += 1
            line = f"{finding.rule:<18}{finding.verdict.value:<13}{finding.detail}"
            typer.echo(json.dumps(finding._asdict()) if as_json else line)
    typer.echo(", ".join(f"{counts[verdict]} {verdict.value}" for verdict in Verdict), err=True)
    if counts[Verdict.BROKEN]:
        raise typer.Exit(1)


def _ask(address: str) -> None:
    question = (
        f"The first driver that connects to {address} gets motion and gripper commands, and a "
        "faulty one may not stop.\nIs its robot simulated?"
    )
    try:
        typer.confirm(question, abort=True, err=True)
    except typer.Abort:
        raise FreeSpeedError(
            "nothing was sent: for a simulated robot, say y or pass --yes"
        ) from None

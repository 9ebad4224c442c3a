"""The operator's commands: rate, pause, resume, reset and status."""

import json
import os
from typing import Annotated

import typer

from freespeed.cli.connection import Connection, connecting
from freespeed.cli.options import parse_rate
from freespeed_client import OperatorClient, Status


def _operator(connection: Connection) -> OperatorClient:
    user = os.environ.get("USER")
    return OperatorClient(connection.address, user=user, **connection.credentials())


def _say(rate: float) -> None:
    typer.echo(f"rate {rate:g}x" if rate else "paused")


@connecting
def rate(
    connection: Connection,
    value: Annotated[str, typer.Argument(metavar="RATE", help="0.2 to 4, as in 2, 2x or 50%.")],
) -> None:
    """Change the rate, from the next tick on. 0 pauses."""
    wanted = parse_rate(value)
    with _operator(connection) as operator:
        _say(operator.set_rate(wanted))


@connecting
def pause(connection: Connection) -> None:
    """Stop on the path within 0.2 s. This is not an emergency stop."""
    with _operator(connection) as operator:
        _say(operator.set_rate(0))


@connecting
def resume(connection: Connection) -> None:
    """Go on at the rate before the pause, from a fresh chunk."""
    with _operator(connection) as operator:
        _say(operator.resume())


@connecting
def reset(connection: Connection) -> None:
    """Start a new episode: drop all that is queued, and keep the rate."""
    with _operator(connection) as operator:
        typer.echo(f"episode {operator.reset()}")


@connecting
def status(
    connection: Connection,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show the state, the commanded and realized rate, and what limits the speed."""
    with _operator(connection) as operator:
        now = operator.status()
    if as_json:
        typer.echo(json.dumps(now.as_dict()))
    else:
        typer.echo("\n".join(f"{name:<15}{text}" for name, text in _lines(now).items() if text))


def _lines(now: Status) -> dict[str, str]:
    why = f" ({now.hold_reason})" if now.hold_reason not in ("", now.state) else ""
    latency = f", {now.policy_latency * 1000:.0f} ms a reply" if now.policy_latency else ""
    return {
        "state": (now.state + why).replace("_", " "),
        "commanded rate": f"{now.commanded_rate:g}x",
        "realized rate": f"{now.realized_rate:.2f}x",
        "limited by": "" if now.limited_by == "none" else now.limited_by.replace("_", " "),
        "inconsistency": f"{now.inconsistency:.3f}",
        "profile": f"{now.profile}, {now.policy_hz:g} Hz, horizon {now.horizon}",
        "rule": now.rule,
        "episode": f"{now.episode}, at source step {now.source_position:.1f}",
        "policy": f"connected{latency}" if now.policy_connected else "not connected",
        "driver": f"connected, {now.driver_hz:g} Hz" if now.driver_connected else "not connected",
        "problem": now.problem,
    }

"""The operator's commands: rate, pause, resume, limit and status."""

import json
from typing import Annotated

import typer

from freespeed.cli.connection import Connection, connecting
from freespeed.cli.options import parse_rate
from freespeed.errors import FreeSpeedError
from freespeed_client import Figure, Limit, LimitAnswer, RateAnswer, Status

_RESPONSES = {
    "unchecked": "unchecked: the robot has not been measured in motion yet",
    "agrees": "agrees with the measured state",
    "disagrees": "disagrees with the measured state, so it is not used; "
    "correct the state's columns, or any lag or response in the profile",
}


def _say(text: str, answer: RateAnswer | LimitAnswer) -> None:
    typer.echo(text)
    if answer.storage_problem:
        typer.echo(f"warning: a restart may forget this: {answer.storage_problem}", err=True)


def _running(answer: RateAnswer) -> str:
    return f"rate {answer:g}x" + (f"; {_held(answer)}" if answer.binding_limit else "")


def _held(now: RateAnswer | LimitAnswer | Status) -> str:
    return f"the limit {now.binding_limit!r} allows {now.allowed_rate:g}x"


@connecting
def rate(
    connection: Connection,
    value: Annotated[str, typer.Argument(metavar="RATE", help="0.2 to 4, as in 2, 2x or 50%.")],
) -> None:
    """Change the rate, from the next tick on. 0 pauses, and only `resume` ends a pause."""
    wanted = parse_rate(value)
    with connection.operator() as operator:
        answer = operator.set_rate(wanted)
    if wanted and answer.paused:
        _say(f"still paused; `freespeed resume` will go on at {answer.resume_rate:g}x", answer)
    else:
        _say(_running(answer) if wanted else "paused", answer)


@connecting
def pause(connection: Connection) -> None:
    """Stop on the path within 0.2 s. This is not an emergency stop."""
    with connection.operator() as operator:
        _say("paused", operator.pause())


@connecting
def resume(connection: Connection) -> None:
    """End a pause, and go on at the last rate, from a fresh chunk."""
    with connection.operator() as operator:
        answer = operator.resume()
    _say(_running(answer), answer)


@connecting
def limit(
    connection: Connection,
    name: Annotated[str, typer.Argument(metavar="NAME", help="Whose limit it is.")],
    value: Annotated[
        str | None, typer.Argument(metavar="[RATE]", help="0 to 4, as in 0.3 or 30%.")
    ] = None,
    lease: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Set it again within this time.")
    ] = None,
    fallback: Annotated[
        str | None, typer.Option(metavar="RATE", help="The limit once that is over. [default: 0]")
    ] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Take the limit away.")] = False,
) -> None:
    """Set a named ceiling on the rate. The lowest wins. This is not a safety-rated function."""
    if (value, lease, fallback) != (None, None, None) if clear else value is None:
        raise FreeSpeedError("give either a rate, with any --lease and --fallback, or --clear")
    with connection.operator() as operator:
        if value is None:
            answer = operator.clear_limit(name)
            done = f"cleared the limit {name!r}" if answer.existed else f"no limit {name!r} was set"
        else:
            ceiling, then = parse_rate(value), parse_rate(fallback or "0")
            answer = operator.limit(name, ceiling, lease, then)
            done = f"limit {name!r} {ceiling:g}x" + (
                f" for {lease:g} s, then {then:g}x" if lease else ""
            )
    outcome = _held(answer) if answer.binding_limit else f"rate {answer.allowed_rate:g}x"
    _say(f"{done}; {'still paused' if answer.paused else outcome}", answer)


@connecting
def status(
    connection: Connection,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show the state, the commanded and realized rate, and what limits the speed."""
    with connection.operator() as operator:
        now = operator.status()
    if as_json:
        typer.echo(json.dumps(now.as_dict()))
    else:
        typer.echo("\n".join(f"{name:<15}{text}" for name, text in _lines(now) if text))


def _lines(now: Status) -> list[tuple[str, str]]:
    why = f" ({now.hold_reason})" if now.hold_reason not in ("", now.state) else ""
    latency = f", {now.policy_latency * 1000:.0f} ms a reply" if now.policy_latency else ""
    return [
        ("state", (now.state + why).replace("_", " ")),
        ("paused because", now.pause_cause),
        ("commanded rate", f"{now.commanded_rate:g}x"),
        ("resumes at", "" if now.commanded_rate else f"{now.resume_rate:g}x"),
        ("realized rate", f"{now.realized_rate:.2f}x"),
        ("limited by", _cause(now)),
        *(("limit", _describe(limit, now.binding_limit)) for limit in now.limits),
        ("inconsistency", f"{now.inconsistency:.3f}"),
        ("profile", f"{now.profile}, {now.policy_hz:g} Hz, horizon {now.horizon}"),
        ("rule", now.rule),
        ("response", _RESPONSES.get(now.response, "")),
        *((figure.name.replace("_", " "), _figure(figure)) for figure in now.figures),
        ("episode", f"{now.episode}, at source step {now.source_position:.1f}"),
        ("policy", f"connected{latency}" if now.policy_connected else "not connected"),
        ("driver", f"connected, {now.driver_hz:g} Hz" if now.driver_connected else "not connected"),
        ("problem", now.problem and f"{now.problem} ({now.problem_age:.0f} s ago)"),
        ("not stored", now.storage_problem),
    ]


def _cause(now: Status) -> str:
    taken = f"{now.driver_measured_hz:.1f} of {now.driver_hz:g}"
    figures = {
        "limit": _held(now),
        "approach": "the last stretch before a grasp",
        "contact": "something holds the arm back",
        "lead": "a faster command would pass the policy's own targets",
        "top_speed": "the arm can go no faster",
        "slow_driver": f"it takes {taken} commands a second",
    }
    if now.policy_latency:
        figures["policy_latency"] = f"a reply takes {now.policy_latency * 1000:.0f} ms"
    elif now.policy_wait:
        figures["policy_latency"] = f"the robot waited {now.policy_wait * 1000:.0f} ms for a chunk"
    figure = f" ({figures[now.limited_by]})" if now.limited_by in figures else ""
    return "" if now.limited_by == "none" else now.limited_by.replace("_", " ") + figure


def _figure(figure: Figure) -> str:
    speed = figure.name == "top_speed"
    values = ", ".join("unknown" if speed and not x else f"{x:g}" for x in figure.values)
    source = "learnt" if figure.learnt else "stated"
    return f"{figure.group!r} {values} {'a second' if speed else 's'} ({source})"


def _describe(limit: Limit, binding: str) -> str:
    text = f"{limit.name!r} {limit.rate:g}x"
    if limit.state == "awaited":
        text += ", required and not set"
    elif limit.state == "lapsed":
        text += f", its lease of {limit.lease:g} s has lapsed"
    elif limit.lease:
        text += f", {limit.lease_left:.1f} of {limit.lease:g} s left, then {limit.fallback:g}x"
    return text + (" (binds)" if limit.name == binding else "")

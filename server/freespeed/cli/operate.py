"""The operator's commands: rate, pause, resume, limit and status."""

import json
from typing import Annotated

import typer

from freespeed import words
from freespeed.cli.connection import Connection, connecting
from freespeed.cli.options import parse_rate, parse_seconds
from freespeed.errors import FreeSpeedError
from freespeed_client import LimitAnswer, RateAnswer, Status


def _say(text: str, answer: RateAnswer | LimitAnswer) -> None:
    typer.echo(text)
    if answer.storage_problem:
        typer.echo(f"warning: a restart may forget this: {answer.storage_problem}", err=True)


def _running(answer: RateAnswer) -> str:
    return f"rate {answer:g}x" + (f"; {_held(answer)}" if answer.binding_limit else "")


def _held(now: RateAnswer | LimitAnswer) -> str:
    return words.allowance(now.binding_limit, now.allowed_rate)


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
        float | None,
        typer.Option(parser=parse_seconds, metavar="TIME", help="Set it again within this time."),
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
    cause = words.cause(now)
    return [
        ("state", (now.state + why).replace("_", " ")),
        ("paused because", now.pause_cause),
        ("commanded rate", f"{now.commanded_rate:g}x"),
        ("resumes at", "" if now.commanded_rate else f"{now.resume_rate:g}x"),
        ("realized rate", f"{now.realized_rate:.2f}x"),
        ("limited by", cause and f"{now.limited_by.replace('_', ' ')} ({cause})"),
        *(("limit", words.limit(limit, now.binding_limit)) for limit in now.limits),
        ("inconsistency", f"{now.inconsistency:.3f}"),
        ("profile", f"{now.profile}, {now.policy_hz:g} Hz, horizon {now.horizon}"),
        ("rule", now.rule),
        ("response", "" if now.response == "none" else words.RESPONSES[now.response]),
        *((figure.name.replace("_", " "), words.figure(figure)) for figure in now.figures),
        ("episode", f"{now.episode}, at source step {now.source_position:.1f}"),
        ("policy", words.policy(now)),
        ("driver", words.driver(now)),
        ("problem", words.problem(now.problem, now.problem_age)),
        ("not stored", now.storage_problem),
    ]

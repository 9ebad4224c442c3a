"""`freespeed demo`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

from freespeed.cli.connection import Connection, connecting
from freespeed.cli.signals import stop_on_signal
from freespeed.errors import FreeSpeedError, require
from freespeed_client import DEFAULT_ADDRESS

_EPISODES = 15
_METRICS = "127.0.0.1:9464"


def _place(text: str) -> Any:
    # No variable sets these: FREESPEED_ADDRESS may name the sidecar of a real arm.
    return typer.Option(metavar="HOST:PORT", help=text)


@connecting
def demo(
    connection: Connection,
    episodes: Annotated[
        int | None,
        typer.Option(
            min=1, max=1000, metavar="N", help=f"For each rule and rate. [default: {_EPISODES}]"
        ),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="The first scene's seed.")] = 0,
    video: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Film one scene at four rates instead: .gif or .webp."),
    ] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Run in real time instead, until Ctrl-C or SIGTERM.")
    ] = False,
    listen: Annotated[
        str | None, _place(f"With --live: its own sidecar. [default: {DEFAULT_ADDRESS}]")
    ] = None,
    metrics: Annotated[
        str | None, _place(f"With --live: that sidecar's metrics, or 'off'. [default: {_METRICS}]")
    ] = None,
    address: Annotated[
        str | None, _place("With --live: join this sidecar as its robot and policy.")
    ] = None,
) -> None:
    """Watch a learned policy stack a cube, slower and faster, in a physics simulator.

    The policy answers 100 ms late, and the robot is a gRPC client of a real sidecar. With no
    options, it compares the rules.
    """
    if live + (video is not None) + (episodes is not None) > 1:
        raise FreeSpeedError("--live, --video and --episodes exclude each other: give one")
    hosting = (listen, metrics) != (None, None)
    if not live and (hosting or address is not None):
        raise FreeSpeedError("--listen, --metrics and --address need --live")
    if hosting and address is not None:
        raise FreeSpeedError("--address joins a sidecar, so --listen and --metrics do not apply")
    if live:
        way_in = {} if address is None else connection.credentials()
        _live(address, listen or DEFAULT_ADDRESS, metrics or _METRICS, seed, way_in)
        return

    from freespeed.service.logs import logging_to_stderr

    with logging_to_stderr("warning"):
        if video:
            require("freespeed.demo.video", "sim").write_video(video, seed)
            typer.echo(f"Wrote {video}")
        else:
            _compare(range(seed, seed + (episodes or _EPISODES)))


def _compare(seeds: range) -> None:
    comparison = require("freespeed.demo.comparison", "sim")
    from freespeed.demo.roles import LATENCY
    from freespeed.evaluation import table

    typer.echo(
        "A learned policy stacks a cube on a block in MuJoCo, through a sidecar over gRPC.\n"
        f"Each reply takes {LATENCY:g} ms. The profile is plain: nothing is calibrated or tuned.\n"
        "vanilla multiplies every step by the rate, freespeed is the paper's rule, and guarded,\n"
        "the default, learns how the robot moves while it runs.\n"
    )
    typer.echo(table(comparison.compare(seeds), brief=True))
    typer.echo(
        "\nSo few episodes show only large differences: `freespeed eval` runs more."
        "\nTo turn the dial yourself, run `freespeed demo --live` and `freespeed console`."
    )


def _live(
    address: str | None, listen: str, metrics: str, seed: int, way_in: dict[str, Any]
) -> None:
    stop = stop_on_signal()
    play = require("freespeed.demo.live", "sim").play

    from freespeed.evaluation.task import EMBEDDED_PROFILE
    from freespeed.motion.profile_files import load_profile
    from freespeed.service.addresses import Address
    from freespeed.service.config import Config
    from freespeed.service.logs import logging_to_stderr
    from freespeed.sidecar import Sidecar

    with logging_to_stderr("error"), ExitStack() as parts:
        if address is None:
            config = Config(
                load_profile(EMBEDDED_PROFILE),
                listen=Address.parse(listen),
                metrics=None if metrics == "off" else Address.parse(metrics),
            )
            if not config.listen.loopback:
                raise FreeSpeedError(
                    f"{listen} is not loopback: run `freespeed serve` there, with its token, "
                    "and join it with --address"
                )
            sidecar = parts.enter_context(Sidecar(config))
            address = sidecar.address
            typer.echo(f"The sidecar is at {address}")
            if sidecar.metrics_address:
                typer.echo(f"Its metrics are at http://{sidecar.metrics_address}/metrics")
            there = "" if address == DEFAULT_ADDRESS else f" --address {address}"
            typer.echo(f"Steer it with `freespeed rate 2{there}` or `freespeed console{there}`.")
        for news in play(address, seed, stop, **way_in):
            typer.echo(news)

"""`freespeed tail`."""

import io
import json
import sys
from collections.abc import Iterator
from itertools import islice
from typing import Annotated

import numpy as np
import typer

from freespeed.cli.connection import Connection, connecting
from freespeed.engine.offline import starting_state
from freespeed.motion.profile_files import validate_profile
from freespeed.motion.space import Space
from freespeed.tables import write_table
from freespeed_client import Command, DriverClient


@connecting
def tail(
    connection: Connection,
    count: Annotated[
        int | None, typer.Option("--count", "-n", min=1, metavar="N", help="Stop after N commands.")
    ] = None,
    hz: Annotated[
        float | None, typer.Option(metavar="N", help="Ticks a second. [default: the sidecar's]")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON lines, not CSV.")] = False,
) -> None:
    """Be the driver: print one command a tick.

    It takes the robot's place and does not watch one. For absolute targets it plays a robot that
    stands where the episode's first chunk starts, and then follows exactly.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    with DriverClient(connection.address, hz=hz, **connection.credentials()) as driver:
        status = driver.status()
        space = Space(validate_profile(status.profile_fields, status.profile))
        # A command that the client makes itself has no number of its own, so ticks are counted.
        ticks = enumerate(islice(_follow(driver, space), count))
        timed = ((round(tick / driver.hz, 9), command) for tick, command in ticks)
        if as_json:
            for seconds, command in timed:
                action = None if command.action is None else command.action.tolist()
                print(json.dumps({**command._asdict(), "action": action, "seconds": seconds}))
        else:
            names = ["sequence", "seconds", "episode", "rate", "stride", "hold"]
            rows = (_cells(seconds, command, space.width) for seconds, command in timed)
            write_table(sys.stdout, names + space.profile.column_names, rows)


def _follow(driver: DriverClient, space: Space) -> Iterator[Command]:
    """The commands, answering as the imagined robot when the sidecar asks where it is."""
    pose, episode = None, 0
    for command in driver:
        yield command
        if command.episode != episode:
            pose, episode = None, command.episode
        if command.action is not None:
            pose = command.action.tolist()
        elif command.hold_reason == "awaiting_state":
            if pose is None and (target := driver.status().next_target):
                pose = starting_state(space, np.array([target]))
            driver.report(state=pose)


def _cells(seconds: float, command: Command, width: int) -> list[object]:
    action = [""] * width if command.action is None else [f"{v:.6g}" for v in command.action]
    rate, stride = f"{command.rate:g}", f"{command.stride:.2f}"
    return [command.sequence, seconds, command.episode, rate, stride, command.hold_reason, *action]

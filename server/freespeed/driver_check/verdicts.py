"""Runs the checks, and says what each found."""

import contextlib
from collections.abc import Collection, Iterator
from enum import Enum
from typing import NamedTuple

from freespeed.driver_check.checks import CHECKS, NotVisibleError
from freespeed.driver_check.robot import Robot
from freespeed.driver_check.stand_in import GoneError, StandIn
from freespeed.driver_check.stream import BrokenError, StreamEndedError

# A busy machine can make any command expire, and a driver is then right to leave.
_ATTEMPTS = 5


class Verdict(str, Enum):
    """What became of a rule."""

    KEPT = "kept"
    BROKEN = "broken"
    NOT_VISIBLE = "not visible"


class Finding(NamedTuple):
    """A rule's verdict, and what it rests on."""

    rule: str
    verdict: Verdict
    detail: str


def check(stand_in: StandIn, only: Collection[str] = ()) -> Iterator[Finding]:
    """Wait for a driver, and try it on all rules, or `only` on those."""
    stand_in.await_driver()
    robot, obstacle = None, ""
    for rule in (rule for rule in CHECKS if rule in only or not only):
        if obstacle:
            yield Finding(rule, Verdict.NOT_VISIBLE, f"not tried, since {obstacle}")
            continue
        try:
            robot = robot or Robot(stand_in)
            yield Finding(rule, Verdict.KEPT, _try(rule, stand_in, robot))
        except NotVisibleError as why:
            yield Finding(rule, Verdict.NOT_VISIBLE, str(why))
        except BrokenError as how:
            if isinstance(how, GoneError):
                obstacle = "the driver is gone"
            elif rule == "acknowledgements":
                obstacle = "the other checks rely on acknowledgements"
            yield Finding(rule, Verdict.BROKEN, str(how))
    if robot and not obstacle:
        with contextlib.suppress(BrokenError, StreamEndedError):
            robot.hold()


def _try(rule: str, stand_in: StandIn, robot: Robot) -> str:
    for _ in range(_ATTEMPTS):
        robot.reconnect()
        with contextlib.suppress(StreamEndedError):
            return CHECKS[rule](stand_in, robot)
    raise BrokenError(
        f"it left its stream {_ATTEMPTS} times while commands were on offer, the last time "
        f"{robot.stream.describe()}"
    )

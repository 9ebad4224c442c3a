"""A check for each rule. It returns what it saw, or raises BrokenError or NotVisibleError."""

import contextlib
import time
from collections.abc import Callable

from freespeed.driver_check.robot import GLANCE_SECONDS, Robot
from freespeed.driver_check.stand_in import StandIn
from freespeed.driver_check.stream import BrokenError, StreamEndedError
from freespeed.engine.state import Hold
from freespeed_client.v1 import speed_control_pb2 as pb

_OUTAGE_SECONDS, _OUTAGE_EXPIRIES = 1.5, 4
_STATE_SECONDS = 2.0
_BRAKING_STROKES = 3
# Of valid_for. One such gap is valid. Two are too late, whatever the window adds.
_GAP = 0.75


class NotVisibleError(Exception):
    """Nothing was broken, but the rule cannot be confirmed from outside. The message says why."""


def hello(stand_in: StandIn, robot: Robot) -> str:
    """It names its clock and itself."""
    terms = robot.stream.terms
    if not robot.stream.hello.driver_id:
        raise BrokenError("it has no driver_id, so its own old stream can lock it out")
    clock = "the sidecar's" if terms.paced else "its own"
    return f"{terms.hz:g} Hz on {clock} clock{', in lockstep' * terms.lockstep}"


def acknowledgements(stand_in: StandIn, robot: Robot) -> str:
    """It acknowledges each command by its number, and none ahead."""
    stream = robot.stream
    for _ in range(robot.ticks(GLANCE_SECONDS)):
        robot.tick(None)
        stream.await_acknowledgements()
    if stream.ack_ahead:
        raise BrokenError(stream.ack_ahead)
    if not stream.terms.paced:
        raise NotVisibleError("on the driver's clock, each message stands for one")
    return "it acknowledged each command, and none ahead"


def reports(stand_in: StandIn, robot: Robot) -> str:
    """A sidecar would take its states and observations. It comes last, to cover all of them."""
    needs_state = bool(stand_in.space.targets)
    robot.hold(empty=True)
    if needs_state and not (stand_in.states or stand_in.flaw):
        robot.hold(_STATE_SECONDS, empty=True)
    if stand_in.flaw:
        raise BrokenError(stand_in.flaw)
    if needs_state and not stand_in.states:
        raise BrokenError("it sent no measured state, without which targets never move")
    return "a sidecar would take all that it sent"


def hold(stand_in: StandIn, robot: Robot) -> str:
    """A hold stops the robot, and one with no action moves nothing."""
    mark, seconds = robot.rest(), _outage(robot)
    if not robot.unseen:
        robot.stroke()
        if stand_in.space.velocities:  # A sidecar never leaves a velocity standing.
            robot.tick(robot.strokes.hold, Hold.STARVED)
        robot.hold(seconds, empty=True)
        robot.check_stopped(mark, seconds, "under holds with no action")
        robot.rest()
    if robot.runaway:
        raise BrokenError("the robot kept moving under holds: their actions must be sent too")
    return _seen(robot, "it took holds", "the robot stood still")


def old_episode(stand_in: StandIn, robot: Robot) -> str:
    """It drops the commands of an episode that it knows to be over."""
    stand_in.episode += 1
    mark, strokes = robot.rest(), robot.strokes
    for tick in range(strokes.ticks):
        robot.tick(strokes.ahead(mark.direction, tick + 1), episodes_ago=1)
    end = strokes.ahead(mark.direction, strokes.ticks)
    for _ in range(robot.ticks(GLANCE_SECONDS)):  # Time for a robot that lags to get there.
        robot.tick(end and stand_in.space.hold(end), Hold.STARVED, episodes_ago=1)
    robot.hold()
    robot.check_still(mark, "on commands of an earlier episode")
    return _seen(robot, "it went on past an earlier episode's commands", "the robot stood still")


def expiry(stand_in: StandIn, robot: Robot) -> str:
    """When no valid command comes, it holds and opens a new stream."""
    _needs_real_clock(robot)
    _interrupt(stand_in, robot, cut=False)
    _send_late(robot)
    return _seen(robot, "it left a silent stream and a slow one", "the robot held")


def lost_link(stand_in: StandIn, robot: Robot) -> str:
    """When its stream breaks, it holds and keeps trying for another."""
    _needs_real_clock(robot)
    _interrupt(stand_in, robot, cut=True)
    return _seen(robot, "it came back after a cut", "the robot held")


def braking(stand_in: StandIn, robot: Robot) -> str:
    """Its own hold brakes at the session's limits, and to the end, though a sidecar is at hand."""
    if not stand_in.space.velocities:
        return "the profile has no velocities"
    _needs_real_clock(robot)
    robot.rest()
    limits = robot.strokes.decelerations(seconds := _BRAKING_STROKES * robot.strokes.seconds)
    if robot.unseen or not limits:
        raise NotVisibleError(robot.unseen or "the check moves only positions and joints")
    stand_in.braking = [pb.BrakingLimit(columns=[c], deceleration=by) for c, by in limits.items()]
    try:
        robot.cut()
    finally:
        stand_in.braking = []
    mark = robot.rest()
    robot.stroke()
    robot.cut()
    robot.rest()
    robot.check_braked(mark, seconds)
    return "after a cut, the robot braked at the session's limit"


def memory(stand_in: StandIn, robot: Robot) -> str:
    """It brings back the rates that it last heard."""
    _needs_real_clock(robot)
    for rate, resume_rate in ((0.5, 0.5), (0.0, 0.3)):
        stand_in.rate, stand_in.resume_rate = rate, resume_rate
        try:
            robot.hold(empty=True)
            robot.cut()
        finally:
            stand_in.rate = stand_in.resume_rate = 1.0
        got = robot.stream.hello.memory
        if got.instance != stand_in.instance:
            raise BrokenError("its next hello's memory lacks the session's instance")
        if got != pb.Memory(instance=got.instance, rate=rate, resume_rate=resume_rate):
            raise BrokenError(
                f"it last heard rate {rate:g} and resume_rate {resume_rate:g}, and came back with "
                f"{got.rate:g} and {got.resume_rate:g}"
            )
    return "it brought back a slow-down and a pause"


def restart(stand_in: StandIn, robot: Robot) -> str:
    """It follows a new sidecar, whose numbers and episodes start again."""
    _needs_real_clock(robot)
    stand_in.episode += 1
    robot.rest()
    stand_in.restart()
    robot.reconnect()
    mark = robot.rest()
    robot.stroke()
    robot.rest()
    if not (robot.unseen or robot.has_moved(mark)):
        raise BrokenError("the robot ignored the new sidecar, whose episodes start again at 1")
    return _seen(robot, "it joined a new sidecar", "the robot followed")


CHECKS: dict[str, Callable[[StandIn, Robot], str]] = {
    each.__name__.replace("_", "-"): each
    for each in (
        hello,
        acknowledgements,
        hold,
        old_episode,
        expiry,
        lost_link,
        braking,
        memory,
        restart,
        reports,
    )
}


def _interrupt(stand_in: StandIn, robot: Robot, cut: bool) -> None:
    """In mid-motion, fall silent or cut the stream. No new one gets through for a while."""
    mark, stream, seconds = robot.rest(), robot.stream, _outage(robot)
    robot.stroke()
    stream.await_acknowledgements()
    stand_in.reachable = False
    if cut:
        stream.end(cut=True)
    time.sleep(seconds)
    stand_in.reachable = True
    if not stream.ended:
        valid_for = stream.terms.expiry
        raise BrokenError(
            f"it waited {seconds:g} s for a command that is valid for {valid_for:g} s"
        )
    robot.reconnect()
    robot.hold(empty=True)
    robot.check_stopped(mark, seconds, f"while the link was {'cut' if cut else 'silent'}")


def _send_late(robot: Robot) -> None:
    """Send motion that has expired. Where the window has room, a valid hold splits the wait."""
    mark, stream = robot.rest(), robot.stream
    terms, leap = stream.terms, robot.strokes.leap()
    stream.await_acknowledgements()
    if not stream.ends_within(_GAP * terms.expiry) and terms.paced and terms.window > 1:
        stream.send(robot.command(robot.strokes.hold, Hold.STARVED))
    if not stream.ends_within(_GAP * terms.expiry):
        stream.send(robot.command(leap, None if leap else Hold.NO_STATE))
        late = stream.sequence
        with contextlib.suppress(StreamEndedError):
            robot.hold(_outage(robot))
        if not stream.ended or (terms.paced and stream.ack >= late):
            raise BrokenError(
                f"it took a command {2 * _GAP * terms.expiry:g} s after the acknowledgement that "
                f"let it be sent, though it is valid for {terms.expiry:g} s"
            )
    robot.reconnect()
    robot.hold(empty=True)
    robot.check_still(mark, "on an expired command")


def _outage(robot: Robot) -> float:
    return max(_OUTAGE_SECONDS, _OUTAGE_EXPIRIES * robot.stream.terms.expiry)


def _needs_real_clock(robot: Robot) -> None:
    if robot.stream.terms.lockstep:
        raise NotVisibleError("in lockstep nothing expires, and a lost sidecar ends the run")


def _seen(robot: Robot, of_stream: str, of_robot: str) -> str:
    if robot.unseen:
        raise NotVisibleError(f"{of_stream}, but {robot.unseen}")
    return f"{of_stream}, and {of_robot}"

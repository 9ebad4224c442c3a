"""The driver's robot, as far as commands and measured states reach it."""

import math
from typing import NamedTuple

import numpy as np

from freespeed.driver_check.stand_in import StandIn
from freespeed.driver_check.stream import BrokenError
from freespeed.driver_check.strokes import Strokes
from freespeed.engine.state import Hold
from freespeed.motion.space import Array, Row
from freespeed_client.v1 import speed_control_pb2 as pb

GLANCE_SECONDS = 0.25
_FEWEST_TICKS = 3
_GLANCES_TO_REST = 16
_AT_REST = 0.03
"""Of a stroke, from one glance to the next."""
_TOLERANCE = 0.25
"""Of a stroke."""
_ABOVE_NOISE, _SMALLEST_STROKE = 8, 1e-4


class Mark(NamedTuple):
    """A moment at rest, from which motion is counted."""

    state: Array
    states: int
    """How many had come."""
    direction: int
    """That of the next stroke."""


class Robot:
    """A state may be in any unit and may lag, so motion is measured in strokes.

    `calibrate` sends strokes that are valid, to learn what one looks like.
    """

    def __init__(self, stand_in: StandIn) -> None:
        self._stand_in, self._space = stand_in, stand_in.space
        self.stream = stand_in.stream()
        self.strokes = Strokes(self._space, self.stream.terms.hz, None)
        self.unseen = ""
        """Why its motion cannot be seen."""
        self.runaway = False
        """Whether holds fail to stop it."""
        self._calibrated = False
        self._noise = self._reach = np.zeros(self._space.width)
        self._seen: list[int] = []

    def reconnect(self) -> None:
        """Go on with the stream that the driver has, or opens next."""
        self.stream = self._stand_in.stream()

    def cut(self) -> None:
        """Cut the stream once no command is in flight, and go on with the driver's next."""
        self.stream.await_acknowledgements()
        self.stream.end(cut=True)
        self.reconnect()

    def command(self, action: Row | None, hold: Hold | None, episodes_ago: int = 0) -> pb.Command:
        """A command as the sidecar would make it now."""
        stand_in = self._stand_in
        return pb.Command(
            episode=stand_in.episode - episodes_ago,
            action=action,
            hold=hold is not None,
            hold_reason=hold.value if hold else "",
            stride=0.0 if hold else 1.0,
            rate=stand_in.rate,
            resume_rate=stand_in.resume_rate,
        )

    def tick(self, action: Row | None, hold: Hold | None = None, episodes_ago: int = 0) -> None:
        """Send one command when it is due. Without an action, it is a hold."""
        if action is None and hold is None:
            hold = Hold.NO_STATE if self._space.targets else Hold.FIRST_CHUNK
        self.stream.await_tick()
        self.stream.send(self.command(action, hold, episodes_ago))

    def ticks(self, seconds: float) -> int:
        """How many commands last that long."""
        return max(_FEWEST_TICKS, math.ceil(seconds * self.stream.terms.hz))

    def hold(self, seconds: float = GLANCE_SECONDS, *, empty: bool = False) -> Array:
        """Send holds, with or without an action. Returns the states that came meanwhile."""
        states, action = self._stand_in.states, None if empty else self.strokes.hold
        first, reason = len(states), Hold.STARVED if self._stand_in.rate else Hold.PAUSED
        for _ in range(self.ticks(seconds)):
            self.tick(action, reason if action else None)
        return np.array(states[first:])

    def stroke(self) -> None:
        """Send the next stroke, and no hold after it."""
        direction = self.strokes.direction
        for _ in range(self.strokes.ticks):
            self.tick(self.strokes.advance(direction))

    def calibrate(self) -> None:
        """Find out, once, whether and how a stroke shows in the measured state."""
        if self._calibrated:
            return
        self._stand_in.resettable = False
        self.hold(empty=True)
        states, every = self.hold(empty=True), self._stand_in.states
        self.strokes = Strokes(self._space, self.stream.terms.hz, every[-1] if every else None)
        if 2 * len(states) < self.ticks(GLANCE_SECONDS):
            self.unseen = f"it sends no measured state of {self._space.width} values with each tick"
        else:
            self._measure_strokes(states)
        self._calibrated = True

    def rest(self) -> Mark:
        """Hold until the robot stands still."""
        self.calibrate()
        state = self.hold() if self.unseen else self._settle(None)
        return Mark(state, len(self._stand_in.states), self.strokes.direction)

    def check_still(self, mark: Mark, when: str) -> None:
        """Since `mark`, the robot must not have moved."""
        self._check(mark, 0, 0, when)

    def check_stopped(self, mark: Mark, seconds: float, when: str) -> None:
        """After one stroke it had that long to run on. It may have used half of it to stop."""
        self._check(mark, 1, 1 + seconds / 2 / self.strokes.seconds, when)

    def check_braked(self, mark: Mark, seconds: float) -> None:
        """After one stroke, velocities had that long to brake, which takes them further."""
        due = seconds / 2 / self.strokes.seconds
        shows = [column in self._space.velocities for column in self._seen]
        if (beyond := self._progress(mark)[-1, shows].min(initial=np.inf) - 1) < 0.4 * due:
            raise BrokenError(f"the robot went {max(0, beyond) / due:.0%} of its braking distance")
        self.check_stopped(mark, 2 * seconds, "when it was to brake")

    def has_moved(self, mark: Mark) -> bool:
        """Whether a stroke has shown since `mark`."""
        return bool((self._progress(mark) > _TOLERANCE).any())

    def _measure_strokes(self, states: Array) -> None:
        """The first takes up any slack or sag, and sets the grippers. The second is the measure."""
        self._noise, self._seen = np.ptp(states, axis=0), self.strokes.columns
        rests = [states.mean(axis=0)]
        for _ in range(2):
            self.stroke()
            rests.append(self._settle(rests[-1]))
            if self.runaway:
                return
        grippers = list(self._space.grippers)
        self._reach = rests[2] - rests[1]
        self._reach[grippers] = (rests[2] - rests[0])[grippers]
        shows = np.abs(self._reach) > _SMALLEST_STROKE + _ABOVE_NOISE * self._noise
        self._seen = [column for column in self.strokes.columns + grippers if shows[column]]
        if not shows[self.strokes.columns].any():
            self.unseen = "valid commands did not move its measured state beyond its noise"

    def _settle(self, origin: Array | None) -> Array:
        """The state at rest. While a stroke is not yet measured, the way from `origin` is one."""
        columns = [column for column in self._seen if column in self.strokes.columns]
        state = self._glance()
        for _ in range(_GLANCES_TO_REST):
            before, state = state, self._glance()
            stroke = self._reach if origin is None else state - origin
            if not (abs(state - before) > _AT_REST * abs(stroke) + self._noise)[columns].any():
                return state
        self.runaway, self.unseen = True, "holds do not stop its robot"
        return state

    def _glance(self) -> Array:
        states = self.hold()
        return np.array(states.mean(axis=0) if len(states) else self._stand_in.states[-1])

    def _progress(self, mark: Mark) -> Array:
        """For each state since `mark`, the strokes that each seen column has gone."""
        states = np.array([mark.state, *self._stand_in.states[mark.states :]])
        gone: Array = (states - mark.state)[:, self._seen] / self._reach[self._seen]
        return gone * mark.direction

    def _check(self, mark: Mark, of_targets: float, of_others: float, when: str) -> None:
        if self.unseen:
            return
        space = self._space
        for column, gone in zip(self._seen, self._progress(mark).T, strict=True):
            most = of_targets if column in space.targets else of_others
            most = 0 if column in space.grippers else most
            if not (astray := np.maximum(gone - most, -gone)).max() <= _TOLERANCE:
                state = mark.state[column]
                reached = state + gone[astray.argmax()] * mark.direction * self._reach[column]
                name = space.profile.column_names[column]
                raise BrokenError(f"{name} went from {state:.3g} to {reached:.3g} {when}")

"""The fourth stage: how far each tick moves the cursor along the path."""

import math
from collections.abc import Callable

from msgspec import Struct

from freespeed.engine.ramp import Ramp
from freespeed.engine.timetable import Timetable
from freespeed.motion.rules.envelope import TINY, Envelope, LimitedBy
from freespeed.motion.splice.layout import Splice

_CRAWL = 0.01
"""The cursor waits, rather than cover less than this share of a tick."""
_BRAKING_SHARE = 0.8
"""Of a limit on acceleration, for a ramp. The rest is for the path's own bends."""

Fit = Callable[[float, float], tuple[float, LimitedBy | None]]
"""For the command from one position to another: the share of it that may be sent, and why."""


class Advance(Struct, frozen=True):
    """The stretch of path that a tick covers. It is empty if the cursor waits."""

    begin: float
    end: float
    limited_by: LimitedBy


class Governor:
    """Crosses each row at the rate, as far as the envelope, the ramp and the robot allow."""

    _splice: Splice
    _envelope: Envelope
    timetable: Timetable
    """For the rate; during a stop, for the one before it."""

    def __init__(self, rate: float) -> None:
        self.rate = rate
        """The stride that is wanted; 0 to stop."""
        self.position = 0.0
        self.stride = 0.0
        """That of the last tick."""
        self._ramp: Ramp | None = None
        self._strides: list[float] = []
        self._causes: list[LimitedBy] = []
        self.set_clock(1.0, 1)

    def set_clock(self, periods: float, ramp_ticks: int) -> None:
        """A tick lasts that many policy periods."""
        self._periods, self._ramp_ticks = periods, ramp_ticks

    @property
    def slow_rate(self) -> float | None:
        """The rate, if it is below 1× and has been reached."""
        return self.rate if self.rate < 1 and not self._ramp else None

    @property
    def ramping(self) -> float:
        """The policy periods until the timetable holds."""
        return self._ramp.ticks_left * self._periods if self._ramp else 0.0

    def follow(self, splice: Splice, envelope: Envelope, brakes: bool) -> None:
        """Go on along a path that was just laid out. Unless it `brakes` for the end of the queue,
        the next rows are sure to come in time."""
        self._brakes = brakes
        self._splice, self._envelope, self.position = splice, envelope, splice.position
        self.plan()

    def observe_at(self, row: int) -> None:
        """The policy will be shown the robot there, which matters only to a speed-up."""
        self._envelope.amend(LimitedBy.QUEUE, next_observation=row)
        if self.rate > 1 or self._ramp:
            self.plan()

    def touch(self, stride: float) -> None:
        """That is the highest stride for an arm that strays from its model as this one does."""
        if stride != self._envelope.now.contact:
            self._envelope.amend(LimitedBy.CONTACT, contact=stride)
            self.plan()

    def set_rate(self, rate: float, braking_ticks: float) -> None:
        """Ramp to `rate` from the next tick on. The caller has the rest of a path planned again.

        A ramp down takes longer if the targets need many `braking_ticks` to come to rest.
        """
        if self.stride > 0:
            needed = math.ceil(braking_ticks * (1 - rate / self.stride) / _BRAKING_SHARE)
            if not self._ramp or self._ramp.length < needed:
                top = self._ramp.top if self._ramp else self.rate
                self._ramp = Ramp(top, max(needed, self._ramp_ticks))
            self._ramp.aim(rate, self.stride)
        self.rate = rate

    def take_up(self, rate: float) -> None:
        """Rows of another size begin, for which `rate` is what the one before was for the last."""
        if self.rate and rate != self.rate:
            self.rate, self._ramp = rate, None
        elif self._ramp and not self.rate:
            self._ramp.top = min(self._ramp.top, rate)

    def rest(self) -> None:
        """The robot stands still, and must gather speed again."""
        self.stride, self._ramp = 0.0, None

    def plan(self) -> None:
        """Work out the stride in each row, for the rate and for a ramp that is under way."""
        self._strides, self._causes = self._strides_at(self.rate)
        self._even = 0.0
        if self.rate:
            stop = self._splice.stop if self._brakes else len(self._strides)
            self.timetable = Timetable(self._strides, stop)
        if ramp := self._ramp:
            ramp.highest = self._strides if ramp.top == self.rate else self._strides_at(ramp.top)[0]

    def periods_to(self, row: int) -> float:
        """The policy periods until the start of `row`; negative if past it, infinite if unseen."""
        return self.timetable.arrival(row) - self.timetable.time_at(self.position)

    def periods_to_braking(self) -> float:
        """The policy periods until the rows end, or the cursor slows down for that."""
        end = self._splice.end
        while 0 < end <= len(self._causes) and self._causes[end - 1] is LimitedBy.QUEUE:
            end -= 1
        return self.periods_to(end)

    def row_after(self, periods: float) -> int:
        """The first row that the cursor has not entered after that many policy periods."""
        return self.timetable.row_at(periods + self.timetable.time_at(self.position))

    def advance(self, fit: Fit, whole_ticks: bool) -> Advance | None:
        """Move the cursor by one tick. None if a pause has come to rest.

        With `whole_ticks`, the path is stretched to end exactly with a tick. Otherwise its last
        command would be a leftover scrap, and the arm would stutter.
        """
        if self._ramp and not self._ramp.advance():
            self._ramp = None
        if not (self.rate or self._ramp):
            return None
        begin, cause = self.position, None
        whole = self._stretched() if whole_ticks and not self._ramp else self._periods
        periods = whole
        while True:
            end, stride = self._reach(periods)
            share, why = fit(begin, end)
            if share >= 1:
                break
            periods, cause = periods * 0.999 * share, why or cause
            if periods < (_CRAWL if why else TINY) * whole:
                self.rest()
                return Advance(begin, begin, why or LimitedBy.STEP)
        self.position, self.stride = end, stride * (periods / whole if cause else 1.0)
        cause = cause or (LimitedBy.RAMP if self._ramp else self._causes[math.ceil(end) - 1])
        return Advance(begin, end, cause)

    def _stretched(self) -> float:
        """The policy periods for this tick, such that a whole number of them ends the path."""
        left = self.periods_to(self._splice.end)
        if left == math.inf:
            return self._periods
        even = min(self._periods, left / max(1, math.ceil(left / self._periods - TINY)))
        # After a tick that was cut short, stretching again could halve the speed at once.
        self._even = self._even if even < 0.99 * self._even else even
        return self._even

    def _reach(self, periods: float) -> tuple[float, float]:
        """The position after that many policy periods, and the stride there.

        A tick ends in a row in which a gripper acts, so that no act is passed over.
        """
        position, row, ramp = self.position, int(self.position), self._ramp
        while True:
            stride = ramp.stride(row, self._strides[row]) if ramp else self._strides[row]
            reached = position + stride * periods
            if reached < row + 1 - TINY:
                return reached, stride
            if reached < row + 1 + TINY or row + 1 == self._splice.stop:
                return row + 1.0, stride
            if row in self._splice.path.gripper_rows and row >= self.position:
                return row + 1.0, stride
            periods -= (row + 1 - position) / stride
            position = row = row + 1

    def _strides_at(self, rate: float) -> tuple[list[float], list[LimitedBy]]:
        """Brake before every slow row and before the end, and gather speed gradually after."""
        strides, causes = self._envelope.at(rate)
        splice, first = self._splice, int(self.position)
        goes_on = not self._brakes and splice.end <= len(splice.path)
        rows = range(first, len(strides) if goes_on else splice.stop)
        for _, bound in self._envelope.bounds(rate):
            if bound.change is None:
                continue
            change, free = bound.change.tolist(), bound.free_below
            bends = None if bound.bends is None else bound.bends.tolist()
            rises = [1.0] * len(change) if bound.gathering is None else bound.gathering.tolist()
            for backward in (True, False):
                near = (math.inf if goes_on else 0.0) if backward else self.stride
                slack, cause = math.inf, LimitedBy.QUEUE
                for row in reversed(rows) if backward else rows:
                    falls = bound.ending if cause is LimitedBy.QUEUE else bound.braking
                    share = falls if backward else rises[row]
                    squared, more = max(near, free) ** 2, share * min(change[row], slack)
                    if bends:
                        top = min(strides[row], math.sqrt(squared + more))
                        more *= 1 - top * (top - free) * bends[row]
                    allowed = math.sqrt(squared + more)
                    if backward:
                        allowed = min(allowed, max(near, free) + bound.fall)
                    if allowed < strides[row]:
                        strides[row] = allowed
                        causes[row] = cause if backward else LimitedBy.CHANGE
                    near, slack, cause = strides[row], change[row], causes[row]
        return strides, causes

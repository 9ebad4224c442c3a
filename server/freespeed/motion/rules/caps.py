"""The caps. Each is one reason for a rule to go slower."""

from dataclasses import dataclass
from math import ceil
from typing import ClassVar

import numpy as np

from freespeed.motion.agility import Agility
from freespeed.motion.gauge import Gauge
from freespeed.motion.inconsistency import local_inconsistency
from freespeed.motion.path import Path
from freespeed.motion.rates import MAX_RATE
from freespeed.motion.rules.envelope import TINY, Bound, Cap, LimitedBy, Situation
from freespeed.motion.space import Array


@dataclass(frozen=True)
class MaxStep(Cap):
    """No command is longer than max_step, nor below 1× longer than the rate times top_step."""

    name: ClassVar = LimitedBy.STEP
    below_1x: ClassVar = True

    def bound(self, path: Path, now: Situation) -> Bound:
        space, steps = path.space, path.steps
        return Bound(
            highest=_inverse(space.max_step.sizes(steps)),
            slow_share=_inverse(space.top_step.sizes(steps)),
        )


@dataclass(frozen=True)
class Range(Cap):
    """No command leaves the controller's range, however long its tick is."""

    name: ClassVar = LimitedBy.STEP
    below_1x: ClassVar = True

    def bound(self, path: Path, now: Situation) -> Bound | None:
        if not path.space.range:
            return None
        return Bound(highest=_inverse(path.space.range.sizes(path.steps) * now.periods))


@dataclass(frozen=True)
class Acceleration(Cap):
    """Velocities gather speed, take their bends and come to rest on the path."""

    name: ClassVar = LimitedBy.CHANGE
    below_1x: ClassVar = True
    stride_share: ClassVar = 0.5
    """Of the limit, for changes of the stride. The rest is for the path's own bends."""

    def bound(self, path: Path, now: Situation) -> Bound | None:
        gauge = path.space.acceleration
        if not gauge:
            return None
        return Bound(
            highest=np.sqrt(_inverse(_bends(gauge, path.steps))),
            change=2 * self.stride_share * _inverse(gauge.sizes(path.steps)),
        )


@dataclass(frozen=True)
class TargetAcceleration(Cap):
    """So do targets that have a limit on acceleration or jerk.

    Bends and changes of the stride take `share` of it between them. The rest is for catching up
    after each corner between two rows. A bend is read over three rows, so that a policy's noise is
    smoothed and not braked for. Rows that are inside the limit may always run at 1×.
    """

    name: ClassVar = LimitedBy.CHANGE
    below_1x: ClassVar = True
    share: ClassVar = 0.8
    bend_share: ClassVar = 0.6

    def bound(self, path: Path, now: Situation) -> Bound | None:
        if not path.space.has_inertia:
            return None
        agility, steps = Agility(path.space.profile, now.periods), path.steps * now.periods**2
        near = np.pad(steps, ((1, 1), (0, 0)), "edge")
        at_1x, bends = _bends(agility, steps), _bends(agility, (near[:-2] + steps + near[2:]) / 3)
        squared = np.maximum(np.minimum(1.0, _inverse(at_1x)), self.bend_share * _inverse(bends))
        return Bound(
            highest=np.sqrt(squared),
            change=2 * self.share * _inverse(agility.sizes(steps)),
            bends=np.minimum(bends, self.bend_share / squared) / self.share,
        )


@dataclass(frozen=True)
class FeedForward(Cap):
    """Columns of accelerations, which grow with the square of the stride, stay in their limit."""

    name: ClassVar = LimitedBy.CHANGE
    below_1x: ClassVar = True

    def bound(self, path: Path, now: Situation) -> Bound | None:
        gauge = path.space.max_acceleration
        return Bound(highest=np.sqrt(_inverse(gauge.sizes(path.rows)))) if gauge else None


@dataclass(frozen=True)
class GripperGuard(Cap):
    """1× from `before` seconds before a gripper acts until its fingers have arrived.

    A whole stroke takes them `after` seconds; 0 turns the guard off.
    """

    name: ClassVar = LimitedBy.GRIPPER
    after: float
    before: float
    """With any, and a late policy, 1× is reached that long before the act is planned too."""

    def bound(self, path: Path, now: Situation) -> Bound | None:
        if not (self.after and (path.gripper_rows or now.fingers_busy > TINY)):
            return None
        hz, highest = path.space.profile.hz, np.full(len(path), np.inf)

        def rows_for(periods: float) -> float:
            return ceil(periods / now.periods - TINY) * now.periods

        # An act goes out with the tick that enters its row, up to a tick early.
        planning = now.latency + self.before * hz if self.before and now.latency else 0.0
        before = ceil(self.before * hz + planning + now.periods - TINY)
        for row in path.gripper_rows:
            effort = path.space.effort(path.grips_at(row), path.grips_at(row + 1))
            # After a splice the cursor may start well inside the row, and so leave it early.
            stop = (
                row + ceil(rows_for(effort * self.after * hz) - TINY) + (row == int(now.position))
            )
            highest[max(0, row - before) : stop] = 1.0
        if now.fingers_busy > TINY:
            highest[: ceil(now.position + rows_for(now.fingers_busy) - TINY)] = 1.0
        return Bound(highest=highest)


@dataclass(frozen=True)
class Approach(Cap):
    """At most `stride` in the last `seconds` of the path to a grasp.

    A robot strays from its path with its speed, and this is where it is nearest to things.
    """

    name: ClassVar = LimitedBy.APPROACH
    seconds: ClassVar = 0.6
    stride: float

    def bound(self, path: Path, now: Situation) -> Bound | None:
        if not (path.gripper_rows and self.stride < MAX_RATE):
            return None
        highest, hz = np.full(len(path), np.inf), path.space.profile.hz
        for row in path.gripper_rows:
            if path.space.grasps(path.grips_at(row), path.grips_at(row + 1)):
                highest[max(0, row - round(self.seconds * hz)) : row] = max(1.0, self.stride)
        return Bound(highest=highest)


@dataclass(frozen=True)
class Contact(Cap):
    """An arm that strays from its model touches something, and goes on at 1×."""

    name: ClassVar = LimitedBy.CONTACT

    def bound(self, path: Path, now: Situation) -> Bound | None:
        return Bound(highest=np.full(len(path), now.contact)) if now.contact < MAX_RATE else None


@dataclass(frozen=True)
class TopSpeed(Cap):
    """No joint is asked for much more than its top speed.

    The little more shows whether it can go faster after all.
    """

    name: ClassVar = LimitedBy.TOP_SPEED
    headroom: ClassVar = 1.1
    speeds: Gauge

    def bound(self, path: Path, now: Situation) -> Bound | None:
        if not self.speeds:
            return None
        return Bound(
            highest=np.maximum(1.0, self.headroom * _inverse(self.speeds.sizes(now.moves)))
        )


@dataclass(frozen=True)
class Room(Cap):
    """The lead that a stride needs fits among the policy's own coming targets."""

    name: ClassVar = LimitedBy.LEAD

    def bound(self, path: Path, now: Situation) -> Bound | None:
        return None if now.lead_fits is None else Bound(highest=now.lead_fits)


@dataclass(frozen=True)
class Latency(Cap):
    """No faster than the policy can feed."""

    name: ClassVar = LimitedBy.LATENCY

    def bound(self, path: Path, now: Situation) -> Bound | None:
        if now.fed_stride == np.inf:
            return None
        return Bound(highest=np.full(len(path), max(1.0, now.fed_stride)))


@dataclass(frozen=True)
class Reach(Cap):
    """A sped-up step is at most `reach` times top_step, and the stride at most `top`.

    While a gripper is open, and so may be on its way to a grasp, it is `empty` times top_step.
    """

    name: ClassVar = LimitedBy.STEP
    reach: float
    empty: float
    top: float

    def bound(self, path: Path, now: Situation) -> Bound:
        reach = np.where(path.open_grippers.any(axis=1), self.empty, self.reach)
        fits = reach * _inverse(path.space.top_step.sizes(now.moves))
        return Bound(highest=np.maximum(1.0, np.minimum(self.top, fits)))


@dataclass(frozen=True)
class Spin(Cap):
    """A sped-up rotation turns at most `spin` radians a second.

    A wrist runs out of torque long before the arm does, and then drags the hand off the path.
    """

    name: ClassVar = LimitedBy.STEP
    spin: float = 3.65

    def bound(self, path: Path, now: Situation) -> Bound | None:
        if not path.space.spin:
            return None
        sizes = path.space.spin.sizes(now.moves)
        return Bound(highest=np.maximum(1.0, self.spin * _inverse(sizes)))


@dataclass(frozen=True)
class Turning(Cap):
    """A row takes exp(−`lam` · inconsistency) of the speed-up, over `window` seconds a side."""

    name: ClassVar = LimitedBy.TURN
    lam: float
    window: ClassVar = 0.1

    def bound(self, path: Path, now: Situation) -> Bound:
        scores = local_inconsistency(path.space, now.moves, self.window)
        return Bound(fast_share=np.exp(-self.lam * scores))


@dataclass(frozen=True)
class MaxChange(Cap):
    """Speeding up changes a command by at most max_change from one period to the next.

    The path's own bends and changes of the stride take `share` of the limit between them. The rest
    is slack, because a tick does not begin and end where rows do. With a response it is the robot's
    move that changes so, on a smooth path: there the stride may take all that a bend leaves.
    """

    name: ClassVar = LimitedBy.CHANGE
    carrying: ClassVar = 0.3
    """The part of `share` for speeding up with a gripper closed: a jolt shifts what it holds."""
    share: float = 0.8
    braking: float = 1.0
    """The part of that share for slowing down. An arm that cannot brake as planned overshoots,
    while one that cannot gather speed is only late."""
    lag: float = 0.0
    """In policy periods. Commands that never step back let the stride fall by 1 in so many rows."""

    def bound(self, path: Path, now: Situation) -> Bound:
        gauge, smooth = path.space.max_change, bool(self.lag)
        bends = _bends(gauge, now.moves) / self.share
        # At stride v, a bend of k between two rows changes the command by v² · k in a period, of
        # which v · (v − 1) · k is due to speeding up.
        return Bound(
            highest=0.5 + np.sqrt(0.25 + (0.8 if smooth else 0.5) * _inverse(bends)),
            change=(2 if smooth else 1) * self.share * _inverse(gauge.sizes(now.moves)),
            gathering=np.where(path.open_grippers.all(axis=1), 1.0, self.carrying),
            braking=self.braking,
            # A reply that is on its way usually comes in time, so this stop is seldom made.
            ending=min(1.0, 2 * self.braking) if now.latency else self.braking,
            free_below=1.0,
            fall=1 / self.lag if self.lag else np.inf,
            bends=bends if smooth else None,
        )


@dataclass(frozen=True)
class Easing(Cap):
    """1× for the last `seconds` before the policy looks.

    A policy expects the momentum of 1×. Shown an arm that has more, it plans an overshoot.
    """

    name: ClassVar = LimitedBy.QUEUE
    seconds: float = 0.1

    def bound(self, path: Path, now: Situation) -> Bound | None:
        if now.next_observation is None:
            return None
        first = now.next_observation - round(self.seconds * path.space.profile.hz)
        highest = np.full(len(path), np.inf)
        highest[max(0, first) : now.next_observation] = 1.0
        return Bound(highest=highest)


def _inverse(sizes: Array) -> Array:
    """How many times each step fits into its limit."""
    return 1 / (sizes + 1e-30)


def _bends(gauge: Gauge | Agility, steps: Array) -> Array:
    """For each row, the larger change of step between it and its two neighbours."""
    between = np.zeros(len(steps) + 1)
    between[1:-1] = gauge.sizes(steps[1:] - steps[:-1])
    return np.maximum(between[:-1], between[1:])

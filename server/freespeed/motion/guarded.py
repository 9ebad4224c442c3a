"""The default rule: how fast a cursor may cross each row of the predicted path."""

import math
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np

from freespeed.motion.inconsistency import local_inconsistency
from freespeed.motion.path import Path

GUARD_BEFORE = 0.1
GUARD_AFTER = 0.25
# max_change is shared between the path's own bends and changes of stride. The rest is slack,
# because a tick does not begin and end where rows do.
_BEND_SHARE = 0.4
_STRIDE_SHARE = 0.4
_TINY = 1e-9


class Limiter(str, Enum):
    """What keeps the stride below the rate."""

    NONE = "none"
    GRIPPER = "gripper"
    LATENCY = "policy_latency"
    STEP = "step_limit"
    TURN = "turn"
    CHANGE = "change_limit"
    QUEUE = "queue_ending"
    RAMP = "ramp"


_CAPS = list(Limiter)[:7]


class Situation(NamedTuple):
    """Where the cursor stands on a path."""

    row: int
    """The row that it is in."""
    stride: float
    """Its stride just now."""
    replan: int | None
    """Where the policy will be shown the robot, if it waits there for the next chunk."""
    lead: float
    """While inference overlaps with motion, the seconds from an observation to its chunk."""
    stop: int | None
    """Where the queue runs dry; None if the next chunk is sure to follow without a hold."""
    guarded_until: float
    """The position up to which a gripper change that was sent earlier holds it to 1×."""
    ceiling: float
    """The highest stride that the policy's latency can feed."""
    periods: float
    """Policy periods in a tick."""


class Strides(NamedTuple):
    """For each row of a path, the stride and what limits it."""

    values: list[float]
    limiters: list[Limiter]


@dataclass(frozen=True)
class Guarded:
    """Follows the predicted path exactly, and changes only how fast.

    `lam` replaces the profile's λ; 0 opens the gate. `reach` is how many times top_step a sped-up
    step may be, and `spin` its fastest rotation in radians a second. `calm` is the seconds at 1×
    before the policy looks.
    `after` is the seconds at 1× after a gripper change; 0 turns the guard off.
    `window` is the seconds of motion on each side of a row that its inconsistency looks at.
    """

    lam: float | None = None
    reach: float = 1.4
    spin: float = 3.65
    calm: float = 0.1
    after: float = GUARD_AFTER
    window: float = 0.1

    def settling(self, hz: float, periods: float) -> float:
        """`after` in policy periods, rounded up to whole ticks of that many periods."""
        return math.ceil(self.after * hz / periods - _TINY) * periods

    def strides(self, path: Path, rate: float, now: Situation) -> Strides:
        """The stride in each row at `rate`."""
        space, steps = path.space, path.steps
        count = len(steps)
        caps = np.full((len(_CAPS), count), rate)
        _, gripper, latency, step, turn, change, queue = caps
        np.divide(1.0, space.max_step.sizes(steps) + 1e-300, out=step)
        step[np.abs(step - 1) < 1e-12] = 1.0  # A step exactly at the limit is inside it.
        if rate < 1:
            np.minimum(step, rate / (space.top_step.sizes(steps) + _TINY**2), out=step)
        if rate <= 1:
            values = np.minimum(step, rate).tolist()
            return Strides(values, [Limiter.STEP if v < rate else Limiter.NONE for v in values])

        hz = space.profile.hz
        # A wrist runs out of torque long before the arm does, and then drags the hand off the path.
        used = np.maximum(
            space.top_step.sizes(steps) / self.reach, space.spin.sizes(steps) / self.spin
        )
        np.minimum(step, np.maximum(1 / (used + _TINY**2), 1.0), out=step)
        # A policy expects the momentum of 1×. Shown an arm that has more, it plans an overshoot.
        if now.replan is not None:
            queue[max(0, now.replan - round(self.calm * hz)) : now.replan] = 1.0
        latency[:] = max(1.0, now.ceiling)
        if self.after:
            # With overlap, 1× must be reached by the observation from which the change is planned.
            seconds = GUARD_BEFORE + (now.lead + self.calm if now.lead else 0.0)
            # A change goes out with the tick that enters its row, up to a tick early.
            before = math.ceil(seconds * hz + now.periods - _TINY)
            after = math.ceil(self.settling(hz, now.periods) - _TINY)
            for row in path.gripper_changes:
                # After a splice the cursor may start well inside the row, and so leave it early.
                gripper[max(0, row - before) : row + after + (row == now.row)] = 1.0
            gripper[: math.ceil(now.guarded_until - _TINY)] = 1.0
        lam = space.profile.tuning.guarded_lambda if self.lam is None else self.lam
        scores = local_inconsistency(space, steps, max(1, round(self.window * hz)))
        turn[:] = 1 + (rate - 1) * np.exp(-lam * scores)

        # At stride v, a bend of k between two rows changes the command by v² · k in a period, of
        # which v · (v − 1) · k is due to speeding up.
        sizes = space.max_change.sizes(np.concatenate((steps, steps[1:] - steps[:-1]))) + _TINY
        bends = 0.5 + np.sqrt(0.25 + _BEND_SHARE / sizes[count:])
        change[:-1] = bends
        np.minimum(change[1:], bends, out=change[1:])
        return _smooth(
            np.minimum.reduce(caps).tolist(),
            [_CAPS[index] for index in (caps + _TIES).argmin(0).tolist()],
            (2 * _STRIDE_SHARE / sizes[:count]).tolist(),
            now,
        )


# Of caps that are all but equal, the first is named; the rate itself wins within 2%.
_TIES = np.array([[-0.02], [0.0], [1e-9], [2e-9], [3e-9], [4e-9], [5e-9]])


def _smooth(
    values: list[float], limiters: list[Limiter], room: list[float], now: Situation
) -> Strides:
    """Brake before every slow row and speed up gradually after it.

    From one row to the next the squared stride changes by at most the smaller `room` of the two,
    as a squared speed does under a bounded acceleration. Only the part above 1× is limited.
    """
    end = len(values) if now.stop is None else now.stop
    ahead, slack, cause = math.inf if now.stop is None else 1.0, math.inf, Limiter.QUEUE
    for row in range(end - 1, now.row - 1, -1):
        own = room[row]
        allowed = math.sqrt(ahead * ahead + (own if own < slack else slack))
        if allowed < values[row]:
            values[row], limiters[row] = allowed, cause
        ahead, slack, cause = values[row] if values[row] > 1 else 1.0, own, limiters[row]
    behind, slack = max(1.0, now.stride), math.inf
    for row in range(now.row, end):
        own = room[row]
        allowed = math.sqrt(behind * behind + (own if own < slack else slack))
        if allowed < values[row]:
            values[row], limiters[row] = allowed, Limiter.CHANGE
        behind, slack = values[row] if values[row] > 1 else 1.0, own
    return Strides(values, limiters)

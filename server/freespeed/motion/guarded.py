"""The default rule: how fast a cursor may cross each row of the predicted path."""

from dataclasses import dataclass
from enum import Enum
from math import ceil, exp, inf, sqrt

from msgspec import Struct

from freespeed.motion.inconsistency import local_inconsistency
from freespeed.motion.path import Path

GUARD_BEFORE = 0.1
GUARD_AFTER = 0.25
# max_change is shared between the path's own bends and changes of stride. The rest is slack,
# because a tick does not begin and end where rows do.
_BEND_SHARE = 0.4
_STRIDE_SHARE = 0.4
# A stride less than this below the rate is not called limited.
_NOTICEABLE = 0.02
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


_NONE, _STEP = Limiter.NONE, Limiter.STEP


class Situation(Struct):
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


class Strides(Struct):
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
        return ceil(self.after * hz / periods - _TINY) * periods

    def strides(self, path: Path, rate: float, now: Situation) -> Strides:
        """The stride in each row at `rate`."""
        max_step, top_step, spin, max_change = path.sizes
        if rate <= 1 and max(max_step) <= 1 and (rate == 1 or max(top_step) <= 1):
            return Strides([rate] * len(max_step), [_NONE] * len(max_step))
        # A step exactly at the limit is inside it.
        room = [1.0 if abs(size - 1) < 1e-12 else 1 / (size + 1e-300) for size in max_step]
        if rate <= 1:
            if rate < 1:
                room = list(map(min, room, [rate / (size + _TINY**2) for size in top_step]))
            return Strides(
                [most if most < rate else rate for most in room],
                [_STEP if most < rate else _NONE for most in room],
            )

        # Of caps that are all but equal, the first is named.
        hz, count = path.space.profile.hz, len(room)
        caps = _Caps(rate, count)
        if self.after:
            self._guard_grippers(caps, path, now)
        if now.ceiling < rate:
            caps.lower(Limiter.LATENCY, [max(1.0, now.ceiling)] * count)
        # A wrist runs out of torque long before the arm does, and then drags the hand off the path.
        for row, most in enumerate(room):
            far, turning = top_step[row] / self.reach, spin[row] / self.spin
            used = (far if far > turning else turning) + _TINY**2
            sped_up = 1 / used if used < 1 else 1.0
            if sped_up < most:
                room[row] = sped_up
        caps.lower(_STEP, room)
        lam = path.space.profile.tuning.guarded_lambda if self.lam is None else self.lam
        scores = local_inconsistency(path.space, path.steps, max(1, round(self.window * hz)))
        caps.lower(Limiter.TURN, [1 + (rate - 1) * exp(-lam * score) for score in scores.tolist()])
        # At stride v, a bend of k between two rows changes the command by v² · k in a period, of
        # which v · (v − 1) · k is due to speeding up.
        bends = path.space.max_change.sizes(path.steps[1:] - path.steps[:-1]).tolist()
        around = [0.5 + sqrt(0.25 + _BEND_SHARE / (bend + _TINY)) for bend in bends]
        caps.lower(Limiter.CHANGE, around)
        caps.lower(Limiter.CHANGE, around, 1)
        # A policy expects the momentum of 1×. Shown an arm that has more, it plans an overshoot.
        if now.replan is not None:
            caps.calm(Limiter.QUEUE, now.replan - round(self.calm * hz), now.replan)
        slack = [2 * _STRIDE_SHARE / (size + _TINY) for size in max_change]
        return _smooth(caps.values, caps.limiters, slack, now)

    def _guard_grippers(self, caps: "_Caps", path: Path, now: Situation) -> None:
        if path.gripper_changes:
            hz = path.space.profile.hz
            # With overlap, 1× must be reached by the observation from which the change is planned.
            seconds = GUARD_BEFORE + (now.lead + self.calm if now.lead else 0.0)
            # A change goes out with the tick that enters its row, up to a tick early.
            before = ceil(seconds * hz + now.periods - _TINY)
            after = ceil(self.settling(hz, now.periods) - _TINY)
            guarded = 0
            for row in sorted(path.gripper_changes):
                # After a splice the cursor may start well inside the row, and so leave it early.
                start, guarded = max(guarded, row - before), row + after + (row == now.row)
                caps.calm(Limiter.GRIPPER, start, guarded)
        if now.guarded_until:
            caps.calm(Limiter.GRIPPER, 0, ceil(now.guarded_until - _TINY))


class _Caps:
    """Each row's stride, as one cap after another lowers it from the rate."""

    def __init__(self, rate: float, count: int) -> None:
        self.values, self.limiters = [rate] * count, [_NONE] * count
        self._noticeable = rate - _NOTICEABLE

    def lower(self, limiter: Limiter, caps: list[float], first: int = 0) -> None:
        """Cap the rows from `first` on."""
        values, limiters, noticeable = self.values, self.limiters, self._noticeable
        for row, cap in enumerate(caps, first):
            if cap < values[row]:
                if cap < noticeable and (cap < values[row] - _TINY or limiters[row] is _NONE):
                    limiters[row] = limiter
                values[row] = cap

    def calm(self, limiter: Limiter, start: int, stop: int) -> None:
        """Hold those of these rows that exist to 1×."""
        start = max(0, start)
        self.lower(limiter, [1.0] * (min(stop, len(self.values)) - start), start)


def _smooth(
    values: list[float], limiters: list[Limiter], room: list[float], now: Situation
) -> Strides:
    """Brake before every slow row and speed up gradually after it.

    From one row to the next the squared stride changes by at most the smaller `room` of the two,
    as a squared speed does under a bounded acceleration. Only the part above 1× is limited.
    """
    end = len(values) if now.stop is None else now.stop
    ahead, slack, cause = inf if now.stop is None else 1.0, inf, Limiter.QUEUE
    for row in range(end - 1, now.row - 1, -1):
        own = room[row]
        allowed = sqrt(ahead * ahead + (own if own < slack else slack))
        if allowed < values[row]:
            values[row], limiters[row] = allowed, cause
        ahead, slack, cause = values[row] if values[row] > 1 else 1.0, own, limiters[row]
    behind, slack = max(1.0, now.stride), inf
    for row in range(now.row, end):
        own = room[row]
        allowed = sqrt(behind * behind + (own if own < slack else slack))
        if allowed < values[row]:
            values[row], limiters[row] = allowed, Limiter.CHANGE
        behind, slack = values[row] if values[row] > 1 else 1.0, own
    return Strides(values, limiters)

"""When the policy is asked, where it observes the robot, and how a chunk ends."""

import math
from collections import deque
from typing import ClassVar

from msgspec import Struct

from freespeed.engine.governor import Governor
from freespeed.motion.rules.envelope import TINY
from freespeed.motion.splice.layout import Splice

_STRIDE_WITH_HALF_THE_ROWS = 1.5
_LOOK_AFTER_SECONDS = 0.3
"""Of rows."""
_LOOK_AFTER_DISTANCE = 0.1
"""In seconds at a top step a period."""
_MOST_EASING = 0.25
"""Of the time between two observations of a driver that takes batches."""


class Schedule(Struct, frozen=True):
    """The robot waits at a chunk's horizon, unless the next chunk is there already."""

    overlaps: ClassVar[bool] = False
    """Whether the policy may be asked while the robot moves."""
    bridge: int = 0
    """How many rows past the horizon may run while the next reply is late."""
    fed_stride: float = math.inf
    """The highest stride that the policy can feed."""
    latency: float = 0.0
    """The policy periods from an observation to its chunk."""

    def observation(self, splice: Splice) -> int | None:
        """The row before which the robot will stop to be observed, if the path alone says so."""
        goes_on = splice.waiting or splice.running.rows.chunk.continues
        return None if goes_on or self.bridge else splice.running.horizon

    def look_after(self, splice: Splice) -> int:
        """After how many of a chunk's rows the policy is asked, if it must look soon."""
        return splice.running.rows.count

    def batch_end(self, governor: Governor, horizon: int, easing: float) -> int | None:
        """The `observation`, if it depends on the strides. It has `easing` periods at 1× before."""
        return None

    def due(self, governor: Governor, horizon: int, up_to_date: bool) -> bool:
        """Whether to ask now, with a chunk under way. An observation is `up_to_date` if it was
        made after the last move."""
        return False


class Live(Schedule, frozen=True):
    """The policy is asked one latency before the horizon. In lockstep, that latency is 0."""

    overlaps: ClassVar = True
    gap: float = 1.0
    """The policy periods between two chances to ask."""

    def look_after(self, splice: Splice) -> int:
        # It is a distance too, or a policy whose chunks begin with a pause would never get on.
        space, hz = splice.path.space, splice.path.space.profile.hz
        way = space.top_step.sizes(splice.path.steps).cumsum() / hz
        far = int(way.searchsorted(_LOOK_AFTER_DISTANCE)) + 1 - splice.running.start
        return max(round(_LOOK_AFTER_SECONDS * hz), far)

    def due(self, governor: Governor, horizon: int, up_to_date: bool) -> bool:
        # Reaching the end means braking or a stall, so a reply gets one more gap to come in.
        to_end = governor.periods_to_braking() - min(self.gap, self.latency)
        return min(governor.periods_to(horizon), to_end) < self.latency + self.gap - TINY


class Batches(Schedule, frozen=True):
    """The driver observes only between batches of commands, and waits there for the policy."""

    periods: float = 1.0
    """The policy periods in a batch."""

    def batch_end(self, governor: Governor, horizon: int, easing: float) -> int | None:
        whole = self.periods * max(1, int(governor.periods_to(horizon) / self.periods + TINY))
        easing = min(self.periods, easing)
        # A short batch ends before the easing does, or it would be little else.
        eased = min(easing, max(1, int(_MOST_EASING * whole + TINY)))
        return governor.row_after(whole - eased) + int(easing)

    def due(self, governor: Governor, horizon: int, up_to_date: bool) -> bool:
        return up_to_date and governor.periods_to(horizon) < self.periods - TINY


STOP_AND_WAIT = Schedule()


def live(latency: float, gap: float, rows: int, horizon: int, rate: float, exact: bool) -> Schedule:
    """For chunks of that many `rows`, which come `latency` policy periods after they are asked for.

    One latency may use half of the rows: the first half is skipped, and the second lasts until the
    next reply. That leaves no rows in which to see a grasp coming, so above 1.5× it may use a
    third, unless the commands are `exact`: targets for a robot that is led. A policy that cannot
    even feed 1× is waited for. A request can go out every `gap` periods.
    """
    cycle = (latency // gap + 1) * gap
    if latency and cycle * min(rate, 1.0) > rows / 2 + TINY:
        return STOP_AND_WAIT
    if exact:
        fed = max(1.0, rows / 2 / cycle)
    else:
        rounds = rows / (latency + gap)
        fed = max(1.0, min(rounds / 2, _STRIDE_WITH_HALF_THE_ROWS), rounds / 3)
    bridge = max(horizon, math.ceil(2 * (latency + gap) * min(rate, fed)))
    return Live(bridge, fed if latency else math.inf, latency, gap)


class Latency:
    """Measures how long the policy takes."""

    def __init__(self) -> None:
        self.samples: deque[float] = deque(maxlen=8)
        self.seconds = 0.0
        """The estimate: near the worst of the recent replies, but blind to a single outlier."""

    def note(self, seconds: float) -> None:
        """A reply came that long after its observation."""
        self.samples.append(seconds)
        self.seconds = sorted(self.samples)[-2] if len(self.samples) > 2 else seconds

"""The third stage: how fast each row of a path may be crossed, whatever the rate."""

import math
from collections.abc import Iterator, Sequence
from enum import Enum
from typing import ClassVar

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from freespeed.motion.path import Path
from freespeed.motion.space import Array

TINY = 1e-9
_NOTICEABLE = 0.02
"""A sped-up stride less than this below the rate is not called limited."""


class LimitedBy(str, Enum):
    """What keeps the stride below the rate: a cap, the governor, a limit or a peer."""

    NONE = "none"
    GRIPPER = "gripper"
    APPROACH = "approach"
    CONTACT = "contact"
    LEAD = "lead"
    TOP_SPEED = "top_speed"
    LATENCY = "policy_latency"
    STEP = "step_limit"
    TURN = "turn"
    CHANGE = "change_limit"
    QUEUE = "queue_ending"
    RAMP = "ramp"
    FOLLOWING = "following"
    BLOCKED = "blocked"
    LIMIT = "limit"
    DRIVER = "slow_driver"


class Situation(Struct, frozen=True, kw_only=True):
    """What a cap may need to know besides the path. Times are in policy periods."""

    position: float
    """Where the cursor is."""
    periods: float
    """The time of a tick."""
    fingers_busy: float
    """How long the fingers still need for their last act."""
    next_observation: int | None
    """Where the policy will be shown the robot, if the robot waits there for the next chunk."""
    latency: float
    """While inference overlaps with motion, the time from an observation to its chunk."""
    fed_stride: float
    """The highest stride that the policy can feed."""
    moves: Array
    """The robot's step in each row at 1×."""
    lead_fits: Array | None
    """If the commands lead the robot, the highest stride whose lead fits in each row."""
    contact: float
    """The highest stride for an arm that strays from its model as this one does."""


class Bound(Struct, frozen=True):
    """One cap's answer. Each array has a value for each row of the path."""

    highest: Array | None = None
    """The highest stride."""
    fast_share: Array | None = None
    """Above 1×, the share of the speed-up that the row may take."""
    slow_share: Array | None = None
    """Below 1×, the share of the rate that it may take."""
    change: Array | None = None
    """How much the squared stride may differ from that of the next row, as under a bounded
    acceleration. Changes below the stride `free_below` do not count."""
    free_below: float = 0.0
    gathering: Array | None = None
    """The share of that change by which the stride may rise, if not all."""
    braking: float = 1.0
    """The share by which it may fall for a slow row."""
    ending: float = 1.0
    """The share by which it may fall for the end of the rows."""
    fall: float = math.inf
    """By how much the stride may fall from one row to the next, at most."""
    bends: Array | None = None
    """At a stride s, the path's bend takes the share s · (s − free_below) · bends of it."""


class Cap:
    """One reason for a rule to go slower. Its fields are its constants."""

    name: ClassVar[LimitedBy]
    below_1x: ClassVar[bool] = False
    """Whether it is a limit of the robot's. The others only take away from a speed-up."""

    def bound(self, path: Path, now: Situation) -> Bound | None:
        """What it allows on `path`; None for anything."""
        raise NotImplementedError


class Envelope:
    """The answers of a rule's caps for one path. Each is asked once, when a rate first needs it."""

    def __init__(self, path: Path, caps: Sequence[Cap], now: Situation) -> None:
        self._path, self._caps, self.now = path, caps, now
        self._answers: dict[int, Bound | None] = {}

    def amend(self, name: LimitedBy, **known: float) -> None:
        """More of the situation has become `known`. Only the caps of that name answer again."""
        self.now = replace(self.now, **known)
        for index, cap in enumerate(self._caps):
            if cap.name is name:
                self._answers.pop(index, None)

    def bounds(self, rate: float) -> Iterator[tuple[LimitedBy, Bound]]:
        """Those that can bind at `rate`."""
        for index, cap in enumerate(self._caps):
            if rate > 1 or cap.below_1x:
                if index not in self._answers:
                    self._answers[index] = cap.bound(self._path, self.now)
                if bound := self._answers[index]:
                    yield cap.name, bound

    def at(self, rate: float) -> tuple[list[float], list[LimitedBy]]:
        """The highest stride in each row, up to `rate`, and the cap that binds there."""
        names, strides = [LimitedBy.NONE], [np.full(len(self._path), rate)]
        for name, bound in self.bounds(rate):
            if bound.highest is not None:
                names.append(name)
                strides.append(bound.highest)
            if bound.fast_share is not None and rate > 1:
                names.append(name)
                strides.append(1 + (rate - 1) * bound.fast_share)
            if bound.slow_share is not None and rate < 1:
                names.append(name)
                strides.append(rate * bound.slow_share)
        table = np.array(strides)
        lowest = table.min(0)
        lowest[lowest > rate - 1e-12] = rate  # A step exactly at its limit is inside it.
        table[0] -= _NOTICEABLE * (rate > 1)
        binding = (table <= lowest + TINY).argmax(0)
        return lowest.tolist(), [names[index] for index in binding.tolist()]

"""The third stage: how fast each row of a path may be crossed, whatever the rate."""

from collections.abc import Iterable
from enum import Enum
from typing import ClassVar, Protocol

import numpy as np
from msgspec import Struct

from freespeed.motion.path import Path
from freespeed.motion.space import Array

TINY = 1e-9


class LimitedBy(str, Enum):
    """What keeps the stride below the rate: a cap, or the governor."""

    NONE = "none"
    GRIPPER = "gripper"
    LATENCY = "policy_latency"
    STEP = "step_limit"
    TURN = "turn"
    CHANGE = "change_limit"
    QUEUE = "queue_ending"
    RAMP = "ramp"
    FOLLOWING = "following"
    BLOCKED = "blocked"


class Situation(Struct, frozen=True):
    """What a cap may need to know besides the path."""

    position: float
    """Where the cursor is."""
    periods: float
    """Policy periods in a tick."""
    since_gripper: float
    """Policy periods since a gripper last acted."""
    next_observation: int | None
    """Where the policy will be shown the robot, if the robot waits there for the next chunk."""
    latency: float
    """While inference overlaps with motion, the seconds from an observation to its chunk."""
    fed_stride: float
    """The highest stride that the policy can feed."""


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


class Cap(Protocol):
    """One reason for a rule to go slower. Its fields are its constants."""

    name: ClassVar[LimitedBy]

    def bound(self, path: Path, now: Situation) -> Bound | None:
        """What it allows on `path`; None for anything."""


class Envelope:
    """The answers of a rule's caps for one path."""

    def __init__(self, path: Path, caps: Iterable[Cap], now: Situation) -> None:
        self._count = len(path)
        bounds = [(cap.name, bound) for cap in caps if (bound := cap.bound(path, now))]
        self._bounds = bounds
        self.changes = [
            (b.change.tolist(), b.free_below) for _, b in bounds if b.change is not None
        ]
        """For the governor, which knows where the robot sets out and stops."""

    def at(self, rate: float) -> tuple[list[float], list[LimitedBy]]:
        """The highest stride in each row, up to `rate`, and the cap that binds there."""
        names, strides = [LimitedBy.NONE], [np.full(self._count, rate)]
        for name, bound in self._bounds:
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
        table[0] -= 0.02 * (rate > 1)  # A speed-up that is nearly reached is not called limited.
        binding = (table <= lowest + TINY).argmax(0)
        return lowest.tolist(), [names[index] for index in binding.tolist()]

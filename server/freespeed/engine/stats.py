"""What the engine counts and measures."""

import math
from bisect import bisect_right
from collections import Counter, deque
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from freespeed.engine.state import Hold
from freespeed.motion.refusal import Reason
from freespeed.motion.rules.envelope import LimitedBy

WINDOW_SECONDS = 1.0


@dataclass
class Totals:
    """Counts since the engine was made."""

    source_steps: float = 0.0
    motion: float = 0.0
    """Source steps' worth of motion commanded."""
    commands: int = 0
    chunks: int = 0
    drivers_lost: int = 0
    fallbacks: int = 0
    """Times that the measured state came to disagree with the response."""
    holds: Counter[Hold] = field(default_factory=Counter)
    limited: Counter[LimitedBy] = field(default_factory=Counter)
    refusals: Counter[Reason] = field(default_factory=Counter)
    mended: Counter[str] = field(default_factory=Counter)
    """As in `Chunk`, over those that have begun to run."""

    def copy(self) -> "Totals":
        """The counts as they are now."""
        return replace(
            self,
            holds=self.holds.copy(),
            limited=self.limited.copy(),
            refusals=self.refusals.copy(),
            mended=self.mended.copy(),
        )


class Measured(NamedTuple):
    """The commands of the last second."""

    rate: float = 0.0
    """Source steps' worth of motion a second, over the policy's Hz."""
    hz: float = 0.0
    """Commands a second; 0 until there have been enough to tell."""
    starved: float = 0.0
    """The share of them that held for want of the next chunk."""
    driver_led: bool = False
    """Whether the driver had a say in when they came."""


class Meter:
    """Measures the last second of commands."""

    def __init__(self, hz: float) -> None:
        self._hz = hz
        self._ticks: deque[tuple[float, float, int]] = deque(maxlen=8192)

    def note(self, now: float, motion: float, starved: int) -> None:
        """A tick went out; `motion` and `starved` are the totals so far."""
        ticks = self._ticks
        ticks.append((now, motion, starved))
        while len(ticks) > 2 and ticks[1][0] <= now - WINDOW_SECONDS:
            ticks.popleft()

    def measure(self, now: float, tick: float) -> Measured:
        """The last second. Its figures fall to zero when ticks of that length stop."""
        ticks = self._ticks
        if not ticks:
            return Measured()
        latest, motion, starved = ticks[-1]
        end = max(latest, now - tick)
        first = max(0, bisect_right(ticks, (end - WINDOW_SECONDS, math.inf)) - 1)
        start, motion_before, starved_before = ticks[first]
        count, seconds = len(ticks) - 1 - first, end - start
        if not (count and seconds > 0):
            return Measured()
        hz = count / seconds if seconds >= WINDOW_SECONDS / 2 else 0.0
        rate = (motion - motion_before) / seconds / self._hz
        return Measured(rate, hz, (starved - starved_before) / count)

    def clear(self) -> None:
        """Start again, on another clock."""
        self._ticks.clear()

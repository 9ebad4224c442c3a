"""What the engine counts and measures."""

from collections import Counter, deque
from dataclasses import dataclass, field, replace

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
    holds: Counter[Hold] = field(default_factory=Counter)
    limited: Counter[LimitedBy] = field(default_factory=Counter)
    refusals: Counter[Reason] = field(default_factory=Counter)

    def copy(self) -> "Totals":
        """The counts as they are now."""
        return replace(
            self,
            holds=self.holds.copy(),
            limited=self.limited.copy(),
            refusals=self.refusals.copy(),
        )


class Meter:
    """Source steps' worth of motion commanded per second, over the policy's Hz."""

    def __init__(self, hz: float) -> None:
        self._hz = hz
        self._ticks: deque[tuple[float, float]] = deque(maxlen=8192)

    def note(self, now: float, motion: float) -> None:
        """A tick went out; `motion` is the total so far."""
        ticks = self._ticks
        ticks.append((now, motion))
        while len(ticks) > 2 and ticks[1][0] <= now - WINDOW_SECONDS:
            ticks.popleft()

    def rate(self, now: float, tick: float) -> float:
        """The rate over the last second. It falls to zero when ticks of that length stop."""
        if not self._ticks:
            return 0.0
        latest, total = self._ticks[-1]
        end = max(latest, now - tick)
        if end - latest >= WINDOW_SECONDS:
            return 0.0
        start, before = self._ticks[0]
        for time, motion in self._ticks:
            if time > end - WINDOW_SECONDS:
                break
            start, before = time, motion
        return (total - before) / (end - start) / self._hz if end > start else 0.0

    def clear(self) -> None:
        """Start again, on another clock."""
        self._ticks.clear()

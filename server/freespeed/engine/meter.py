"""The realized rate, live."""

from collections import deque

WINDOW_SECONDS = 1.0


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

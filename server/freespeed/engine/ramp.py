"""Changing the stride gradually when the rate changes."""

from collections import deque

RAMP_SECONDS = 0.2


class Ramp:
    """Blends from the stride at the moment of a change to the strides of the new rate."""

    def __init__(self, rate: float, ticks: int) -> None:
        self.length = ticks
        # Their mean caps the stride, so that a run of changes cannot put off a slow-down.
        self._recent = deque([rate] * self.length, maxlen=self.length)
        self._start = self._progress = self._cap = 0.0
        self._ticks = 0
        self.rate = self.top = rate
        """The rate that it leads to, and the highest that it has passed."""
        self.highest: list[float] = []
        """Each row's stride at the highest rate. Staying below keeps every limit in force."""

    def aim(self, rate: float, stride: float) -> None:
        """Head for `rate`, from the present `stride`."""
        self.rate, self.top = rate, max(rate, self.top)
        self._start, self._ticks = stride, 0

    def advance(self) -> bool:
        """Move on by a tick. False if that tick is already at the new rate."""
        self._ticks += 1
        self._recent.append(self.rate)
        self._progress, self._cap = self._ticks / self.length, sum(self._recent) / self.length
        return self._ticks < self.length

    @property
    def ticks_left(self) -> int:
        """Until the one that is at the new rate."""
        return self.length - self._ticks

    def stride(self, row: int, wanted: float) -> float:
        """This tick's stride in a row whose stride at the new rate is `wanted`."""
        blended = self._start + self._progress * (wanted - self._start)
        return min(blended, self._cap, self.highest[row])

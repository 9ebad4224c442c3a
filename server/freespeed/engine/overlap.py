"""When to ask the policy, so that inference overlaps with motion."""

import math
from collections import deque

from msgspec import Struct

_STRIDE_WITH_HALF_THE_ROWS = 1.5


class Pace(Struct, frozen=True):
    """How to run a reply."""

    overlap: bool
    """Whether the next request goes out before the chunk ends."""
    bridge: int = 0
    """How many rows past the horizon may run while the next reply is late."""
    fed_stride: float = math.inf
    """The highest stride that the policy can feed."""
    latency: float = 0.0
    """With overlap, the seconds from an observation to its chunk."""
    batch: float = 0.0
    """If the driver observes only after a batch of commands, the policy periods in one."""


STOP_AND_WAIT = Pace(overlap=False)


class Latency:
    """Measures the policy's latency and derives the pace that it can feed."""

    def __init__(self, hz: float) -> None:
        self._hz = hz
        self.samples: deque[float] = deque(maxlen=8)
        self.seconds = 0.0
        """The estimate: near the worst of the recent replies, but blind to a single outlier."""

    def note(self, seconds: float) -> None:
        """A reply came that long after its observation."""
        self.samples.append(seconds)
        self.seconds = sorted(self.samples)[-2] if len(self.samples) > 2 else seconds

    def pace(self, rows: int, horizon: int, rate: float, gap: float) -> Pace:
        """The pace for a chunk of that many rows. A request can go out every `gap` seconds.

        One latency may use half of the rows: the first half is skipped by the splice, and the
        second lasts until the next reply. That leaves no rows in which to see a grasp coming,
        which costs success at speed, so above 1.5× it may use a third.
        """
        cycle = (self.seconds // gap + 1) * gap * self._hz
        if cycle * min(rate, 1.0) > rows / 2 + 1e-9:
            return STOP_AND_WAIT
        latency = (self.seconds + gap) * self._hz
        fed = max(1.0, min(rows / 2 / latency, _STRIDE_WITH_HALF_THE_ROWS), rows / 3 / latency)
        bridge = max(horizon, math.ceil(2 * latency * min(rate, fed)))
        return Pace(True, bridge, fed, latency / self._hz)

    def due(self, to_horizon: float, to_end: float, gap: float) -> bool:
        """Whether to ask now, that many policy periods before the horizon and the rows' end.

        Reaching the end means braking or a stall, so that reply gets one more `gap` to come in.
        """
        return min(to_horizon / self._hz, to_end / self._hz - gap) <= self.seconds + gap

"""Where the time of some commands went."""

from collections import defaultdict
from dataclasses import dataclass, field


@dataclass
class Account:
    """The seconds that were asked for and those that were lost add up to those taken."""

    source_seconds: float = 0.0
    """What the source steps covered take at 1×."""
    asked: float = 0.0
    """What they would have taken at the operator's rates."""
    lost: defaultdict[tuple[str, str], float] = field(default_factory=lambda: defaultdict(float))
    """By kind and cause. A ramp down from a higher rate loses less than nothing."""

    @property
    def taken(self) -> float:
        """From the start of the first command to the end of the last."""
        return self.asked + sum(self.lost.values())

    @property
    def rate(self) -> float:
        """The realized rate."""
        return self.source_seconds / self.taken

    def add(self, tick: float, stride: float, rate: float, kind: str, cause: str) -> None:
        """Count a command for `tick` seconds, while the operator asked for `rate`."""
        asked = tick * stride / rate
        self.source_seconds += tick * stride
        self.asked += asked
        self.lost[kind, cause] += tick - asked

    def losses(self, least: float) -> list[tuple[tuple[str, str], float]]:
        """Those of at least so many seconds either way, the largest first."""
        kept = (item for item in self.lost.items() if abs(item[1]) >= least)
        return sorted(kept, key=lambda item: -item[1])

"""The latest value from each sensor, and whether it is fresh."""

import time
from typing import Any, NamedTuple

from rclpy.node import Node


class Reading(NamedTuple):
    value: Any
    stamp: int
    arrived: float
    delay: float
    """How old its stamp said that it was by then."""


class Readings:
    """The latest value under each name."""

    def __init__(self, node: Node, timeout: float, use_stamps: bool) -> None:
        self._clock, self._timeout, self._use_stamps = node.get_clock(), timeout, use_stamps
        self.latest: dict[str, Reading] = {}
        self.flaws: dict[str, str] = {}

    def note(self, header: Any, values: dict[str, Any]) -> None:
        now = time.monotonic()
        stamp = header.stamp.sec * 10**9 + header.stamp.nanosec if self._use_stamps else 0
        delay = max(0.0, (self._clock.now().nanoseconds - stamp) / 1e9) if stamp else 0.0
        for name, value in values.items():
            before = self.latest.get(name)
            if not (stamp and before and before.stamp == stamp):  # Or it was only sent again.
                self.latest[name] = Reading(value, stamp, now, delay)
                self.flaws.pop(name, None)

    def problem(self, name: str, now: float) -> str:
        reading = self.latest.get(name)
        if reading and now - reading.arrived + reading.delay <= self._timeout:
            return ""
        if flaw := self.flaws.get(name):
            return flaw
        if reading is None:
            return "none has come"
        if reading.delay > self._timeout:
            return (
                f"its stamp is over {self._timeout:g} s old when it comes: check the clocks and "
                "use_sim_time, or set use_stamps to false"
            )
        return f"no new one for {self._timeout:g} s"

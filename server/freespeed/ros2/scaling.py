"""A speed-scaling topic, as a named limit."""

import math
import time
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from std_msgs.msg import Float64

from freespeed.motion.rates import MAX_RATE
from freespeed.ros2.graph import optional
from freespeed.ros2.latest import Latest
from freespeed.ros2.settings import SpeedScaling
from freespeed_client import OperatorClient

_RENEWALS_PER_LEASE = 5
_STREAMED = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
_LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class ScalingLimit:
    """The limit is 0 until the topic speaks, and again when its lease lapses."""

    def __init__(self, node: Node, client: OperatorClient, settings: SpeedScaling) -> None:
        self._log, self._client, self._settings = node.get_logger(), client, settings
        self._rate, self._put_at, self._valid = 0.0, -math.inf, True
        kind, self._field = Float64, "data"
        if settings.type == "SpeedScalingFactor":
            kind, self._field = optional("control_msgs.msg", settings.type), "factor"
        self._set(0.0)
        self._latest = Latest(self._set, lambda why: self._log.error(f"no limit was set: {why}"))
        # Without a lease the value may have been published once, before this node started.
        for qos in (_STREAMED,) if settings.lease else (_STREAMED, _LATCHED):
            node.create_subscription(kind, settings.topic, self._on_factor, qos)

    @property
    def remark(self) -> str:
        """Why the limit is 0, if it is."""
        if self._silent:
            return f"no {self._settings.type} is coming on {self._settings.topic}"
        if not self._valid:
            return f"the value on {self._settings.topic} is no limit of 0 to {MAX_RATE:g}"
        return "" if self._rate else f"{self._settings.topic} says 0"

    @property
    def _silent(self) -> bool:
        return time.monotonic() - self._put_at >= (self._settings.lease or math.inf)

    def close(self) -> None:
        """The limit stays, and lapses if it has a lease."""
        self._latest.close()

    def _set(self, rate: float) -> None:
        rate = 0.0 if self._silent else rate  # It may have waited while the sidecar was away.
        self._client.limit(self._settings.limit, rate, self._settings.lease or None)

    def _on_factor(self, message: Any) -> None:
        settings, now = self._settings, time.monotonic()
        rate = (factor := getattr(message, self._field)) * settings.scale
        was_valid, self._valid = self._valid, 0 <= rate <= MAX_RATE
        if not self._valid:
            rate = 0.0
            if was_valid:
                self._log.error(
                    f"{factor:g} on {settings.topic} is no limit of 0 to {MAX_RATE:g}, so the "
                    "limit is 0. For a percentage, set speed_scaling.scale to 0.01"
                )
        if rate != self._rate or now - self._put_at >= settings.lease / _RENEWALS_PER_LEASE:
            self._rate, self._put_at = rate, now
            self._latest.put(rate)

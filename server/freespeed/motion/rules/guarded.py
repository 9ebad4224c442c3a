"""The default rule."""

from dataclasses import dataclass
from typing import ClassVar

from freespeed.motion.chunk import Rows
from freespeed.motion.profile import Profile
from freespeed.motion.rules import caps
from freespeed.motion.rules.base import Rule
from freespeed.motion.rules.envelope import Cap
from freespeed.motion.space import Row


@dataclass(frozen=True)
class Guarded(Rule):
    """Follows the predicted path, and changes only how fast. Each cap explains its options.

    `lam` replaces the profile's λ.
    """

    name: ClassVar = "guarded"
    live: ClassVar = True
    positive: ClassVar = ("reach", "spin")

    lam: float | None = None
    reach: float = caps.Reach.reach
    spin: float = caps.Spin.spin
    calm: float = caps.Easing.seconds
    after: float = caps.GripperGuard.after
    window: float = caps.Turning.window

    def rows(self, own: Rows, anchor: Row, rate: float) -> Rows:
        return own

    def caps(self, profile: Profile) -> list[Cap]:
        return [
            caps.GripperGuard(self.after, self.calm),
            caps.Latency(),
            caps.MaxStep(),
            caps.Range(),
            caps.Reach(self.reach),
            caps.Spin(self.spin),
            caps.Turning(self.constants(profile)["lam"], self.window),
            caps.MaxChange(),
            caps.Acceleration(),
            caps.FeedForward(),
            caps.Easing(self.calm),
        ]

    def stride(self, rate: float) -> float:
        return rate

    @property
    def gripper_seconds(self) -> float:
        return self.after

    @property
    def easing_seconds(self) -> float:
        return self.calm

    def constants(self, profile: Profile) -> dict[str, float]:
        return {"lam": profile.tuning.guarded_lambda, **super().constants(profile)}

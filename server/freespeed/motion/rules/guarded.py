"""The default rule."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

from msgspec.structs import asdict

from freespeed.motion.chunk import Rows
from freespeed.motion.fitted import MAX_EARLY, Fast, Slow
from freespeed.motion.profile import Profile
from freespeed.motion.rules import caps
from freespeed.motion.rules.base import Plan, Rule
from freespeed.motion.space import Row

_DEFAULTS = {
    "top": caps.Reach.top,
    "reach": caps.Reach.reach,
    "spin": caps.Spin.spin,
    "change": caps.MaxChange.share,
    "brake": caps.MaxChange.braking,
    "approach": caps.Approach.stride,
    "calm": caps.Easing.seconds,
    "before": caps.GripperGuard.before,
    "after": caps.GripperGuard.after,
    "early": 0.0,
    "window": caps.Turning.window,
}
_HIGHER_IS_SLOWER = ("lam", "calm", "before", "after")


@dataclass(frozen=True)
class Guarded(Rule):
    """Follows the predicted path, and changes only how fast. Each cap explains its options.

    An option that is not given is the profile's tuned one, or else the cap's default.
    """

    name: ClassVar = "guarded"
    live: ClassVar = True
    positive: ClassVar = ("top", "reach", "spin", "change", "brake", "approach", "horizon")
    highest: ClassVar = {"change": 1, "brake": 1, "early": MAX_EARLY, "response": 1, "measured": 1}

    lam: float | None = None
    top: float | None = None
    reach: float | None = None
    spin: float | None = None
    change: float | None = None
    brake: float | None = None
    approach: float | None = None
    calm: float | None = None
    before: float | None = None
    after: float | None = None
    early: float | None = None
    """Seconds by which a change of binary grippers may go out before its row."""
    window: float | None = None
    response: float | None = None
    """0 to leave the profile's response unused."""
    measured: float | None = None
    """1 to simulate each reply from where the targets' arm was measured."""
    horizon: float | None = None
    """At rates other than 1, a shorter one than the profile's."""

    def rows(self, own: Rows, anchor: Row, rate: float) -> Rows:
        return own

    def stride(self, rate: float) -> float:
        return rate

    def whole(self) -> "Guarded":
        return replace(self, horizon=0)

    def plan(self, profile: Profile, rate: float, trusted: bool) -> Plan:
        tuned, defaults = _tuned(profile), _defaults(profile)
        if rate <= 1:
            tuned = _given(profile.tuning.slow or Slow())
        response = tuned.get("response", bool(profile.modelled))
        if response and self.response != 0 and not trusted:
            # These caps were found with the response, and may be too bold without it.
            for name in tuned.keys() & defaults.keys():
                slower = max if name in _HIGHER_IS_SLOWER else min
                tuned[name] = slower(tuned[name], defaults[name])
        o: dict[str, Any] = {"response": 1, "measured": 0, "horizon": None} | defaults | tuned
        o |= super().constants(profile)
        tracks = trusted and rate != 1 and o["response"] != 0
        if tracks and self.change is None and "change" not in tuned:
            o["change"] = caps.MaxChange.share_with_response
        return Plan(
            (
                caps.GripperGuard(o["before"], o["after"], o["calm"]),
                caps.Approach(o["approach"]),
                caps.Latency(),
                caps.MaxStep(),
                caps.Range(),
                caps.Reach(o["reach"], o["top"]),
                caps.Spin(o["spin"]),
                caps.Turning(o["lam"], o["window"]),
                caps.MaxChange(o["change"], o["brake"]),
                caps.Acceleration(),
                caps.FeedForward(),
                caps.Easing(o["calm"]),
            ),
            tracks=tracks,
            horizon=max(1, round(o["horizon"])) if o["horizon"] and rate != 1 else None,
            gripper_seconds=o["after"],
            easing_seconds=o["calm"],
            early_seconds=o["early"] if rate > 1 and profile.has_binary_grippers else 0.0,
            from_measured=tracks and bool(o["measured"]),
        )

    def constants(self, profile: Profile) -> dict[str, float]:
        # What depends on the rate or on the response cannot be pinned to one value.
        varying = {*_tuned(profile), *(["change"] if profile.modelled else [])}
        untuned = {name: v for name, v in _defaults(profile).items() if name not in varying}
        return untuned | super().constants(profile)


def _defaults(profile: Profile) -> dict[str, float]:
    return {"lam": profile.tuning.guarded_lambda, **_DEFAULTS}


def _tuned(profile: Profile) -> dict[str, Any]:
    return _given(profile.tuning.fast or Fast())


def _given(options: Slow) -> dict[str, Any]:
    return {name: value for name, value in asdict(options).items() if value is not None}

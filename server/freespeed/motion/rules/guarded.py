"""The default rule."""

from typing import Any, ClassVar

from msgspec.structs import asdict, replace

from freespeed.motion.chunk import Rows
from freespeed.motion.fitted import Fast, Slow
from freespeed.motion.profile import Profile
from freespeed.motion.profile_fields import MAX_ROWS
from freespeed.motion.rates import MAX_RATE
from freespeed.motion.robot import Robot
from freespeed.motion.rules import caps
from freespeed.motion.rules.base import Plan, Rule
from freespeed.motion.space import Row

PLAIN = Fast(
    top=MAX_RATE,
    reach=1.4,
    spin=3.65,
    change=0.8,
    brake=1.0,
    approach=MAX_RATE,
    calm=caps.Easing.seconds,
)
"""The defaults while the robot is taken to be ideal. They are cautious, since a real one lags."""
LEADING = replace(PLAIN, lam=0.0, reach=3.0, spin=6.0, brake=0.25)
"""Those for a robot whose lag the commands make up for."""

_REACH_OF_INCREMENTS = {"reach": 1.4, "empty": 1.0}
"""No servo takes back an increment that went too far, and a lag describes their robot less well at
speeds that the policy never has. An error before a grasp costs the most."""
_BEFORE = 0.1
"""Seconds at 1× before a gripper acts, in which an arm that is not led catches up."""
_WAIT = 0.55
"""The share of their travel time after which fingers are taken to touch."""


class Guarded(Fast, Rule, frozen=True):
    """Follows the predicted path, and changes only how fast.

    An option that is not given is the profile's tuned one, or else the default.
    """

    name: ClassVar = "guarded"
    live: ClassVar = True

    def rows(self, own: Rows, anchor: Row, rate: float) -> Rows:
        return own

    def stride(self, rate: float) -> float:
        return rate

    def whole(self) -> "Guarded":
        return replace(self, horizon=MAX_ROWS)

    def plan(self, profile: Profile, rate: float, trusted: bool) -> Plan:
        tuned = _given((profile.tuning.fast if rate > 1 else profile.tuning.slow) or Slow())
        wanted = (tuned | _given(self)).get("response", True)
        robot = Robot(profile, lags=wanted and trusted and rate > 1)
        lag = float(robot.model.lags.max(initial=0))
        o: dict[str, Any] = {"lam": profile.tuning.guarded_lambda}
        o |= _given(LEADING if lag else PLAIN)
        if lag and not all(group.targets for group in profile.modelled):
            o |= {} if "reach" in tuned | _given(self) else _REACH_OF_INCREMENTS
        if wanted and not lag and tuned.get("response", profile.modelled):
            # These were found with a response, and may be too bold without it.
            bold = tuned.keys() & o.keys()
            tuned |= {
                name: (max if name in ("lam", "calm") else min)(tuned[name], o[name])
                for name in bold
            }
        o |= {"after": robot.cautious_travel_time, "horizon": None} | tuned | _given(self)
        # A robot that stops to be observed runs on to its last target, lead and all.
        easing = max(o["calm"], caps.Easing.seconds if lag else 0.0)
        return Plan(
            (
                caps.GripperGuard(o["after"], 0.0 if lag else _BEFORE),
                caps.Approach(o["approach"]),
                caps.Contact(),
                caps.Latency(),
                caps.MaxStep(),
                caps.Range(),
                caps.Reach(o["reach"], o.get("empty", o["reach"]), o["top"]),
                caps.Spin(o["spin"]),
                caps.TopSpeed(robot.top_speed),
                caps.Room(),
                caps.Turning(o["lam"]),
                caps.MaxChange(o["change"], o["brake"], lag),
                caps.Acceleration(),
                caps.TargetAcceleration(),
                caps.FeedForward(),
                caps.Easing(easing),
            ),
            robot,
            horizon=o["horizon"] if rate != 1 else None,
            travel_seconds=o["after"],
            easing_seconds=easing,
            wait_seconds=_WAIT * robot.travel_time,
        )


def _given(options: Slow) -> dict[str, Any]:
    return {name: value for name, value in asdict(options).items() if value is not None}

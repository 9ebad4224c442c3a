"""The settings that are tried. They are few: a search over every constant only fits noise."""

import math
from collections.abc import Callable
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from freespeed.motion.fitted import Fast, Slow
from freespeed.motion.profile import Profile
from freespeed.motion.rates import MAX_RATE, MIN_RATE
from freespeed.motion.rules.caps import TopSpeed
from freespeed.motion.rules.guarded import LEADING, PLAIN, Guarded

Round = tuple[str, Callable[[Any], list[Any]]]
"""A title, and what to try beside the best settings so far."""

_CAP_NAMES = ("reach", "spin", "change", "brake")
_BOLD: dict[str, Any] = {"reach": 3.0, "spin": 6.0, "change": 1.0, "brake": 0.3}
_CAUTIOUS = {"reach": 1.0, "spin": PLAIN.spin, "change": 0.3, "brake": LEADING.brake}
"""None of these is above a default or another candidate."""
_CAPS: tuple[dict[str, Any], ...] = (
    *({name: getattr(defaults, name) for name in _CAP_NAMES} for defaults in (LEADING, PLAIN)),
    _BOLD,
    _CAUTIOUS,
    {"reach": 3.0, "spin": 6.0, "change": 0.5, "brake": 1.0},
    {"reach": 3.0, "spin": 7.5, "change": 1.0, "brake": 1.0},
    {"reach": 4.0, "spin": 9.0, "change": 1.0, "brake": 1.0},
)
_TOPS = (3.0, 2.5)
_APPROACHES = (1.25, 1.7, 2.5, 4.0)
_GUARDS = (0.15, 0.25, 0.4)


def fast_rounds(profile: Profile) -> list[Round]:
    """Above 1×: one kind of setting at a time."""
    horizons = _horizons(profile, 1, 1 / 3)

    def first(_: Fast) -> list[Fast]:
        starts = [Fast(), Fast(**_BOLD), Fast(response=False)]
        return [replace(start, horizon=horizon) for start in starts for horizon in horizons]

    def varied(*changes: dict[str, Any]) -> Callable[[Fast], list[Fast]]:
        return lambda best: [replace(best, **change) for change in changes]

    rounds: list[Round] = [("response and horizon", first), ("caps", varied(*_CAPS))]
    if any(group.kind in ("gripper", "hand") for group in profile.groups):
        rounds += [
            ("approach", varied(*({"approach": stride} for stride in _APPROACHES))),
            ("gripper guard", varied(*({"after": seconds} for seconds in _GUARDS))),
        ]
    return [*rounds, ("easing", varied({"calm": 0.0}, {"calm": 0.1}, {"calm": 0.2}))]


def gentler(settings: Slow) -> list[Slow]:
    """The same with cautious caps or a lower top speed, the gentlest last.

    The rounds are too short to tell a few points of success, so they lean toward the bold.
    """
    if not isinstance(settings, Fast):
        return []
    tops = (top for top in _TOPS if top < (settings.top or MAX_RATE))
    return [replace(settings, **_CAUTIOUS), *(replace(settings, top=top) for top in tops)]


def slow_rounds(profile: Profile) -> list[Round]:
    """Below 1× no cap binds and the response is not used, which leaves the horizon."""
    horizons = _horizons(profile, 1, 0.6, 1 / 3)
    return [("horizon", lambda kept: [replace(kept, horizon=horizon) for horizon in horizons])]


def with_settings(profile: Profile, settings: Slow) -> Profile:
    """`profile`, with `settings` as its options on their side of 1×."""
    side = "fast" if isinstance(settings, Fast) else "slow"
    own = settings if settings.fields() else UNSET
    return replace(profile, tuning=replace(profile.tuning, **{side: own}))


def shortest(profile: Profile, settings: Slow) -> Slow:
    """`settings` without the options that change nothing, so that equal candidates look equal."""
    wanted = _effect(profile, settings)
    for name in settings.__struct_fields__:
        if getattr(settings, name) is not None:
            fewer = replace(settings, **{name: None})
            settings = fewer if _effect(profile, fewer) == wanted else settings
    return settings


def _effect(profile: Profile, settings: Slow) -> object:
    """The rule itself is asked, because its defaults depend on the robot."""
    rate = MAX_RATE if isinstance(settings, Fast) else MIN_RATE
    plan = Guarded().plan(with_settings(profile, settings), rate, trusted=True)
    caps = [cap for cap in plan.caps if not isinstance(cap, TopSpeed)]  # No option sets that one.
    return caps, plan.robot.columns, plan.horizon or profile.horizon


def _horizons(profile: Profile, *shares: float) -> list[int]:
    rows = (max(2, math.floor(share * profile.horizon + 0.5)) for share in shares)
    return list(dict.fromkeys(min(profile.horizon, count) for count in rows))

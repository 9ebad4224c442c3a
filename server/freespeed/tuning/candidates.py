"""The settings that are tried. They are few: a search over every constant only fits noise."""

import math
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from freespeed.motion.fitted import Fast, Slow
from freespeed.motion.profile import Profile

Round = tuple[str, Callable[[Any], list[Any]]]
"""A title, and what to try beside the best settings so far."""

_CAUTIOUS = {"reach": 1.0, "spin": 6.0, "change": 0.3, "brake": 1.0}
_CAPS: tuple[dict[str, Any], ...] = (
    {"reach": 3.0, "spin": 6.0, "change": 1.0, "brake": 0.3},
    {"reach": 1.4, "spin": 3.65, "change": 0.8, "brake": 1.0},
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
        starts = [Fast(response=False)]
        if profile.modelled:
            starts += [Fast(response=True), Fast(response=True, **_CAPS[0])]
        return [replace(start, horizon=horizon) for start in starts for horizon in horizons]

    def varied(*changes: dict[str, Any]) -> Callable[[Fast], list[Fast]]:
        return lambda best: [replace(best, **change) for change in changes]

    rounds: list[Round] = [("response and horizon", first), ("caps", varied(*_CAPS))]
    if any(group.kind in ("gripper", "hand") for group in profile.groups):
        rounds += [
            ("approach", varied(*({"approach": stride} for stride in _APPROACHES))),
            ("gripper guard", varied(*({"after": seconds} for seconds in _GUARDS))),
        ]
    return [*rounds, ("easing", varied({"calm": 0.0}, {"calm": 0.1}))]


def gentler(settings: Slow) -> list[Slow]:
    """The same with cautious caps or a lower top speed, the gentlest last.

    The rounds are too short to tell a few points of success, so they lean toward the bold.
    """
    if not isinstance(settings, Fast):
        return []
    return [replace(settings, **_CAUTIOUS), *(replace(settings, top=top) for top in _TOPS)]


def slow_rounds(profile: Profile) -> list[Round]:
    """Below 1× no cap binds, which leaves the response and the horizon."""
    uses = (False, True) if profile.modelled else (False,)
    horizons = _horizons(profile, 1, 0.6, 1 / 3)
    return [("response and horizon", lambda _: [Slow(u, h) for u in uses for h in horizons])]


def _horizons(profile: Profile, *shares: float) -> list[int]:
    rows = (max(2, math.floor(share * profile.horizon + 0.5)) for share in shares)
    return list(dict.fromkeys(min(profile.horizon, count) for count in rows))

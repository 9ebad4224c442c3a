"""The options that are tried. They are few: what the engine learns needs no search."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from freespeed.motion.fitted import Fast, Slow
from freespeed.motion.profile import Profile
from freespeed.motion.rules import caps
from freespeed.motion.rules.envelope import Cap
from freespeed.motion.rules.guarded import PLAIN, Guarded

_LARGEST = 1000.0


class Candidate(NamedTuple):
    """A change to the options of `guarded`, with a name for people."""

    name: str
    changes: dict[str, Any]

    def applied(self, profile: Profile, rate: float) -> Profile:
        """`profile` with the changes to its options for `rate`."""
        settings = replace(settings_of(profile, rate), **self.changes)
        side = "fast" if rate > 1 else "slow"
        tuning = replace(profile.tuning, **{side: settings if settings.fields() else UNSET})
        return replace(profile, tuning=tuning)


def settings_of(profile: Profile, rate: float) -> Slow:
    """The options that `profile` has for `rate`."""
    return (profile.tuning.fast or Fast()) if rate > 1 else (profile.tuning.slow or Slow())


def candidates(profile: Profile, rate: float) -> list[Candidate]:
    """What to try at `rate`, on a robot with the figures of `profile`.

    Below 1× no cap binds, which leaves the horizon.
    """
    third, most = (
        min(profile.horizon, max(2, math.floor(share * profile.horizon + 0.5)))
        for share in (1 / 3, 0.6)
    )
    changes: dict[str, dict[str, Any]] = {"as learnt": {}, "short horizon": {"horizon": third}}
    if rate < 1:
        changes |= {"medium horizon": {"horizon": most}}
    else:
        now: dict[type, Any] = {type(cap): cap for cap in _effect(profile, rate)[0]}
        reach, top, spin = now[caps.Reach].reach, now[caps.Reach].top, now[caps.Spin].spin

        def steps(times: float) -> dict[str, float]:
            wanted = {"reach": reach * times, "spin": spin * (1 + times) / 2}
            return {name: min(_LARGEST, round(value, 2)) for name, value in wanted.items()}

        braking = {"change": 1.0, "brake": 1.0}
        changes |= {
            "longer steps": steps(1.5),
            "harder braking": braking,
            "bold": steps(2) | braking,
            # Neither half gains by itself: looking more often takes back what long steps miss.
            "long steps, short horizon": steps(2) | {"horizon": third, "change": 0.5, "brake": 1.0},
            "lower top speed": {"top": min(top, (1 + rate) / 2)},
            "cautious": {"reach": min(reach, 1.0), "spin": min(spin, PLAIN.spin), "change": 0.3},
            "no lead": {"response": False},
        }
        if any(group.kind in ("gripper", "hand") for group in profile.groups):
            changes["slow approach"] = {"approach": 1.7}
    return _distinct(map(Candidate._make, changes.items()), profile, rate)


def combined(best: Candidate, others: Iterable[Candidate]) -> list[Candidate]:
    """`best` together with each of `others` that changes other options."""
    return [
        Candidate(f"{best.name} + {other.name}", best.changes | other.changes)
        for other in others
        if best.changes and other.changes and not best.changes.keys() & other.changes.keys()
    ]


def _distinct(among: Iterable[Candidate], profile: Profile, rate: float) -> list[Candidate]:
    """Without those that would run as an earlier one does."""
    effects = [(each, _effect(each.applied(profile, rate), rate)) for each in among]
    return [each for i, (each, x) in enumerate(effects) if all(x != y for _, y in effects[:i])]


def _effect(profile: Profile, rate: float) -> tuple[list[Cap], object, int]:
    """The rule itself is asked, because its defaults depend on the robot."""
    plan = Guarded().plan(profile, rate, trusted=True)
    optional = [cap for cap in plan.caps if not isinstance(cap, caps.TopSpeed)]
    return optional, plan.robot.columns, plan.horizon or profile.horizon

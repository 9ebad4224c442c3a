"""Whether rows plainly belong to another profile, and to which."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from freespeed.data.columns import check_places
from freespeed.engine.offline import check_recording
from freespeed.motion.checks import check_bounds
from freespeed.motion.gauge import Gauge
from freespeed.motion.names import NamesError, families, listed, plain, words
from freespeed.motion.profile import Profile
from freespeed.motion.profile_files import built_in_profiles, load_profile
from freespeed.motion.refusal import RefusalError
from freespeed.motion.space import Array, Space

_FEWEST_ROWS = 10
_MOST_ROWS = 2000
# As shares of top_step: where the largest step lies, in rows that a profile was made for.
_SMALLEST, _LARGEST = 0.05, 3.0
_JOINT = re.compile(r".*(joint|shoulder|elbow).*|(.*_)?[jq]_?\d+")
# In radians: joints that move less show no unit, and none keeps up a larger step.
_LEAST_TRAVEL, _FASTEST_STEP = 0.05, 0.3


def fitting(rows: Array, names: Sequence[str]) -> list[Profile]:
    """The built-in profiles that would take `rows`; only those with these names, if any has."""
    profiles = [load_profile(name) for name in built_in_profiles()]
    taking = [p for p in profiles if rows.shape[1:] == (p.width,) and _takes(p, rows[:_MOST_ROWS])]
    return [profile for profile in taking if has_names(profile, names)] or taking


def advice(profile: Profile, rows: Array, names: Sequence[str]) -> str:
    """For the end of a refusal: the way to a profile that fits."""
    if others := [p.name for p in fitting(rows, names) if p != profile and _allows(p, names)]:
        return f"It fits profile {' or '.join(others)}"
    return "`freespeed profiles --from` drafts a profile for it"


def contradiction(space: Space, rows: Array, names: Sequence[str]) -> str | None:
    """What shows that `rows`, whose columns have these names, do not mean what `space` says."""
    profile = space.profile
    if any(group.names for group in profile.groups) and not has_names(profile, names):
        named = [other for other in fitting(rows, names) if has_names(other, names)]
        if named and not any(_may_mean(profile, other) for other in named):
            return "its columns have another profile's names"
    if names and (why := _other_kind(profile, names)):
        return f"{why} (--columns takes them all the same)"
    if (column := _never_rests(space, rows, beyond_max_step=True)) is None:
        column = _never_rests(space, rows, beyond_max_step=False)
        if column is None or not any(other.groups[0].targets for other in fitting(rows, names)):
            return None
    return (
        f"{profile.column_names[column]} is beyond top_step in every row, so it holds targets, "
        "not steps"
    )


def other_unit(space: Space, rows: Array) -> str | None:
    """What shows joint targets to be in radians, where the profile has a far smaller unit."""
    groups = [g for g in space.profile.groups if g.kind == "joints" and g.mode == "absolute"]
    jumps = _bounds(space.max_jump, space.width)
    # No profile in radians lets a joint leap by more than a whole turn.
    columns = [c for group in groups for c in group.columns if math.tau < jumps[c] < math.inf]
    joints = rows.reshape(-1, space.width)[:, columns]
    if len(columns) < 2 or len(joints) < _FEWEST_ROWS:
        return None
    size, travel = np.abs(joints).max(), np.ptp(joints, axis=0).max()
    step = np.median(np.abs(np.diff(joints, axis=0)).max(1))
    if size <= math.tau and travel > _LEAST_TRAVEL and step <= _FASTEST_STEP:
        return (
            f"its joints stay within ±{size:.3g}, as in radians, but the profile's limits are for "
            "a smaller unit, such as degrees (--columns takes them all the same)"
        )
    return None


def _other_kind(profile: Profile, names: Sequence[str]) -> str | None:
    """What shows a pose where the profile has joints, or joints where it has a position."""
    for group in profile.groups:
        given = [names[column] for column in group.columns]
        said, own = (set().union(*map(words, each)) for each in (given, group.column_names))
        if group.kind == "joints" and len({"x", "y", "z"} & said - own) > 1:
            return f"{listed(given)} name a pose, where the profile has joints"
        joints = [all(_JOINT.fullmatch(plain(n)) for n in e) for e in (given, group.column_names)]
        if group.kind == "position" and joints == [True, False] and "x" not in said:
            return f"{listed(given)} name joints, where the profile has a position"
    return None


def has_names(profile: Profile, names: Sequence[str]) -> bool:
    """Whether `names` are the profile's, in its order."""
    with suppress(NamesError):
        return list(range(len(names))) in families(profile.column_names, names).values()
    return False


def _allows(profile: Profile, names: Sequence[str]) -> bool:
    """Whether the names, if there are any, show neither another order nor another kind."""
    if not any(names):
        return True
    with suppress(NamesError):
        check_places(profile, names)
        return not _other_kind(profile, names)
    return False


def _may_mean(profile: Profile, named: Profile) -> bool:
    """People give steps the names of targets, but not the other way round."""
    own, theirs = profile.groups[0], named.groups[0]
    return own.kind == theirs.kind and (theirs.targets or not own.targets)


def _takes(profile: Profile, rows: Array) -> bool:
    space = Space(profile)
    try:
        check_bounds(space, check_recording(space, rows))
    except RefusalError:
        return False
    if other_unit(space, rows):
        return False
    largest = space.top_step.sizes(space.steps(rows)).max()
    return _SMALLEST <= largest <= _LARGEST and _never_rests(space, rows, False) is None


def _never_rests(space: Space, rows: Array, beyond_max_step: bool) -> int | None:
    """A column of steps that varies, but never comes down to the largest step that is expected."""
    if rows.ndim != 2 or len(rows) < _FEWEST_ROWS:
        return None
    least = np.abs(rows).min(0) * space.scalable * (np.ptp(rows, axis=0) > 0)
    beyond = np.ones(space.width, bool)
    for gauge in (space.top_step, space.max_step)[: 1 + beyond_max_step]:
        beyond &= least > 1.05 * _bounds(gauge, space.width)
    return int(beyond.argmax()) if beyond.any() else None


def _bounds(gauge: Gauge, width: int) -> Array:
    bounds = np.full(width, np.inf)
    bounds[gauge.columns] = gauge.bounds
    return bounds

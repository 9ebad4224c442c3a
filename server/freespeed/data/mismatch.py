"""Whether rows plainly belong to another profile, and to which."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from freespeed.engine.offline import check_recording
from freespeed.motion.checks import check_bounds
from freespeed.motion.gauge import Gauge
from freespeed.motion.names import NamesError, families
from freespeed.motion.profile import Profile
from freespeed.motion.profile_files import built_in_profiles, load_profile
from freespeed.motion.refusal import RefusalError
from freespeed.motion.space import Array, Space

_FEWEST_ROWS = 10
_MOST_ROWS = 2000
# As shares of top_step: where the largest step lies, in rows that a profile was made for.
_SMALLEST, _LARGEST = 0.05, 3.0


def fitting(rows: Array, names: Sequence[str]) -> list[Profile]:
    """The built-in profiles that would take `rows`; only those with these names, if any has."""
    profiles = [load_profile(name) for name in built_in_profiles()]
    taking = [p for p in profiles if rows.shape[1:] == (p.width,) and _takes(p, rows[:_MOST_ROWS])]
    return [profile for profile in taking if has_names(profile, names)] or taking


def advice(profile: Profile, rows: Array, names: Sequence[str]) -> str:
    """For the end of a refusal: the way to a profile that fits."""
    if others := [other.name for other in fitting(rows, names) if other != profile]:
        return f"It fits profile {' or '.join(others)}"
    return "`freespeed profiles --from` drafts a profile for it"


def contradiction(space: Space, rows: Array, names: Sequence[str]) -> str | None:
    """What shows that `rows`, whose columns have these names, do not mean what `space` says."""
    profile = space.profile
    if any(group.names for group in profile.groups) and not has_names(profile, names):
        named = [other for other in fitting(rows, names) if has_names(other, names)]
        if named and not any(_may_mean(profile, other) for other in named):
            return "its columns have another profile's names"
    if (column := _never_rests(space, rows, beyond_max_step=True)) is None:
        column = _never_rests(space, rows, beyond_max_step=False)
        if column is None or not any(other.groups[0].targets for other in fitting(rows, names)):
            return None
    return (
        f"{profile.column_names[column]} is beyond top_step in every row, so it holds targets, "
        "not steps"
    )


def has_names(profile: Profile, names: Sequence[str]) -> bool:
    """Whether `names` are the profile's, in its order."""
    with suppress(NamesError):
        return list(range(len(names))) in families(profile.column_names, names).values()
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

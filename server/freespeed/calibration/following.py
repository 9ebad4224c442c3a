"""How the robot follows its commands: a delay, a lag and top speeds for each group.

A fit is judged as it is used: the model gets the commands alone, and never the measured state.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from freespeed.calibration.group_fit import GroupFit, fit_group
from freespeed.calibration.traces import MAX_ROWS, Trace
from freespeed.motion.fitting import Fit
from freespeed.motion.profile import Group, Profile
from freespeed.motion.profile_files import ProfileError, validate_profile
from freespeed.motion.space import Array, Space

MIN_ROWS = 40
_LEAST_EXPLAINED = 0.6
_CLEARLY, _UNEVEN = 0.95, 1.5
"""A column gets its own lag if that predicts such a share of it, and differs by such a factor."""


class Following(NamedTuple):
    """A profile with what could be fitted, and a line on each group."""

    profile: Profile
    notes: list[str]


def fit_following(profile: Profile, traces: Sequence[Trace]) -> Following:
    """`profile`, with the delays, lags and top speeds that `traces` show. The others stay."""
    if not traces:
        return Following(profile, [])
    lengths = np.cumsum([len(trace.steps) for trace in traces])
    if lengths[-1] < MIN_ROWS:
        return Following(profile, [f"measured state: {lengths[-1]} steps are too few to fit a lag"])
    fields, notes = profile.fields(), []
    coupled = profile.response.groups if profile.response else ()
    for group, own in zip(profile.groups, fields["groups"], strict=True):
        measured = [
            trace
            for trace in traces[: int(lengths.searchsorted(MAX_ROWS)) + 1]
            if not np.isnan(trace.moves[:, group.columns]).any()
        ]
        if measured and group.takes_response and group.name not in coupled:
            found = fit_group(group, profile.hz, measured)
            notes.append(f"{group.name}: {_put_lag(found, own)}")
            if found.fit and found.fit.lag and own.get("lag") and group.kind != "rotation":
                notes += _put_own_lags(found.fit, group, profile.hz, measured, own)
            notes += _put_top_speeds(found, group, own)
    try:
        fitted = validate_profile(fields, profile.name)
    except ProfileError as error:
        return Following(profile, [f"measured state: the fit is not used, because of {error}"])
    return Following(fitted, notes + _lead_notes(Space(profile), traces))


def _put_lag(found: GroupFit, own: dict[str, Any]) -> str:
    """Put it and the delay into a group's `own` fields. Returns a note on them."""
    if not found.moved:
        return "no lag is fitted, since it is hardly told to move"
    if not found.fit or found.explained < _LEAST_EXPLAINED:
        return "no lag is fitted, since the measured state does not follow the commands"
    own.pop("lag", None), own.pop("delay", None)
    figures = {"lag": round(found.fit.lag, 2), "delay": round(found.fit.delay, 2)}
    own |= {name: value for name, value in figures.items() if value}
    if not any(figures.values()):
        return "no lag, since the robot reaches each target within a step"
    return (
        f"lag {figures['lag']} s after a delay of {figures['delay']} s, which predicts "
        f"{found.explained:.1%} of the measured motion ({found.ideal:.1%} with no lag)"
    )


def _put_own_lags(
    shared: Fit, group: Group, hz: float, traces: Sequence[Trace], own: dict[str, Any]
) -> list[str]:
    """The same for the columns whose lag is clearly another than the `shared` one."""
    lags = []
    for index in range(len(group.columns)):
        found = fit_group(group, hz, traces, slice(index, index + 1))
        lag = found.fit.lag + found.fit.delay - shared.delay if found.fit else shared.lag
        differs = found.explained > _CLEARLY and not 1 / _UNEVEN < lag / shared.lag < _UNEVEN
        differs &= abs(lag - shared.lag) > 1 / hz
        lags.append(max(0.0, round(lag if differs else shared.lag, 2)))
    if len(set(lags)) == 1:
        return []
    own["lag"] = lags
    return [f"{group.name}: its columns follow unevenly, so each has its own lag: {lags} s"]


def _put_top_speeds(found: GroupFit, group: Group, own: dict[str, Any]) -> list[str]:
    """The same for the columns that saturate. The others keep their top speeds."""
    if not any(found.top_speeds):
        return []
    pairs = zip(found.top_speeds, group.top_speeds, strict=True)
    own["top_speed"] = [speed or given for speed, given in pairs]
    return [
        f"{group.name}: {name} saturates at {speed:g} a second, which is its top_speed"
        for name, speed in zip(group.column_names, found.top_speeds, strict=True)
        if speed
    ]


def _leads(space: Space, traces: Sequence[Trace]) -> Array:
    """The step from the measured state to each target."""
    groups = [group for group in space.profile.groups if group.targets and group.takes_response]
    leads: Array = np.concatenate([(steps - moves).cumsum(0) + moves for steps, moves in traces])
    leads[np.isnan(leads)] = 0.0
    return leads * space.mask([column for group in groups for column in group.columns])


def _lead_notes(space: Space, traces: Sequence[Trace]) -> list[str]:
    """How far the targets were from the robot, and whether the sidecar would have waited for it."""
    leads = _leads(space, traces)
    sizes = space.max_jump.sizes(leads)
    if not sizes.any() or np.median(sizes) > 1:
        return []
    group, lead, bound = space.max_jump.worst(leads[sizes.argmax()])
    notes = [f"{group}: the targets lead the robot by up to {lead:.3g} (max_jump {bound:g})"]
    if over := int((sizes > 1).sum()):
        notes.append(
            f"measured state: in {over} of {len(sizes)} steps it is further behind than max_jump, "
            "where the sidecar would wait for it; raise that yourself only if the robot allows"
        )
    return notes

"""How the robot follows its commands: delays, lags, top speeds and the fingers' time.

A fit is judged as it is used: the model gets the commands alone, and never the measured state.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from freespeed.calibration.group_fit import GroupFit, fit_group
from freespeed.calibration.traces import MAX_ROWS, Trace
from freespeed.engine.finger_watch import FingerWatch
from freespeed.motion.fitting import Fit
from freespeed.motion.names import listed
from freespeed.motion.profile import Group, Profile
from freespeed.motion.profile_files import ProfileError, validate_profile
from freespeed.motion.space import Array, Space

MIN_ROWS = 40
_FOLLOWS, _LEAST_EXPLAINED = 0.4, 0.6
"""The shares of the motion that a fit must predict to be reported, and to be written."""
_CLEARLY, _UNEVEN = 0.95, 1.5
"""A column gets its own lag if that predicts such a share of it, and differs by such a factor."""


class Noted(NamedTuple):
    """A profile after one step of a calibration, and the report's lines on what that step did."""

    profile: Profile
    notes: list[str]


def fit_following(profile: Profile, traces: Sequence[Trace]) -> Noted:
    """`profile`, with the figures of the arm and the fingers that `traces` show. The rest stay."""
    if not traces:
        return Noted(profile, [])
    lengths = np.cumsum([len(trace.steps) for trace in traces])
    if lengths[-1] < MIN_ROWS:
        return Noted(profile, [f"measured state: {lengths[-1]} steps are too few to fit a lag"])
    space, fields, notes = Space(profile), profile.fields(), []
    read = traces[: int(lengths.searchsorted(MAX_ROWS)) + 1]
    coupled = profile.response.groups if profile.response else ()
    for group, own in zip(profile.groups, fields["groups"], strict=True):
        measured = [trace for trace in read if not np.isnan(trace.moves[:, group.columns]).any()]
        if group.kind == "gripper":
            notes += _put_travel_time(space, group, read, own)
        elif measured and group.takes_response and group.name not in coupled:
            if not (found := fit_group(space, group, measured)):
                notes.append(f"{group.name}: no lag is fitted, since it is hardly told to move")
                continue
            follows = found.explained >= _FOLLOWS
            said = _put_lag(found, own) if follows else [_why_no_lag(space, group, measured)]
            notes += [f"{group.name}: {note}" for note in said]
            if found.cautious and found.cautious.lag and own.get("lag"):
                notes += _put_own_lags(space, group, measured, found.cautious, own)
            notes += _put_top_speeds(found, group, own)
    try:
        fitted = validate_profile(fields, profile.name)
    except ProfileError as error:
        return Noted(profile, [f"measured state: the fit is not used, because of {error}"])
    return Noted(fitted, notes + _lead_notes(space, traces))


def _put_lag(found: GroupFit, own: dict[str, Any]) -> list[str]:
    """Put the cautious lag and delay into a group's `own` fields. The notes give the best too."""
    best = (
        f"{_show(found.best)}, which predicts {found.explained:.1%} of the measured motion "
        f"({found.ideal:.1%} with no lag)"
    )
    if not found.cautious or found.explained < _LEAST_EXPLAINED:
        return [best, "the profile gets neither, since too few stretches of motion agree on them"]
    own.pop("lag", None), own.pop("delay", None)
    figures = {"lag": round(found.cautious.lag, 2), "delay": round(found.cautious.delay, 2)}
    own |= {name: value for name, value in figures.items() if value}
    if not any(figures.values()):
        return ["no lag, since the robot reaches each target within a step"]
    if (cautious := _show(found.cautious)) == _show(found.best):
        return [best]
    return [best, f"for the profile, {cautious}: cautious, so that no command leads too far"]


def _why_no_lag(space: Space, group: Group, traces: Sequence[Trace]) -> str:
    """For a group that does not follow as a whole. It may hold an arm and something else."""
    fits = {
        name: found.best
        for name, found in zip(group.column_names, _each_column(space, group, traces), strict=False)
        if found and found.explained >= _LEAST_EXPLAINED
    }
    if not fits:
        return "no lag is fitted, since the measured state does not follow the commands"
    seconds = np.median([fit.lag + fit.delay for fit in fits.values()])
    return (
        f"no lag is fitted, since only {listed(list(fits))} follow their commands, by about "
        f"{seconds:.2f} s: give them a group of their own"
    )


def _each_column(space: Space, group: Group, traces: Sequence[Trace]) -> list[GroupFit | None]:
    """A fit of each column by itself. Those of a rotation have none."""
    count = 0 if group.kind == "rotation" else len(group.columns)
    return [fit_group(space, group, traces, slice(index, index + 1)) for index in range(count)]


def _show(fit: Fit) -> str:
    return f"lag {round(fit.lag, 2)} s after a delay of {round(fit.delay, 2)} s"


def _put_own_lags(
    space: Space, group: Group, traces: Sequence[Trace], shared: Fit, own: dict[str, Any]
) -> list[str]:
    """Give each column its own lag, if that of some is clearly another than the `shared` one."""
    lags = []
    for found in _each_column(space, group, traces):
        lag = shared.lag
        if found and found.cautious and found.explained > _CLEARLY:
            lag = found.cautious.lag + found.cautious.delay - shared.delay
        differs = not 1 / _UNEVEN < lag / shared.lag < _UNEVEN
        differs &= abs(lag - shared.lag) > 1 / space.profile.hz
        lags.append(max(0.0, round(lag if differs else shared.lag, 2)))
    if len(set(lags)) <= 1:
        return []
    own["lag"] = lags
    return [f"{group.name}: its columns follow unevenly, so each has its own lag: {lags} s"]


def _put_travel_time(
    space: Space, group: Group, traces: Sequence[Trace], own: dict[str, Any]
) -> list[str]:
    """Time the fingers as the sidecar does, but over all the grasps and not the last few."""
    watches = [FingerWatch(group, column, space.grippers[column]) for column in group.columns]
    for watch in watches:
        times = []
        for trace in traces:
            watch.forget()
            for seconds, command, reading in trace.fingers[:, watch.column].tolist():
                if not math.isnan(reading) and watch.note(seconds, command, reading):
                    times.append(watch.evidence.travel_times[-1])
        watch.recall(replace(watch.evidence, travel_times=tuple(times)))
    if not (grasps := min(len(watch.evidence.travel_times) for watch in watches)):
        return [f"{group.name}: no travel_time is fitted, since the measured state shows no grasp"]
    own["travel_time"] = round(max(watch.travel_time for watch in watches), 2)
    return [f"{group.name}: travel_time {own['travel_time']} s, from {grasps} timed strokes"]


def _put_top_speeds(found: GroupFit, group: Group, own: dict[str, Any]) -> list[str]:
    """Put in those of the columns that saturate. The others keep theirs."""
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
    leads: Array = np.concatenate([(t.steps - t.moves).cumsum(0) + t.moves for t in traces])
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

"""The limits of a draft: the least that take its own data."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from freespeed.calibration.fit import scaled
from freespeed.calibration.following import fit_following
from freespeed.calibration.grasps import thresholds
from freespeed.calibration.layout import filled, shows_targets
from freespeed.calibration.sources import Source, episode_source, running_median
from freespeed.data.episodes import Choice, RecordedEpisode, conformed
from freespeed.data.store import DataError
from freespeed.engine.offline import check_recording
from freespeed.motion.checks import MAX_OVERSIZE, MAX_VALUE, check_bounds, check_start
from freespeed.motion.gauge import Gauge
from freespeed.motion.profile import Group, Limit, Profile
from freespeed.motion.profile_files import validate_profile
from freespeed.motion.refusal import RefusalError
from freespeed.motion.space import Array, Space

STROKE = 0.1
"""Of the travel of a hand's fingers."""
AT_REST = 0.001
"""The top_step of a group that never moves."""
_JUMP_STEPS, _JUMP_LEADS = 3.0, 1.25
_MARGIN = 0.1
"""Of a group's widest travel, beyond each end of a column's."""

_FAR = (
    "it is not used, since it lies far from the targets, as in another unit or order; "
    "--state-columns names the right one"
)
_Table = dict[str, Any]


class Limited(NamedTuple):
    """A profile with its limits."""

    profile: Profile
    sources: list[Source]
    notes: list[str]
    """On how the robot follows."""
    refusals: list[str]
    """One for each episode that it does not take."""


def with_limits(head: _Table, groups: list[_Table], episodes: list[RecordedEpisode]) -> Limited:
    """Limits that take anything show the steps, and those that are no glitches give the limits."""
    rows = np.concatenate([episode.rows for episode in episodes])
    for own in groups:
        own |= _of_gripper(own, rows) if own["kind"] == "gripper" else _of_anything(own)
    space = Space(validate_profile({**head, "groups": groups}, "draft"))
    if space.targets and not shows_targets(episodes, space.targets):
        episodes = [
            e if e.states is None else replace(e, states=None, about_states=_FAR) for e in episodes
        ]
    sources = [episode_source(episode, space) for episode in episodes]
    stretches = [stretch for source in sources for stretch in source.stretches]
    steps = np.concatenate([rows[:0], *(stretch.steps for stretch in stretches)])
    leaps = np.concatenate([space.steps(episode.rows) for episode in episodes])
    leads = [leads for episode in episodes if len(leads := _leads(space, episode))]
    places = np.concatenate([rows[:1], *(stretch.rows for stretch in stretches)])
    for group, own in zip(space.profile.groups, groups, strict=True):
        if group.moves:
            one = _limit(own, 1.0)
            top = scaled(one, max(AT_REST, Gauge([(group, one)]).sizes(steps).max(initial=0)))
            own["top_step"] = own["max_step"] = top.fields()
            if group.kind == "joints" and group.takes_response:
                speeds = np.abs(steps[:, group.columns]).max(0, initial=0) * space.profile.hz
                own["top_speed"] = [float(f"{speed:.3g}") for speed in speeds]
            own |= _of_targets(group, top, leaps, leads, places) if group.targets else {}
        elif group.kind == "gripper":
            own["thresholds"] = thresholds(group, sources, [])
    profile = validate_profile({**head, "groups": groups}, "draft")
    traces = [trace for source in sources for trace in source.traces]
    profile, notes = fit_following(profile, traces)
    return Limited(profile, sources, notes, _refusals(profile, episodes))


def _refusals(profile: Profile, episodes: list[RecordedEpisode]) -> list[str]:
    """Why `profile` would refuse each episode that it would, sent to the robot where it stood."""
    space, found = Space(profile), []
    for episode in episodes:
        try:
            rows = check_recording(space, conformed(episode, space, Choice()).rows)
            check_bounds(space, rows)
            if episode.states is not None:
                start = filled(episode.states, rows)[0].tolist()
                check_start(space, rows[0].tolist(), start, None)
        except RefusalError as error:
            found.append(f"{episode.name}: {error}")
        except DataError as error:
            found.append(str(error))
    return found


def _limit(group: Mapping[str, Any], bound: float) -> Limit:
    by_length = group["kind"] in ("position", "rotation") and group.get("mode") == "absolute"
    wide = group.get("form") == "quaternion"
    return Limit(length=bound) if by_length or wide else Limit(per_axis=bound)


def _of_anything(group: _Table) -> _Table:
    names = ("top_step", "max_step", *(["max_jump"] if group["mode"] == "absolute" else []))
    return dict.fromkeys(names, _limit(group, MAX_VALUE).fields())


def _of_gripper(group: _Table, rows: Array) -> _Table:
    values, shares = (
        rows[:, group["columns"]],
        (0.5,) if group["gripper"] == "binary" else (0.4, 0.6),
    )
    low, travel = float(values.min()), float(np.ptp(values)) or 1.0
    return {
        "thresholds": [low + share * travel for share in shares],
        "bounds": {"min": float(f"{low - travel:.6g}"), "max": float(f"{low + 2 * travel:.6g}")},
    }


def _of_targets(
    group: Group, top: Limit, leaps: Array, leads: list[Array], places: Array
) -> _Table:
    """Room for a few steps, for a leap that is no wrong unit, and for the lead that the arm had."""
    gauge, step = Gauge([(group, top)]), float(np.max(top.length or top.per_axis or 0))
    sizes = gauge.sizes(leaps)
    leap = sizes[sizes <= MAX_OVERSIZE].max()
    # A state that is far off for a moment is a glitch, unless the episode has to set out from it.
    lead = max((max(s[0], running_median(s, 5).max()) for s in map(gauge.sizes, leads)), default=0)
    if group.stroke:  # An object may hold the fingers back by all of their travel.
        lead = max(lead, group.stroke / STROKE / step)
    limits = {"max_jump": scaled(top, max(_JUMP_STEPS, leap, _JUMP_LEADS * lead)).fields()}
    if group.kind != "rotation":
        own = places[:, group.columns]
        margin = max(_MARGIN * np.ptp(own, axis=0).max(), max(1, leap) * step)
        digits = 1 - int(np.floor(np.log10(margin)))
        ends = {
            "min": own.min(0) - margin - 10.0**-digits,
            "max": own.max(0) + margin + 10.0**-digits,
        }
        limits["bounds"] = {end: values.round(digits).tolist() for end, values in ends.items()}
    return limits


def _leads(space: Space, episode: RecordedEpisode) -> Array:
    """The step from each measured state to the target that was sent in it."""
    if episode.states is None or not space.targets:
        return episode.rows[:0]
    both = np.stack([filled(episode.states, episode.rows), episode.rows], 1)
    try:
        return space.steps(both.reshape(-1, space.width))[1::2]
    except ValueError:
        raise DataError(f"{episode.name}: a measured state does not spell a rotation") from None

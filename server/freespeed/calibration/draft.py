"""A first profile for a source: the TOML text, with what the user must confirm."""

import textwrap
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from freespeed.calibration.fit import fit, scaled
from freespeed.calibration.following import leads_of
from freespeed.calibration.layout import guessed_groups, holds_targets, turn_of
from freespeed.calibration.sources import CalibrationError, Source, episode_source
from freespeed.data.episodes import Episode
from freespeed.data.mismatch import fitting, has_names
from freespeed.motion.checks import MAX_VALUE
from freespeed.motion.gauge import Gauge
from freespeed.motion.names import plain
from freespeed.motion.profile import Group, Limit, Profile
from freespeed.motion.profile_files import validate_profile
from freespeed.motion.space import Array, Space

_OF_THE_DATA = ("names", "top_step", "max_step", "max_change", "max_jump", "thresholds")
"""A built-in profile that fits gives a group all its other fields."""
_JUMP_STEPS, _JUMP_LEADS = 3.0, 1.5
_MOST_LEAD = 5.0
"""In top steps. A state that is further off is not trusted to widen max_jump."""
_STROKE = 0.1
"""Of the travel of a hand's fingers."""
_AT_REST = 0.001
"""The top_step of a group that never moves."""
_CONFIRM = {
    "horizon": "how many rows of a chunk your policy's client executes",
    "mode": "absolute (a target), increment (one step's motion), velocity or offset",
    "form": "the form, order and frame of this rotation, and its unit if that is not radians",
    "max_step": "the largest step that the robot accepts; this is only the data's largest",
    "max_jump": "how far a target may be from the robot",
    "wrap": "the controller must take these joints the short way round; 0 for the others",
    "stroke": "how far a finger moves before that counts as grasping",
    "bounds": "the values that the robot accepts here",
    "range": "the largest command that the controller takes",
}


def draft(episodes: list[Episode], name: str) -> str:
    """The meaning is a guess, unless a built-in profile fits. The limits are the data's."""
    if any(episode.rows.ndim != 2 for episode in episodes):
        raise CalibrationError("a draft needs episodes of one row a step, not logged chunks")
    first, rows = episodes[0], episodes[0].rows
    if any((e.names, e.rows.shape[1]) != (first.names, rows.shape[1]) for e in episodes):
        raise CalibrationError("the episodes have different columns")
    for episode in episodes:
        if not np.isfinite(episode.rows).all():
            raise CalibrationError(f"{episode.name}: a value is not a finite number")
    rates = [episode.hz for episode in episodes if episode.hz]
    hz = float(f"{np.median(rates):.3g}") if rates else None
    like = [p for p in fitting(rows, first.names) if not first.names or has_names(p, first.names)]
    model = min(like, key=lambda profile: profile.hz != hz, default=None)
    if not (hz := hz or (model.hz if model else None)):
        raise CalibrationError("the source does not tell its rate: give it with --hz")
    head = {"version": 1, "name": name, "hz": hz}
    head["horizon"] = model.horizon if model else max(1, round(hz / 2))
    groups = _meanings(episodes, model)
    profile = _with_limits(head, groups, episodes)
    confirm = _CONFIRM | ({} if first.declared else {"hz": "the rows a second of your policy"})
    steps = sum(len(episode.rows) for episode in episodes)
    about = (
        f"Drafted by `freespeed profiles --from`, from {steps} source steps in {len(episodes)} "
        f"episodes. What the columns mean is "
        f"{f'taken from profile {model.name}' if model else 'a guess'}. "
        "Check the groups, and each value under a CONFIRM, before a robot moves."
    )
    tables = [_lines(head, confirm)]
    for own, group in zip(groups, profile.fields()["groups"], strict=True):
        tables.append("[[groups]]\n" + _lines({**own, **group}, confirm))
    if model and model.policy_groups:
        tables.append("[policy_groups]\n" + _lines(model.policy_groups, {}))
    return "".join(f"# {line}\n" for line in textwrap.wrap(about, 98)) + "\n".join(tables)


def _meanings(episodes: list[Episode], model: Profile | None) -> list[dict[str, Any]]:
    rows, names = np.concatenate([episode.rows for episode in episodes]), episodes[0].names
    if model:
        groups = [
            {k: v for k, v in g.items() if k not in _OF_THE_DATA} for g in model.fields()["groups"]
        ]
    else:
        groups = list(guessed_groups(names or [""] * rows.shape[1], rows))
        moving = [c for group in groups if group["kind"] != "gripper" for c in group["columns"]]
        if not moving:
            raise CalibrationError("the source has no columns of motion, only grippers")
        states = [e.states[:, moving] for e in episodes if e.states is not None]
        targets = holds_targets([episode.rows[:, moving] for episode in episodes], states)
        for group in groups:
            if group["kind"] == "gripper":
                levels = len(np.unique(rows[:, group["columns"]]))
                group["gripper"] = "binary" if levels == 2 else "continuous"
            else:
                group["mode"] = "absolute" if targets else "increment"
            if group["kind"] == "rotation" and not targets:
                group["frame"] = "world"
            if group["kind"] == "hand" and not targets:
                group["kind"] = "joints"
            if group["kind"] == "hand":
                travel = np.ptp(rows[:, group["columns"]], axis=0).max()
                group["stroke"] = float(f"{max(_AT_REST, _STROKE * travel):.2g}")
            if group["kind"] == "joints" and targets:
                turns = [turn_of([e.rows for e in episodes], c) for c in group["columns"]]
                group |= {"wrap": turns} if any(turns) else {}
    distinct = len({plain(name) for name in names}) == len(names) > 0
    for group in groups if distinct else ():
        group["names"] = [names[column].strip() for column in group["columns"]]
    return groups


def _with_limits(
    head: dict[str, Any], groups: list[dict[str, Any]], episodes: list[Episode]
) -> Profile:
    """Limits that take anything, then the largest steps, and then those that are no glitches."""

    def limited(steps: Mapping[str, Limit], jumps: Mapping[str, Limit]) -> Profile:
        tables = [dict(group) for group in groups]
        for table in tables:
            if table["kind"] != "gripper":
                table["top_step"] = table["max_step"] = steps[table["name"]].fields()
                if table["mode"] == "absolute":
                    table["max_jump"] = jumps[table["name"]].fields()
        return validate_profile({**head, "groups": tables}, "draft")

    rows = np.concatenate([episode.rows for episode in episodes])
    for group in (group for group in groups if group["kind"] == "gripper"):
        values, binary = rows[:, group["columns"]], group["gripper"] == "binary"
        low, travel = float(values.min()), float(np.ptp(values)) or 1.0
        group["thresholds"] = [low + s * travel for s in ((0.5,) if binary else (0.4, 0.6))]
        ends = (float(f"{low + share * travel:.6g}") for share in (-1, 2))
        group.setdefault("bounds", dict(zip(("min", "max"), ends, strict=True)))
    free = {g["name"]: _limit(g, MAX_VALUE) for g in groups}
    space = Space(limited(free, free))
    sources = [episode_source(episode, space) for episode in episodes]
    moving = [group for group in space.profile.groups if group.moves]
    steps = np.concatenate([rows[:0], *(stretch.steps for s in sources for stretch in s.stretches)])
    tops = {g.name: _largest(g, steps, _AT_REST) for g in moving}
    profile = limited(tops, {g.name: _jump(g, tops[g.name], space, sources) for g in moving})
    fitted = fit(profile, sources).profile
    pairs = zip(profile.groups, fitted.groups, strict=True)
    return msgspec.structs.replace(profile, groups=tuple(a if a.moves else b for a, b in pairs))


def _limit(group: Mapping[str, Any], bound: float) -> Limit:
    by_length = group["kind"] in ("position", "rotation") and group.get("mode") == "absolute"
    wide = group.get("form") == "quaternion"
    return Limit(length=bound) if by_length or wide else Limit(per_axis=bound)


def _largest(group: Group, steps: Array, least: float) -> Limit:
    one = _limit(group.fields(), 1.0)
    return scaled(one, max(least, float(Gauge([(group, one)]).sizes(steps).max(initial=0))))


def _jump(group: Group, top_step: Limit, space: Space, sources: list[Source]) -> Limit:
    """Room for a few steps, and for the lead that the arm usually had."""
    leads = 0.0
    if traces := [trace for source in sources for trace in source.traces]:
        leads = float(np.quantile(Gauge([(group, top_step)]).sizes(leads_of(space, traces)), 0.99))
    leads = leads if leads < _MOST_LEAD else 0.0
    if group.stroke:  # An object may hold the fingers back by all of their travel.
        leads = max(leads, group.stroke / _STROKE / float(np.max(top_step.per_axis or 1.0)))
    return scaled(top_step, max(_JUMP_STEPS, _JUMP_LEADS * leads))


def _lines(table: Mapping[str, Any], confirm: Mapping[str, str]) -> str:
    return "".join(
        (f"# CONFIRM: {confirm[key]}\n" if key in confirm else "") + f"{key} = {_value(value)}\n"
        for key, value in table.items()
    )


def _value(value: object) -> str:
    """On one line, as the built-in profiles have it. JSON spells lists and text as TOML does."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_value(part)}" for key, part in value.items()) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_value, value)) + "]"
    return msgspec.json.encode(value).decode().replace("\x7f", r"\u007f")

"""A first profile for a source: the TOML text, with what the user must confirm."""

import textwrap
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from freespeed.calibration.draft_limits import AT_REST, STROKE, with_limits
from freespeed.calibration.findings import amount, findings
from freespeed.calibration.fit import MIN_STEPS
from freespeed.calibration.layout import guessed_groups, holds_targets, shows_targets, turn_of
from freespeed.calibration.sources import CalibrationError
from freespeed.data.episodes import RecordedEpisode
from freespeed.data.mismatch import fitting, has_names
from freespeed.motion.names import plain
from freespeed.motion.profile import Profile

_OF_THE_DATA = ("names", "top_step", "max_step", "max_change", "max_jump", "bounds", "thresholds")
"""A built-in profile with the data's names gives a group all its other fields."""
_NAMED_REFUSALS = 5
_CONFIRM = {
    "horizon": "how many rows of a chunk your policy's client executes",
    "mode": "absolute (a target), increment (one step's motion), velocity or offset",
    "form": "the form, order and frame of this rotation, and its unit if that is not radians",
    "max_step": "the largest step that the robot accepts; this is only the data's largest",
    "max_jump": "how far a target may be from the robot; this is only what the data needs",
    "top_speed": "each joint's units a second; only the data's fastest, unless it saturates",
    "wrap": "the controller must take these joints the short way round; 0 for the others",
    "stroke": "how far a finger moves before that counts as grasping",
    "bounds": "the values that the robot accepts; these are only the data's, with a margin",
    "range": "the largest command that the controller takes",
}


def draft(episodes: list[RecordedEpisode], name: str) -> tuple[str, list[str]]:
    """A profile as TOML, and a report. What the columns mean is a guess, unless they are named."""
    if any(episode.rows.ndim != 2 for episode in episodes):
        raise CalibrationError("a draft needs episodes of one row a step, not logged chunks")
    first, rows = episodes[0], episodes[0].rows
    if any((e.names, e.rows.shape[1]) != (first.names, rows.shape[1]) for e in episodes):
        raise CalibrationError("the episodes have different columns")
    for episode in episodes:
        if not np.isfinite(episode.rows).all():
            raise CalibrationError(f"{episode.name}: a value is not a finite number")
    if (changes := sum(np.diff(e.rows, axis=0).any(1).sum() for e in episodes)) < MIN_STEPS:
        raise CalibrationError(
            f"its actions change in {changes} rows, and a draft needs {MIN_STEPS}: "
            "record a robot that moves"
        )
    rates = [episode.hz for episode in episodes if episode.hz]
    hz = float(f"{np.median(rates):.3g}") if rates else None
    like = fitting(rows, first.names)
    named = [profile for profile in like if has_names(profile, first.names)]
    model = min(named, key=lambda profile: profile.hz != hz, default=None)
    hint = f"if this robot is that of profile {' or '.join(p.name for p in like)}, start from that"
    if not (hz := hz or (model.hz if model else None)):
        way_out = f"; or, {hint}" if like else ""
        raise CalibrationError(f"the source does not tell its rate: give it with --hz{way_out}")
    head = {"version": 1, "name": name, "hz": hz}
    head["horizon"] = model.horizon if model else max(1, round(hz / 2))
    groups = _meanings(episodes, model)
    profile, sources, following, refused = with_limits(head, groups, episodes)
    notes = [
        *findings(sources),
        *following,
        *([f"its columns have no profile's names, but {hint}"] if like and not model else []),
        f"the draft takes {len(episodes) - len(refused)} of {len(episodes)} episodes",
        *refused[:_NAMED_REFUSALS],
    ]
    confirm = dict(_CONFIRM)
    if not first.declared or any(source.contradiction for source in sources):
        confirm["hz"] = "the rows a second of your policy"
    if not first.names:
        confirm["columns"] = (
            "that these are of one kind; without names, a gripper may pass for a joint"
        )
    about = (
        f"Drafted by `freespeed profiles --from`, from {amount(sources)}. What the columns mean is "
        f"{f'taken from profile {model.name}, whose names they have' if model else 'a guess'}. "
        "Check the groups, and each value under a CONFIRM, before a robot moves."
    )
    if refused:
        about += f" It refuses {len(refused)} of the episodes, for the reasons in the report."
    tables = [_lines(head, confirm)]
    for own, group in zip(groups, profile.fields()["groups"], strict=True):
        tables.append("[[groups]]\n" + _lines({**own, **group}, confirm))
    if model and model.policy_groups:
        tables.append("[policy_groups]\n" + _lines(model.policy_groups, {}))
    comment = "".join(f"# {line}\n" for line in textwrap.wrap(about, 98))
    return comment + "\n".join(tables), notes


def _meanings(episodes: list[RecordedEpisode], model: Profile | None) -> list[dict[str, Any]]:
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
        own = [episode.rows[:, moving] for episode in episodes]
        targets = shows_targets(episodes, moving) or holds_targets(own)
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
                group["stroke"] = float(f"{max(AT_REST, STROKE * travel):.2g}")
            if group["kind"] == "joints" and targets:
                turns = [turn_of([e.rows for e in episodes], c) for c in group["columns"]]
                group |= {"wrap": turns} if any(turns) else {}
    distinct = len({plain(name) for name in names}) == len(names) > 0
    for group in groups if distinct else ():
        group["names"] = [names[column].strip() for column in group["columns"]]
    return groups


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

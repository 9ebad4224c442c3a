"""A guess at the groups of a source, from its columns' names and values. They have no limits."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from freespeed.data.episodes import RecordedEpisode
from freespeed.motion.names import plain
from freespeed.motion.space import Array

_KINDS = {
    "gripper": r".*(grip|jaw|claw).*",
    "quaternion": r"(.*_)?(q|quat_?|quaternion_)[wxyz]",
    "euler": r"(.*_)?d?(roll|pitch|yaw)",
    "rotvec": r"(.*_)?(d?r[xyz]|rot(vec)?_?[xyz]|axis_angle_?\d)",
    "position": r"(.*_)?d?[xyz]",
    "hand": r".*(hand|finger|thumb).*",
}
_WIDTHS = {"quaternion": 4, "euler": 3, "rotvec": 3}
_JOINT = re.compile("shoulder|elbow|wrist|waist|hip|knee|ankle|neck|head")
_SIDE = re.compile(r"left|right|robot\d")


def guessed_groups(names: Sequence[str], rows: Array) -> Iterator[dict[str, Any]]:
    """Columns side by side that seem to be of one kind and one arm are a group."""
    labels = [_label(name, values) for name, values in zip(names, rows.T, strict=True)]
    used: list[str] = []
    for (side, kind), run in groupby(range(len(labels)), labels.__getitem__):
        columns = list(run)
        kind = kind if _WIDTHS.get(kind, len(columns)) == len(columns) else "joints"
        group: dict[str, Any] = {
            "kind": kind,
            "columns": columns,
            **({"arm": side} if side else {}),
        }
        if kind in _WIDTHS:
            axes = "".join(plain(names[column])[-1] for column in columns)
            order = {"quaternion": axes if axes == "wxyz" else "xyzw", "euler": "xyz"}.get(kind)
            group |= {"kind": "rotation", "form": kind, **({"order": order} if order else {})}
        used.append(name := "_".join(filter(None, (side, group["kind"]))))
        yield {"name": name + (f"_{used.count(name)}" if used.count(name) > 1 else ""), **group}


def filled(states: Array, rows: Array) -> Array:
    """Where nothing was measured, the robot is taken to be on its target."""
    return np.where(np.isfinite(states), states, rows)


def shows_targets(episodes: Sequence[RecordedEpisode], columns: Sequence[int]) -> bool:
    """Whether the measured state keeps to the range of the actions, however late it is."""
    pairs = [(e.rows[:, columns], e.states[:, columns]) for e in episodes if e.states is not None]
    if not pairs:
        return False
    rows, states = (np.concatenate(each) for each in zip(*pairs, strict=True))
    states = filled(states, rows)
    off = np.abs(rows.mean(0) - states.mean(0)) + np.abs(rows.std(0) - states.std(0))
    return bool(off.mean() <= max(np.abs(rows).mean() / 4, rows.std(0).mean() / 2))


def holds_targets(episodes: Sequence[Array]) -> bool:
    """Whether columns hold places, and not steps. Steps set out from rest, and average out."""
    return bool(
        np.mean([np.abs(np.median(own, 0)).max() > 2 * own.std(0).mean() for own in episodes]) > 0.5
    )


def turn_of(episodes: Sequence[Array], column: int) -> float:
    """One whole turn, if the column leaps by about that and spans no more; else 0."""
    leap = max(np.abs(np.diff(rows[:, column])).max(initial=0) for rows in episodes)
    span = np.ptp(np.concatenate([rows[:, column] for rows in episodes]))
    return next((turn for turn in (math.tau, 360.0) if 0.9 * turn < leap <= span < 1.01 * turn), 0)


def _label(name: str, values: Array) -> tuple[str, str]:
    name = plain(name)
    side = match[0] if (match := _SIDE.search(name)) else ""
    if not name:
        # A gripper has two levels, or goes from 0 to 1 and stays at one of them for a while.
        share = values.min() >= 0 and values.max() <= 1 and np.ptp(values) > 0.25
        grips = len(np.unique(values)) == 2 or (share and np.isin(values, (0, 1)).mean() > 0.1)
        return side, "gripper" if grips else "joints"
    kind = next((kind for kind, names in _KINDS.items() if re.fullmatch(names, name)), "joints")
    return side, "joints" if kind != "gripper" and _JOINT.search(name) else kind

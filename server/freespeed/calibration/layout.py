"""A guess at the groups of a source, from its columns' names and values. They have no limits."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np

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
_SIDE = re.compile("left|right")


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


def holds_targets(episodes: Sequence[Array], states: Sequence[Array]) -> bool:
    """Whether columns hold places, and not steps. Steps set out from rest, and average out."""
    rows = np.concatenate(episodes)
    size = np.abs(rows).mean()
    if len(states) == len(episodes) and np.abs(rows - np.concatenate(states)).mean() <= size / 4:
        return True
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
        return side, "gripper" if len(np.unique(values)) == 2 else "joints"
    kind = next((kind for kind, names in _KINDS.items() if re.fullmatch(names, name)), "joints")
    return side, "joints" if kind != "gripper" and _JOINT.search(name) else kind

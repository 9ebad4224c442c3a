"""Making a reply agree with what the grippers did while the policy was thinking."""

import math
from operator import itemgetter

import numpy as np
from msgspec import Struct

from freespeed.motion import gripper
from freespeed.motion.gripper import GripperLog
from freespeed.motion.path import Path
from freespeed.motion.space import Array, Row, Space


class GripperHistory(Struct, frozen=True):
    """What was sent to the grippers, up to a chunk's observation and up to now."""

    observed: GripperLog
    current: GripperLog
    settled_before: float
    """A change after this time, in the log's policy periods, may not be undone yet."""

    def changes(self, column: int) -> int:
        """How many were sent since the observation."""
        return self.current.changes.get(column, 0) - self.observed.changes.get(column, 0)


def outdated(space: Space, rows: Array, start: float, history: GripperHistory) -> bool:
    """Whether a gripper has changed since the observation, and the chunk would change it back.

    Such a chunk is a plan for a world that no longer exists. Following it, and then the next one
    that saw the change, makes the gripper open and close in turn.
    """
    for column, kind in space.grippers.items():
        if history.changes(column):
            values = rows[: int(start) + 1, column].tolist()
            planned = kind.follow(values, history.observed.grips.get(column))[-1]
            if planned.level != history.current.grips[column].level:
                return True
    return False


def reopens(space: Space, planned: Row, history: GripperHistory) -> bool:
    """The same for a hand: whether `planned` takes back most of what a finger has done since."""
    for column, finger in space.fingers.items():
        if column in history.observed.grips:
            now = history.current.grips[column].arrived
            moved = now - history.observed.grips[column].arrived
            back = math.copysign(1.0, moved) * (now - planned[column])
            if moved and back >= max(finger.stroke, abs(moved) / 2):
                return True
    return False


def first_act(space: Space, rows: Array, start: int, stop: int) -> int:
    """The first row from `start` on in which a gripper or a finger acts; at the latest `stop`."""
    for column, kind in space.gripping.items():
        acts = gripper.acts(kind.follow(rows[: stop + 1, column].tolist(), None), None)
        stop = min([stop, *(row for row in acts if row >= start)])
    return stop


def first_grasp(space: Space, rows: Array, last: Row, history: GripperHistory) -> int | None:
    """The first of `rows` that grasps, unless a gripper has acted since their observation."""
    if history.observed.acts != history.current.acts:
        return None
    path = Path(space, rows, last, history.current.grips)
    acts = sorted(path.gripper_rows)
    return next((r for r in acts if space.grasps(path.grips_at(r), path.grips_at(r + 1))), None)


def reconcile(
    space: Space, rows: Array, start: float, last: Row, history: GripperHistory
) -> list[dict[int, float]]:
    """Make the rows from `start` on agree with what was sent, in place.

    Returns the values, by column, of each change or stroke in the skipped rows that was never sent
    and that the rows left do not show either.
    """
    first, current = int(start), history.current
    owed: list[tuple[int, dict[int, float]]] = []
    for column, kind in space.grippers.items():
        before, sent = history.observed.grips.get(column), history.changes(column)
        if not (first or sent):
            continue
        values: list[float] = rows[:, column].tolist()
        grips = kind.follow(values, before)
        unsent = gripper.changes(grips[:first], before)[sent:]
        if unsent and grips[unsent[-1]].level == grips[first].level:
            # The last one goes out with the first row, which may lie between the thresholds.
            shown = unsent.pop()
            if kind.level(values[first]) != grips[first].level:
                rows[first, column] = values[shown]
        if kind.continuous and before and not unsent and current.acts == history.observed.acts:
            seen = np.array([[before.origin], [last[column]], [values[first]]])
            unsent = _deepest(rows[:first, [column]], seen, kind.stroke(*values[: first + 1]))
        if sent and (settling := current.changed_at[column] - history.settled_before) > 0:
            for row in range(first, min(len(rows), math.ceil(start + settling))):
                if grips[row].level != current.grips[column].level:
                    rows[row, column] = last[column]
        else:
            owed += [(row, {column: values[row]}) for row in unsent]
    for hand in (g for g in space.profile.groups if g.stroke and first and history.observed.grips):
        columns, stroke = list(hand.columns), space.fingers[hand.columns[0]].stroke
        arrived = [[log.grips[c].arrived for c in columns] for log in (history.observed, current)]
        seen = np.vstack([arrived, np.take(last, columns), rows[first, columns]])
        for row in _deepest(rows[:first, columns], seen, stroke):
            owed.append((row, {column: float(rows[row, column]) for column in columns}))
    return [values for _, values in sorted(owed, key=itemgetter(0))]


def _deepest(skipped: Array, seen: Array, stroke: float) -> list[int]:
    """The row that goes furthest beyond all that is `seen`, if that is by a stroke."""
    beyond = np.maximum(seen.min(0) - skipped, skipped - seen.max(0)).max(1)
    return [int(beyond.argmax())] if beyond.max() >= stroke else []

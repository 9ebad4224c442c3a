"""What the robot was told beside what it did, one policy period a row."""

from typing import NamedTuple

import numpy as np

from freespeed.motion.checks import check_rows
from freespeed.motion.measured import move_between
from freespeed.motion.space import Array, Row, Space

MAX_ROWS = 20_000
"""A fit reads no more."""
_FEWEST_ROWS = 8


class Trace(NamedTuple):
    """Motion with no break in it. Each array has the profile's columns."""

    steps: Array
    """Of the commands. Targets set out from the first measured state."""
    moves: Array
    """Of the measured state, in its own units. Only groups that take a response have any,
    and they are NaN in a group that was never measured."""
    fingers: Array
    """For each measured state and column: its seconds, the command before it, and the reading."""


def trace(space: Space, actions: Array, states: Array, times: Array | None = None) -> list[Trace]:
    """One, or none if the `states` cannot be read or are too few.

    State i was measured as action i was sent, `times[i]` policy periods in, and is NaN if it was
    not. There may be one more of them.
    """
    groups = [group for group in space.profile.groups if group.takes_response]
    unmeasured = [group for group in groups if np.isnan(states[:, group.columns]).all(0).any()]
    groups, measured = [group for group in groups if group not in unmeasured], states
    if not groups and np.isnan(states[:, space.profile.gripper_columns]).all():
        return []
    columns = [column for group in groups for column in group.step_columns]
    read = space.mask([column for group in groups for column in group.columns])
    states = np.where(read, states[: MAX_ROWS + 1], space.neutral)
    known = np.flatnonzero(~np.isnan(states).any(1) & ~np.isnan(measured[: len(states)]).all(1))
    times = np.arange(len(states), dtype=float) if times is None else times
    if len(known) < 2 or times[known[-1]] - times[known[0]] < _FEWEST_ROWS:
        return []
    try:
        seen: list[Row] = check_rows(space, states[known], len(known)).tolist()
        moves = np.zeros((len(known), space.width))
        moves[:, [column for group in unmeasured for column in group.columns]] = np.nan
        moves[1:, columns] = [
            move_between(space, groups, *seen[i - 1 : i + 1]) for i in range(1, len(seen))
        ]
    except ValueError:
        return []
    steps = np.zeros((known[-1] - known[0] + 1, space.width))
    steps[1:] = space.steps(actions[known[0] : known[-1]], seen[0])
    periods = np.arange(times[known[0]], times[known[-1]] + 1e-6)

    def resampled(at: Array, each: Array) -> Array:
        return np.diff([np.interp(periods, at, total) for total in each.cumsum(0).T]).T

    commanded = resampled(times[known[0] : known[-1] + 1], steps)
    after = known[1:]
    fingers = np.broadcast_arrays(
        times[after, None] / space.profile.hz, actions[after - 1], measured[after]
    )
    return [Trace(commanded, resampled(times[known], moves), np.stack(fingers, -1))]

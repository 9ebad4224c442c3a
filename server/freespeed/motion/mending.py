"""Rows that would do more harm with the sidecar than without it.

An arm hardly moves for a wrong target that lasts one tick, but within max_step it would be walked
all the way there and back. A controller clips an increment that is past its range, but spread over
several ticks the whole of it would be carried out.
"""

import numpy as np
from numpy.typing import NDArray

from freespeed.motion import rotation
from freespeed.motion.chunk import Chunk
from freespeed.motion.space import Array, Row, Space

_NEAR = 0.5
"""The rows on both sides of a glitch are nearer to each other than this share of its steps."""


def clip_to_range(space: Space, rows: Array, steps: Array) -> NDArray[np.intp]:
    """Clip `rows` and their `steps` in place, as the controller would. Returns which rows were."""
    sizes = space.range.each(steps)
    if sizes.max() <= 1 + 1e-9:
        return np.empty(0, int)
    for row, index in np.argwhere(sizes > 1 + 1e-9).tolist():
        name, columns, _ = space.range.constraints[index]
        steps[row, columns] /= sizes[row, index]
        rows[row, columns] = steps[row, columns]
        for turn in (turn for turn in space.spelt_turns if turn.group.name == name):
            rows[row, columns] = turn.form.encode(rotation.exp(steps[row, columns[:3]].tolist()))
    return np.flatnonzero(sizes.max(1) > 1 + 1e-9)


def leave_out_glitches(space: Space, rows: Array, steps: Array) -> NDArray[np.intp]:
    """Put the arms' targets of each glitch between its neighbours, in place. Returns its rows.

    A *glitch* is one row that is over a whole step from the rows on both sides, which agree.
    """
    if (sizes := _sizes(space, steps)).max() <= 1:
        return np.empty(0, int)
    away, apart = np.minimum(sizes[:-1], sizes[1:]), _sizes(space, steps[:-1] + steps[1:])
    found = np.r_[False, (away > 1) & (apart < _NEAR * away), False]
    # Of rows that zigzag, nobody can say which are wrong.
    glitches = np.flatnonzero(found[1:-1] & ~found[:-2] & ~found[2:])
    for row in glitches.tolist():
        between = space.between(rows[row - 1].tolist(), rows[row + 1].tolist(), 0.5)
        rows[row] = np.where(space.arm_mask, between, rows[row])
    return glitches


def leave_out_first(space: Space, chunk: Chunk, before: Row) -> None:
    """The same for the first row of `chunk`, which follows the targets `before`."""
    if space.targets and len(chunk.rows) > 2:
        offsets = [c for g in space.profile.groups if g.mode == "offset" for c in g.columns]
        rows = np.vstack([before, chunk.rows[:3]])
        rows[0, offsets] = np.take(space.neutral, offsets)
        steps = space.steps(rows)
        # Fast rows that were planned from a lagging arm begin behind the targets, and are none.
        calm = _sizes(space, steps[3:]).max() <= 1
        if calm and leave_out_glitches(space, rows, steps).tolist() == [1]:
            chunk.rows[0] = rows[1]
            chunk.mended["glitch"] += 1


def _sizes(space: Space, steps: Array) -> Array:
    """Of the arms' targets, against the larger of max_step and top_step."""
    steps = steps * space.arm_mask
    return np.minimum(space.max_step.sizes(steps), space.top_step.sizes(steps))

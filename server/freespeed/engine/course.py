"""Laying chunks out as a path that begins where the robot is."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from freespeed.engine.chunk import Chunk
from freespeed.engine.cursor import Cursor
from freespeed.motion import splice
from freespeed.motion.checks import check_start
from freespeed.motion.gripper import Level
from freespeed.motion.paper import PaperRule, Plan
from freespeed.motion.path import Path
from freespeed.motion.refusal import Reason, RefusalError
from freespeed.motion.space import Array, Row, Space
from freespeed.motion.splice import GripperHistory

# Rows behind the cursor that stay on a path, so that a turn just passed is still seen.
_HISTORY_SECONDS = 0.25


@dataclass
class Course:
    """The running chunk on a cursor's path, and the waiting chunk too if it has been joined on."""

    cursor: Cursor
    zero: float
    """The position on the path of the running chunk's first row."""
    horizon: int
    """The position of its horizon."""
    joined: int | None = None
    """The position of the waiting chunk's first row."""
    alone: bool = True
    """Whether the next chunk will start on a tick of its own, and not flow out of this one."""
    look: int | None = None
    """Where the policy will look again, for a driver that takes commands in batches."""
    plan: Plan | None = None
    """Under one of the paper's rules, the rows that stand in for the chunk's own."""


def first_row(space: Space, chunk: Chunk, rows: Array, anchor: Row, heading: Array | None) -> int:
    """The row at which a chunk that answers no request begins; RefusalError for a jump."""
    first = int(chunk.skip)
    if space.targets:
        check_start(space, rows[first].tolist(), anchor)
        if heading is not None and not (chunk.continues or chunk.skip):
            return splice.rows_behind(space, rows, chunk.horizon, anchor, heading)
    return first


def start(
    space: Space, chunk: Chunk, anchor: Row, levels: Mapping[int, Level], heading: Array | None
) -> Course:
    """The course of a chunk that follows the command `anchor`."""
    rows = chunk.targets(space, anchor)
    first = first_row(space, chunk, rows, anchor, heading)
    steps = None if space.targets else chunk.steps[first:]
    path = Path(space, rows[first:], anchor, levels, steps)
    # Targets set out from the anchor, whatever part of their first row has been covered.
    position = 0.0 if space.targets else chunk.skip - first
    return Course(Cursor(path, position, chunk.horizon - first), -first, chunk.horizon - first)


def start_planned(space: Space, chunk: Chunk, anchor: Row, rule: PaperRule, rate: float) -> Course:
    """The course of a chunk as one of the paper's rules rewrites it."""
    rows = chunk.targets(space, anchor)
    first = first_row(space, chunk, rows, anchor, None)
    plan = rule.plan(space, rows[first : chunk.horizon], anchor, rate, chunk.inconsistency)
    path = Path(space, plan.rows, anchor, {})
    return Course(Cursor(path, 0.0, len(plan.rows)), -first, len(plan.rows), plan=plan)


def join(course: Course, chunk: Chunk) -> Course:
    """`course`, with `chunk` following at the running chunk's horizon in place of any other."""
    old, position = course.cursor.path, course.cursor.position
    space = old.space
    boundary = max(course.horizon, math.ceil(position))
    anchor = old.points[boundary]
    rows = chunk.targets(space, anchor)
    first = first_row(space, chunk, rows, anchor, old.steps[boundary - 1])
    cut = max(0, int(position) - math.ceil(_HISTORY_SECONDS * space.profile.hz))
    both = np.concatenate((old.rows[cut:boundary], rows[first:]))
    path = Path(space, both, old.points[cut], old.levels_at(cut))
    joined = boundary - cut - first
    cursor = Cursor(path, position - cut, joined + chunk.horizon)
    return Course(cursor, course.zero - cut, boundary - cut, joined, alone=False)


def spliced(
    space: Space,
    chunk: Chunk,
    last: Row,
    history: GripperHistory,
    travelled: Row,
    end: int,
    catch_up: bool,
) -> Course:
    """The course of a reply up to row `end`, less the `chunk.skip` source steps covered since."""
    rows, skip = chunk.targets(space, last).copy(), round(chunk.skip, 6)
    if skip >= end or (space.targets and skip > end - 1):
        raise RefusalError(Reason.STALE, "the robot has covered all of this chunk's rows already")
    if skip:
        splice.carry(space, rows, skip, end, travelled)
    if space.targets:
        check_start(space, rows[max(0, math.ceil(skip) - 1)].tolist(), last)
        if catch_up and (ahead := splice.catch_up(space, rows, skip, end - 1, last)) > 1:
            skip = round(ahead, 6)
    chunk.skip = skip
    owed = splice.reconcile_grippers(space, rows, skip, last, history)
    first = int(skip)
    position, end = skip - first, end - first
    before, rows, anchor = rows[first - 1] if first else last, rows[first:], last
    if space.targets and skip:
        points = np.concatenate(([before], rows))
        here = space.between(points[0].tolist(), points[1].tolist(), position)
        splice.blend(space, points, position, here, last, end)
        rows, anchor = points[1:], np.where(space.target_mask, points[0], last).tolist()
    path = Path(space, rows, anchor, history.current)
    if owed:
        # Each change that is owed gets a row of its own, in which the arm stands still.
        stills: list[Row] = []
        for column, value in owed:
            stills.append(space.hold(stills[-1] if stills else last))
            stills[-1][column] = value
        rest = [path.command(position, 1.0), *path.points[2:]]
        path = Path(space, np.array(stills + rest), last, history.current)
        position, first, end = 0.0, first - len(owed), end + len(owed)
    return Course(Cursor(path, position, end), -first, max(0, chunk.horizon - first))

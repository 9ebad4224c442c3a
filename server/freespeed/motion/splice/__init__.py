"""The second stage: a chunk, and what has happened since its observation, give a path.

Each function raises a RefusalError for a chunk that cannot follow on.
"""

import math

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from freespeed.motion.checks import check_origin, check_start, is_jump
from freespeed.motion.chunk import Chunk, Rows
from freespeed.motion.gripper import Grips
from freespeed.motion.path import Path
from freespeed.motion.refusal import Reason, RefusalError
from freespeed.motion.rules import Rule
from freespeed.motion.space import Array, Row, Space
from freespeed.motion.splice import correction, grippers
from freespeed.motion.splice.grippers import GripperHistory
from freespeed.motion.splice.layout import Part, Splice, in_sight

_OPENING_ROWS = 128
"""At most so many first rows are skipped for retracing the robot's way."""


class Since(Struct, frozen=True):
    """What the commands did between a reply's observation and its arrival."""

    source_steps: float
    travel: Array
    """The sum of the increments and velocities."""
    carried: Array
    """The sum of what the last splice added to them."""
    grippers: GripperHistory


class Start(Struct, frozen=True):
    """Where a chunk sets out from."""

    last: Row
    """The command that it follows."""
    state: Row | None
    """The measured state, if that is up to date. A chunk may begin near either."""
    grips: Grips
    heading: Array | None = None
    """The way that the targets have just come."""


def check_follows(space: Space, chunk: Chunk, start: Start) -> Rows:
    """The own rows of a chunk that answers no request, from the one at which it begins."""
    last, first = start.last, int(chunk.skip)
    rows = own_rows(space, chunk, last)
    if space.targets:
        opening = rows.take(first, min(chunk.horizon, first + _OPENING_ROWS), last)
        check_start(space, opening[0].tolist(), last, start.state)
        if start.heading is not None and not (chunk.continues or chunk.skip):
            first = correction.rows_behind(space, opening, len(opening), last, start.heading)
    return Rows(space, chunk, rows.origin, first) if first else rows


def begin(space: Space, chunk: Chunk, start: Start, rule: Rule, rate: float, sight: int) -> Splice:
    """A chunk on a path of its own."""
    own = check_follows(space, chunk, start if rule.live else replace(start, heading=None))
    rows = rule.rows(own, start.last, rate)
    laid = rows.take(0, min(rows.count, in_sight(0, sight)), start.last)
    # Targets set out from the last command, whatever part of their first row has been covered.
    position = chunk.skip % 1 if rule.live and not space.targets else 0.0
    return Splice(Path(space, laid, start.last, start.grips), position, Part(rows, 0, rows.horizon))


def join(splice: Splice, position: float, chunk: Chunk | None, sight: int) -> Splice:
    """`splice`, with `chunk` or nothing following at the running chunk's horizon."""
    (end, last, heading), waiting = splice.ending(position), None
    if chunk:
        rows = check_follows(splice.path.space, chunk, Start(last, None, {}, heading))
        waiting = Part(rows, end, end + rows.horizon)
    return replace(splice.ending_at(end), waiting=waiting).laid_out(position, sight, end)


def reply(
    space: Space,
    chunk: Chunk,
    start: Start,
    since: Since,
    bridge: int,
    sight: int,
    catch_up: bool,
    bounded: bool,
) -> Splice | None:
    """A reply, less the source steps covered since its observation; None if it is outdated.

    `bridge` rows past its horizon are played too. With `catch_up`, rows that the last command has
    passed are skipped as well. Unless `bounded`, its targets are reached whatever its steps are.
    """
    last, skip = start.last, round(since.source_steps, 6)
    end = min(len(chunk.rows), max(chunk.horizon, math.ceil(since.source_steps)) + bridge)
    if grippers.outdated(space, chunk.rows, since.source_steps, since.grippers):
        return None
    if skip >= end or (space.targets and skip > end - 1):
        raise RefusalError(Reason.STALE, "the robot has covered all of this chunk's rows already")
    own = own_rows(space, chunk, last)
    rows = own.take(0, in_sight(skip, sight), last).copy()
    laid = min(end, len(rows))
    if grippers.reopens(space, rows[int(skip)].tolist(), since.grippers):
        return None
    if space.targets:
        if not (start.state and chunk.origin) or is_jump(space, rows[0].tolist(), own.origin):
            check_start(space, rows[max(0, math.ceil(skip) - 1)].tolist(), last, start.state)
        if catch_up:
            ahead = since.travel - correction.travel_to(space, rows, skip)
            caught = round(correction.catch_up(space, rows, skip, laid - 1, last, ahead), 6)
            skip = caught if skip or caught > 1 else skip
        asked = np.full(space.width, np.inf)
        if bounded:
            asked = np.abs(space.steps(rows[:laid], own.origin)).max(0)
        if (left := correction.blend(space, rows, skip, laid, last, asked)).any():
            own.shift = left
    if skip:
        own.carried = correction.carry(space, rows, skip, laid, since.travel, since.carried)
    chunk.skip = skip
    owed = grippers.reconcile(space, rows, skip, last, since.grippers)
    first = int(skip)
    position, rows = skip - first, rows[first:]
    # The path begins behind the last command, so that it passes through it at `position`.
    anchor = space.between(last, rows[0].tolist(), position / (position - 1))
    anchor = space.with_targets(last, anchor)
    path = Path(space, rows, anchor, start.grips)
    if owed:
        # Each value that is owed gets a row of its own, in which the arm stands still.
        stills: list[Row] = []
        for column, value in owed:
            stills.append(space.hold(stills[-1] if stills else last))
            stills[-1][column] = value
        rows = np.concatenate((stills, [path.command(position, 1.0)], rows[1:]))
        path, position, first = Path(space, rows, last, start.grips), 0.0, first - len(owed)
    return Splice(path, position, Part(own, -first, end - first))


def own_rows(space: Space, chunk: Chunk, last: Row) -> Rows:
    """A chunk's rows. Without an origin, offsets count from the `last` command."""
    origin = chunk.origin or last
    check_origin(space, chunk, origin)
    return Rows(space, chunk, origin)

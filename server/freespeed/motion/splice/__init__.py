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
from freespeed.motion.mending import leave_out_first
from freespeed.motion.path import Path
from freespeed.motion.refusal import Reason, RefusalError
from freespeed.motion.robot import Robot
from freespeed.motion.rules import Rule
from freespeed.motion.space import Array, Row, Space
from freespeed.motion.splice import entry, grippers
from freespeed.motion.splice.entry import Progress
from freespeed.motion.splice.grippers import GripperHistory
from freespeed.motion.splice.layout import Part, Splice, in_sight

_OPENING_ROWS = 128
"""At most so many first rows are skipped for retracing the robot's way."""
_ROUNDING = 1e-6
"""Of max_step. Two places that are no further apart are the same."""


class Entered(Struct, frozen=True):
    """A reply's path, and how the robot stands to it at the cursor."""

    splice: Splice
    last: Row
    """The command that it follows."""
    anchor: Row
    """The path's action at the cursor."""
    offset: Array
    """The step from that to the last command."""
    state: Array
    """The robot's state at 1×, at the start of the cursor's row."""


class Start(Struct, frozen=True):
    """Where a chunk sets out from."""

    last: Row
    """The command that it follows."""
    state: Row | None
    """The measured state, if that is up to date. A chunk may begin near either."""
    grips: Grips
    heading: Array | None = None
    """The way that the targets have just come."""


class Terms(Struct, frozen=True):
    """How a reply is to be entered."""

    bridge: int
    """How many rows past its horizon are played too."""
    sight: int
    search: bool
    """Whether to enter where the robot is, and not merely after the source steps covered."""
    exact: bool
    """Whether its targets are reached however small its steps are."""


def check_follows(space: Space, chunk: Chunk, start: Start) -> Rows:
    """The own rows of a chunk that answers no request, from the one at which it begins."""
    last, first = start.last, int(chunk.skip)
    rows = own_rows(space, chunk, last)
    if space.targets:
        opening = rows.take(first, min(chunk.horizon, first + _OPENING_ROWS), last)
        check_start(space, opening[0].tolist(), last, start.state)
        if start.heading is not None and not (chunk.continues or chunk.skip):
            stop = grippers.first_act(space, opening, 0, len(opening))
            first = entry.rows_behind(space, opening, stop, last, start.heading)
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
    robot: Robot,
    chunk: Chunk,
    start: Start,
    since: Progress,
    history: GripperHistory,
    terms: Terms,
) -> Entered | None:
    """A reply, from the point that the robot has reached; None if it is outdated."""
    last, covered = start.last, round(since.source_steps, 6)
    end = min(len(chunk.rows), max(chunk.horizon, math.ceil(covered)) + terms.bridge)
    if grippers.outdated(space, chunk.rows, covered, history):
        return None
    if covered >= end or (space.targets and covered > end - 1):
        raise RefusalError(Reason.STALE, "the robot has covered all of this chunk's rows already")
    own = own_rows(space, chunk, last)
    rows = own.take(0, in_sight(covered, terms.sight), last).copy()
    laid = min(end, len(rows))
    if grippers.reopens(space, rows[int(covered)].tolist(), history):
        return None
    seen = start.state and chunk.origin
    if space.targets and (not seen or is_jump(space, rows[0].tolist(), own.origin)):
        check_start(space, rows[max(0, math.ceil(covered) - 1)].tolist(), last, start.state)

    asked = np.abs(space.steps(rows[:laid], own.origin)).max(0)
    asked[space.targets] = np.inf if terms.exact else asked[space.targets]
    way = entry.Prediction(space, robot, rows, last, since, asked)
    skip = covered
    if terms.search:
        skip = way.nearest(covered, grippers.first_act(space, rows, int(covered), laid - 1))
    offset, anchor, gap = way.footing(skip)
    left, own.corrected = way.fade(skip, laid, anchor, gap, since.corrected)
    own.shift, chunk.skip = left if left.any() else None, skip

    owed = grippers.reconcile(space, rows, skip, anchor, history)
    first = int(skip)
    position, rows = skip - first, rows[first:]
    path = _through(space, rows, anchor, position, start.grips)
    state = way.states[first]
    if owed:
        # Each act that is owed gets a row of its own, in which the arm stands still.
        stills: list[Row] = []
        for values in owed:
            still = space.hold(stills[-1] if stills else anchor)
            stills.append([values.get(column, value) for column, value in enumerate(still)])
        rows = np.concatenate((stills, [path.command(position, 1.0)], rows[1:]))
        path, position, first = Path(space, rows, anchor, start.grips), 0.0, first - len(owed)
    return Entered(
        Splice(path, position, Part(own, -first, end - first)), last, anchor, offset, state
    )


def _through(space: Space, rows: Array, anchor: Row, position: float, grips: Grips) -> Path:
    """The path of `rows` that begins behind the `anchor`, so as to pass it at `position`.

    Near the end of a row, that can take over half a turn, which a path would go the other way
    round. The targets then stay at the anchor for what little is left of the row.
    """
    target = rows[0].tolist()
    before = space.between(anchor, target, position / (position - 1))
    if space.max_step.size(space.gap(space.between(before, target, position), anchor)) > _ROUNDING:
        rows[0], before = space.with_targets(target, anchor), anchor
    return Path(space, rows, space.with_targets(anchor, before), grips)


def own_rows(space: Space, chunk: Chunk, last: Row) -> Rows:
    """A chunk's rows. Without an origin, offsets count from the `last` command."""
    origin = chunk.origin or last
    check_origin(space, chunk, origin)
    leave_out_first(space, chunk, last)
    return Rows(space, chunk, origin)

"""Where the running chunk and the waiting one lie on a path.

Only the rows in sight are laid out, so the work at any one moment does not grow with a chunk.
"""

import math

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from freespeed.motion.chunk import Rows
from freespeed.motion.path import Path
from freespeed.motion.space import Array, Row

_SPARE_ROWS = 32
"""Laid out beyond the sight, so that the next tick need not lay out more."""
_HISTORY_SECONDS = 0.25
"""Rows behind the cursor stay on the path, so that a turn just passed is still seen."""


class Part(Struct, frozen=True):
    """One chunk's rows. Positions count from the start of the path, and may lie outside it."""

    rows: Rows
    start: int
    end: int
    """Where they stop being played. Later ones are only looked ahead to."""

    @property
    def horizon(self) -> int:
        """The position of the chunk's horizon."""
        return max(0, self.start + self.rows.horizon)

    @property
    def last(self) -> int:
        """The position after its last row."""
        return self.start + self.rows.count

    def covered(self, position: float) -> float:
        """How far into the chunk that position is, in source steps."""
        return self.rows.first + (min(position, self.end) - self.start) * self.rows.source_steps

    def cut(self, count: int) -> "Part":
        """The same, on a path that has lost that many first rows."""
        return Part(self.rows, self.start - count, self.end - count)


class Splice(Struct, frozen=True):
    """A path that begins where the robot is, and the chunks on it."""

    path: Path
    position: float
    """Where the cursor was when it was laid out."""
    running: Part
    waiting: Part | None = None

    @property
    def end(self) -> int:
        """Where the queue runs dry."""
        return (self.waiting or self.running).end

    @property
    def stop(self) -> int:
        """How far the cursor can go on the rows that are laid out."""
        return min(self.end, len(self.path))

    def short_after(self, sight: int) -> float:
        """The position past which rows within `sight` have yet to be laid out."""
        whole = len(self.path) >= (self.waiting or self.running).last
        return math.inf if whole else len(self.path) - sight

    def laid_out(self, position: float, sight: int, changed: int | None = None) -> "Splice":
        """The same chunks, in sight from `position`. Rows from `changed` on are taken again."""
        old, running, waiting = self.path, self.running, self.waiting
        space, laid = old.space, len(old) if changed is None else min(changed, len(old))
        cut = max(0, int(position) - math.ceil(_HISTORY_SECONDS * space.profile.hz))
        rows, steps, before = [old.rows[cut:laid]], [old.steps[cut:laid]], old.point(laid)
        ends = [(running, running.end), (waiting, waiting.last)] if waiting else []
        for part, end in ends or [(running, running.last)]:
            if laid < (stop := min(end, in_sight(position, sight))):
                rows.append(part.rows.take(laid - part.start, stop - part.start, before))
                steps.append(space.steps(rows[-1], before))
                laid, before = stop, rows[-1][-1].tolist()
        path = Path(
            space, np.concatenate(rows), old.point(cut), old.grips_at(cut), np.concatenate(steps)
        )
        return Splice(path, position - cut, running.cut(cut), waiting and waiting.cut(cut))

    def ending(self, position: float) -> tuple[int, Row, Array]:
        """Where a next chunk would take over from the running one, and the row and step before."""
        path, running = self.path, self.running
        end = max(running.horizon, math.ceil(position))
        if end <= len(path):
            return end, path.point(end), path.steps[end - 1]
        rows = running.rows.take(
            end - 2 - running.start, end - running.start, path.point(len(path))
        )
        return end, rows[1].tolist(), path.space.steps(rows)[1]

    def ending_at(self, end: int) -> "Splice":
        """The same, with the running chunk played up to `end`."""
        return replace(self, running=replace(self.running, end=end))


def in_sight(position: float, sight: int) -> int:
    """The position up to which rows are laid out."""
    return int(position) + sight + _SPARE_ROWS

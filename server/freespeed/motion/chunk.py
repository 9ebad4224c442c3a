"""A chunk that has passed its checks, what became of it, and the rows that are played for it."""

from collections import Counter
from dataclasses import dataclass, field
from enum import Enum

import numpy as np

from freespeed.motion.space import Array, Row, Space


class Fate(str, Enum):
    """How far a chunk has come."""

    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    DISCARDED = "discarded"


@dataclass(eq=False)
class Chunk:
    """The rows that a policy predicted. The first `horizon` are executed."""

    rows: Array
    horizon: int
    inconsistency: float
    extremes: Array | None = None
    """For offsets with bounds: the lowest and the highest value of each column."""
    mended: Counter[str] = field(default_factory=Counter)
    """How many rows up to the horizon were left out as a "glitch", or clipped to the "range"."""
    skip: float = 0.0
    """Source steps at the start that the robot has covered already."""
    continues: bool = False
    """Whether it takes up exactly where the chunk before it ends, as a recording does."""
    origin: Row | None = None
    """The measured state that it was planned from, and that offsets count from."""
    observed_at: float | None = None
    """The time of its observation. None once it moves the robot, or if it cannot grow old."""
    fate: Fate = Fate.QUEUED
    covered: float = 0.0
    """How far into it the commands have come, in source steps."""
    why: str = ""
    """Why it was discarded."""

    def discard(self, why: str) -> None:
        """Note that the rest of it will not be executed."""
        self.fate, self.why = Fate.DISCARDED, why


class Rows:
    """The rows that are played for a chunk: its own from row `first` on, with offsets as targets.

    They are made a stretch at a time, so that a long chunk costs no more at once than a short one.
    A rule that rewrites chunks has a subclass.
    """

    def __init__(self, space: Space, chunk: Chunk, origin: Row, first: int = 0) -> None:
        self.space, self.chunk, self.origin, self.first = space, chunk, origin, first
        self.count = len(chunk.rows) - first
        self.horizon = chunk.horizon - first
        self.source_steps = 1.0
        """How many each of them stands for."""
        self.top_rate = 1.0
        """The highest rate that the robot has when it crosses one of them in a policy period."""
        self.shift: Array | None = None
        """The step by which a splice has left the targets away from the predicted ones."""
        self.corrected = np.zeros(space.width)
        """The sum of what a splice has added to the increments and velocities."""

    def take(self, start: int, stop: int, before: Row) -> Array:
        """The rows from `start` up to `stop`, which follow the command `before`."""
        rows = self.chunk.rows[self.first + start : self.first + stop]
        if self.space.has_offsets:
            rows = self.space.from_offsets(rows, self.origin)
        if self.shift is not None:
            rows = self.space.shifted(rows, np.broadcast_to(self.shift, rows.shape))
        return rows

    def worth(self, row: int) -> float:
        """The source steps' worth of motion in a row that has been taken."""
        return 1.0

    def shortened(self, row: int) -> bool:
        """Whether such a row was cut down to max_step."""
        return False

"""A chunk that has passed its checks, and what became of it."""

from dataclasses import dataclass
from enum import Enum

from numpy.typing import ArrayLike

from freespeed.motion.checks import check_bounds, check_chunk, check_steps, unflatten
from freespeed.motion.inconsistency import chunk_inconsistency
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
    steps: Array
    horizon: int
    inconsistency: float
    skip: float = 0.0
    """Source steps at the start that the robot has covered already."""
    continues: bool = False
    """Whether it takes up exactly where the chunk before it ends, as a recording does."""
    origin: Row | None = None
    """The state that offsets count from; by default, where the robot is when the chunk starts."""
    fate: Fate = Fate.QUEUED
    covered: float = 0.0
    """How far into it the commands have come, in source steps."""
    why: str = ""
    """Why it was discarded."""

    @classmethod
    def checked(
        cls, space: Space, actions: ArrayLike, horizon: int, width: int | None = None
    ) -> "Chunk":
        """The chunk in `actions`, or a RefusalError that says what is wrong with them."""
        rows = actions if width is None else unflatten(actions, width)
        return cls.of_rows(space, check_chunk(space, rows), horizon)

    @classmethod
    def of_rows(cls, space: Space, rows: Array, horizon: int) -> "Chunk":
        """As `checked`, for rows that `check_chunk` has returned."""
        steps = space.steps(rows)
        check_steps(space, steps)
        if not space.has_offsets:
            check_bounds(space, rows)
        horizon = min(horizon, len(rows))
        return cls(rows, steps, horizon, chunk_inconsistency(space, steps[:horizon]))

    def targets(self, space: Space, anchor: Row) -> Array:
        """The rows as the driver gets them: offsets become targets, counted from the origin."""
        if not space.has_offsets:
            return self.rows
        rows = space.from_offsets(self.rows, self.origin or anchor)
        check_bounds(space, rows)
        return rows

    def discard(self, why: str) -> None:
        """Note that the rest of it will not be executed."""
        self.fate, self.why = Fate.DISCARDED, why

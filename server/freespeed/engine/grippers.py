"""What goes to the grippers, and when. Times are on the player's clock, in policy periods."""

import math
from collections import deque
from typing import NamedTuple

from freespeed.motion.gripper import GripperLog
from freespeed.motion.path import Path
from freespeed.motion.space import Row, Space


class _Late(NamedTuple):
    """The action at some position of the cursor, and whether a gripper acts in it."""

    position: float
    action: Row
    acts: bool


class Grippers:
    """Each command has the grippers of the row that it ends in, or of some way before that.

    Fingers do not follow the rate. Below 1× they would close while the arm is still arriving, so
    their commands *wait* for some of the path.
    """

    def __init__(self, space: Space) -> None:
        self._columns = list(space.grippers)
        self.log = GripperLog()
        """Of the rows that the cursor has entered."""
        self.busy_until = -math.inf
        """When the fingers will have done what those rows told them."""
        self._waiting: deque[_Late] = deque()
        self._sent: Row = []
        self._acts, self._effort, self._travel = False, 0.0, 0.0

    @property
    def late(self) -> bool:
        """Whether some values have yet to go out."""
        return bool(self._waiting)

    def under_way(self, now: float) -> bool:
        """Whether an act still waits, or the fingers have yet to carry one out."""
        return now < self.busy_until or any(late.acts for late in self._waiting)

    def busy_for(self, now: float, tick: float) -> float:
        """How long the fingers still need, if the acts that wait go out one a `tick` from now."""
        acts = sum(late.acts for late in self._waiting)
        return max(self.busy_until - now, acts and acts * tick + self._effort * self._travel)

    def enter(self, path: Path, row: int, now: float, travel: float) -> None:
        """A command ends in `row`. A whole stroke of the fingers takes the time `travel`."""
        before, self.log = self.log, self.log.after(path.grips_at(row + 1), now)
        self._acts, self._travel = self.log.acts > before.acts, travel
        if self._acts:
            effort = path.space.effort(before.grips, self.log.grips)
            self._effort = max(effort, self._effort * self.late)
            self.busy_until = max(self.busy_until, now + effort * travel)

    def delay(self, action: Row, position: float, wait: float, now: float) -> Row:
        """`action` at `position`, with the grippers as they were `wait` source steps before.

        No act is passed over: each gets a command of its own.
        """
        waiting = self._waiting
        if not (self._sent and (wait or waiting)):
            self._sent = action
            return action
        newest = waiting[-1].action if waiting else self._sent
        if any(action[column] != newest[column] for column in self._columns):
            waiting.append(_Late(position, action, self._acts))
        while waiting and waiting[0].position <= position - wait:
            _, self._sent, acts = waiting.popleft()
            if acts:
                self.busy_until = max(self.busy_until, now + self._effort * self._travel)
                break
        late = action.copy()
        for column in self._columns:
            late[column] = self._sent[column]
        return late

    def drop(self) -> None:
        """What still waits will not go out."""
        self._waiting.clear()
        self._sent = []

"""Holds that the sidecar's engine does not make: everything stays, and velocities brake."""

import math
from collections.abc import Sequence
from typing import NamedTuple


class Brake(NamedTuple):
    """Makes a hold from the last action. The proto's `Session` has both fields."""

    still: dict[int, float]
    """The value that each column of increments or velocities has at rest."""
    limits: list[tuple[list[int], float]]
    """Columns of velocities, and how much their vector's length may fall in a second."""

    def seconds(self, action: Sequence[float] | None) -> float:
        """How long the velocities in `action` need to come to rest; 0 if they are at rest."""
        if action is None or not self.limits:
            return 0.0
        return max(math.hypot(*(action[c] for c in columns)) / by for columns, by in self.limits)

    def hold(self, last: Sequence[float], period: float = math.inf) -> list[float]:
        """The action that follows `last` after a tick of `period` seconds.

        Targets and grippers stay, and increments are zero. All velocities fall by one factor, so a
        base stays on its arc. Feed each hold back in until `seconds` is 0. Without a `period` the
        velocities are zero at once, which is right for a robot that has stopped by itself.
        """
        action = [self.still.get(column, value) for column, value in enumerate(last)]
        if (seconds := self.seconds(last)) > period * (1 + 1e-9):
            for columns, _ in self.limits:
                for column in columns:
                    action[column] = last[column] * (1 - period / seconds)
        return action

"""Keeps targets within max_acceleration and max_jerk, whatever the cursor does.

The strides are planned for those limits, so targets seldom have far to catch up. What a plan cannot
know is left for here: the corner between two rows, a splice, a reset. Each column brakes in time
for the furthest target that is coming, and so does not overshoot.
"""

import numpy as np

from freespeed.motion.agility import Agility
from freespeed.motion.space import Array, Row, Space

_CATCHING_UP = 0.5
"""The share of the limit on acceleration for closing a gap. The rest is the path's own."""


class Inertia:
    """Targets that are inside the limits pass unchanged, but for the average that bounds jerk."""

    def __init__(self, space: Space, periods: float) -> None:
        """For ticks of that many policy periods."""
        agility, self._periods = Agility(space.profile, periods), periods
        self._space, self._columns, self._change = space, agility.columns, agility.change
        self._mask = agility.mask
        self._steps = np.zeros((agility.ticks, len(self._columns)))
        """Those of the last ticks, the latest first."""
        self._trail = -np.arange(agility.ticks)[::-1] / agility.ticks
        self.rest_at(space.neutral)

    @property
    def moves(self) -> bool:
        """Whether the last targets differed from those before, or have yet to arrive."""
        return self._behind or bool(self._steps.any())

    @property
    def braking_ticks(self) -> float:
        """How many it needs to come to rest."""
        return float((np.abs(self._steps[0]) / self._change).max()) + len(self._steps) - 1

    @property
    def snapshot(self) -> Row:
        """All that it needs to brake as it would, for `restore`."""
        return [*self._at, *self._steps.ravel().tolist()]

    def restore(self, snapshot: Row) -> None:
        """Take up another's `snapshot`, and `stop`."""
        self.rest_at(snapshot[: self._space.width])
        self._steps[:] = np.reshape(snapshot[self._space.width :], self._steps.shape)

    def rest_at(self, action: Row) -> None:
        """The targets stand still at those of `action`."""
        self._at = self._wanted = action
        self._steps[:], self._behind = 0.0, False

    def stop(self) -> Row:
        """Give up what was wanted. Returns the nearest targets at which it can come to rest."""
        step = self._steps[0]
        ticks = np.floor(np.abs(step) / self._change)
        way = ticks * (step - np.sign(step) * self._change * (ticks + 1) / 2)
        self._wanted = self._moved(self._at, way)
        self._behind = bool(way.any())
        return self._wanted

    def follow(self, wanted: Row, ahead: Row, room: Array | None, slow_rate: float | None) -> Row:
        """What goes out when the action `wanted` is due.

        No target may go beyond those of `ahead` by more than the two rows of `room`, the lowest and
        the highest step. Catching up keeps to max_step, and to the `slow_rate` below 1×.
        """
        columns, change, last = self._columns, self._change, self._steps[0].copy()
        gap, own = self._gap(self._at, wanted), self._gap(self._wanted, wanted)
        low = high = self._gap(self._at, ahead)
        if room is not None:
            low, high = low + room[0, columns], high + room[1, columns]
        # All columns catch up and change speed in proportion, so that a straight path stays so.
        way = np.abs((gap - own) / change).max() + 1e-30
        step = own + (gap - own) * _braking_step(way, _CATCHING_UP) / way
        # Targets that have run ahead wait for the path, and do not go back for it.
        step *= ~((step * own < 0) & (np.where(own > 0, high, low) * own > 0))
        step = step / max(1.0, self._space.size(self._whole(step), self._periods, slow_rate))
        step = last + (step - last) / max(1.0, np.abs((step - last) / change).max())
        step = step.clip(
            -_braking_step(np.maximum(0, -np.minimum(low, gap)), change),
            _braking_step(np.maximum(0, np.maximum(high, gap)), change),
        )
        step = step.clip(last - change, last + change)
        self._behind = bool((np.abs(step - gap) > 1e-6 * change).any())
        ours = self._moved(self._at, step) if self._behind else wanted
        self._at = np.where(self._mask, ours, wanted).tolist()
        self._steps[1:], self._wanted = self._steps[:-1], wanted
        self._steps[0] = step if self._behind else gap * (np.abs(gap) > 1e-6 * change)
        return self._moved(self._at, self._trail.dot(self._steps))

    def _gap(self, start: Row, end: Row) -> Array:
        return np.take(self._space.gap(start, end), self._columns)

    def _moved(self, action: Row, step: Array) -> Row:
        return self._space.moved(action, self._whole(step)) if step.any() else action

    def _whole(self, step: Array) -> Row:
        whole = np.zeros(self._space.width)
        whole[self._columns] = step
        row: Row = whole.tolist()
        return row


def _braking_step(way: Array, change: Array | float) -> Array:
    """The longest step from which steps that shrink by `change` go no further than `way`."""
    more = np.floor(np.sqrt(0.25 + 2 * way / change) - 0.5)
    step: Array = way / (more + 1) + more * change / 2
    return step

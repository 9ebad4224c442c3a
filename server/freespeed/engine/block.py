"""An arm that was blocked, until it has shown that it follows again.

Nobody tells the sidecar of an emergency stop, or of its end. So the targets come back to the arm,
and follow it if it is moved. Fresh chunks then take them only a little way from it, and the further
it goes along with them, the more lead they may have. Sizes are shares of max_jump.
"""

import math

import numpy as np

from freespeed.motion.space import Array, Row, Space

_LEAST_LEAD = 0.075
_MARGIN = 0.025
_LEAD_PER_TRAVEL = 0.5
_STILL, _STILL_SECONDS = 0.05, 0.25
"""An arm rests if it moves less than this in that time."""
_TRAIL, _TRAIL_PER_SECOND = 0.25, 0.1
"""How far the targets stay behind an arm while it is being moved. An arm that sags by more would
sink with them for ever, so the distance grows."""


class Block:
    """It concerns the joints of the blocked arms. Fingers and other arms keep their targets."""

    def __init__(self, space: Space, arms: set[str], state: Row) -> None:
        self._space, self.arms = space, arms
        groups = [g for g in space.profile.groups if g.arm in arms and g.kind != "hand"]
        self._mask = space.mask([c for g in groups if g.targets for c in g.columns])
        self._concerned = space.max_jump.each(self._mask) > 0
        self.share = _LEAST_LEAD
        """Of max_jump, by which the targets may lead. At 1 the block is over."""
        self.goal: Row | None = None
        """Where the targets go. While there is one, no chunk runs."""
        self._sag = self._may_sag = np.zeros(space.width)
        self._rests_at, self._rests_since = state, -math.inf
        self._trails_since: float | None = None
        self._set_out = self._settled_at = state

    @property
    def holds(self) -> bool:
        """Whether the arm has yet to follow at all."""
        return self.share == _LEAST_LEAD

    def leads(self, state: Row, targets: Row) -> Array:
        """How far `targets` lead the arm, as shares of what each limit in max_jump now allows."""
        sizes = self._space.max_jump.each(self._space.gap(state, targets) - self._sag)
        return sizes / np.where(self._concerned, self.share, 1.0)

    def measure(self, now: float, state: Row, last: Row, stuck: bool) -> bool:
        """The arm is at `state`, and may be `stuck` behind the `last` command.

        Returns whether the targets begin to come back.
        """
        if self._size(self._gap(self._rests_at, state)) > _STILL:
            self._rests_at, self._rests_since = state, now
        if self.goal:
            self._come_back(now, state, last, self.goal)
            return False
        if stuck:
            self.share, self._set_out = _LEAST_LEAD, last
        self.share = max(self.share, _LEAD_PER_TRAVEL * self._size(self._gap(self._set_out, last)))
        # A free arm may still be going one way when its targets have turned the other.
        allowed = (1 if stuck else 2) * self.share + _MARGIN
        # An arm that has moved and is stuck again may only sag, which its brakes had hidden.
        again = stuck and self._size(self._gap(self._settled_at, state)) > _STILL
        if self._size(self._gap(state, last) - self._sag) <= allowed and not again:
            return False
        self.share, self._trails_since = _LEAST_LEAD, now
        self.goal = self._space.hold(last)
        self._come_back(now, state, last, self.goal)
        return True

    def _come_back(self, now: float, state: Row, last: Row, goal: Row) -> None:
        """Trail an arm that moves, go to one that rests, and then see how far it gives way."""
        if self._trails_since is None and goal != last:
            self._rests_since = now
        rests, gap = now - self._rests_since >= _STILL_SECONDS, self._gap(state, goal)
        ends = (self._sag, self._may_sag)
        sag = gap.clip(np.minimum(*ends), np.maximum(*ends))
        moved = self._size(gap - sag)
        if self._trails_since is None and moved > _STILL:
            self._trails_since = now
        elif self._trails_since is None and rests:
            self._sag = self._may_sag = sag * (self._size(sag) > _STILL)
            self.goal, self._set_out, self._settled_at = None, last, state
        elif self._trails_since is not None and rests:
            self._may_sag, self._trails_since = gap, None
            self.goal = self._near(state, self._sag, last)
        elif self._trails_since is not None:
            trail = min(1.0, _TRAIL + _TRAIL_PER_SECOND * (now - self._trails_since))
            further = self._near(state, sag + (gap - sag) * trail / max(trail, moved), last)
            self.goal = further if moved > trail else goal

    def _near(self, state: Row, lead: Array, last: Row) -> Row:
        """`last`, with the blocked arms' targets at that `lead` from `state`."""
        space, near = self._space, self._space.moved(state, lead.tolist())
        return space.hold(np.where(self._mask, near, last).tolist())

    def _gap(self, start: Row, end: Row) -> Array:
        gap: Array = self._space.gap(start, end) * self._mask
        return gap

    def _size(self, step: Array) -> float:
        return self._space.max_jump.size(step.tolist())

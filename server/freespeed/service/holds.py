"""Holds that are made outside the engine: velocities brake, and targets follow a hand."""

import numpy as np

from freespeed.engine.supervisor import Resting, leads
from freespeed.motion.space import Array, Row, Space
from freespeed_client.braking import Brake

SAG_SECONDS = 1.0
"""The time that an arm may take to sag below new targets."""


def brake_for(space: Space) -> Brake:
    """What makes holds for that profile, with the limits that the engine brakes at."""
    hz, limits = space.profile.hz, space.acceleration.constraints
    return Brake(space.still, [(list(columns), change * hz) for _, columns, change in limits])


class Holds:
    """One run of holds, in which a stock client must be sent targets.

    One measurement cannot tell a hand from a sag that sets in, so both are followed. But only a
    sag then takes the arm as far again in the same direction, and that is not followed.
    """

    def __init__(self, space: Space, now: float, last: Row, state: Row) -> None:
        """After the row `last`, with the arm at `state`: a blocked one may be far behind."""
        self._space, self.action = space, space.hold(last)
        self._resting = Resting.at(space, now, [self.action], leads(space, state, self.action))
        self._followed: tuple[float, Array] | None = None
        """When the targets last followed the arm, and by what step."""

    def follow(self, now: float, state: Row) -> bool:
        """Move the targets to `state` if the arm was moved there. Returns whether it was."""
        space = self._space
        if self._resting.targets(now, state):
            if self._followed and now - self._followed[0] > SAG_SECONDS:
                self._followed = None
            return False
        targets = self._resting.gripping(state)
        gap = np.array(space.gap(self.action, targets))
        if self._sags(now, state, gap):
            return False
        self.action, self._followed = space.with_targets(self.action, targets), (now, gap)
        self._resting = Resting.at(space, now, [self.action], leads(space, state, targets))
        return True

    def _sags(self, now: float, state: Row, gap: Array) -> bool:
        """Whether the arm has repeated the step that was followed, or may be on its way to."""
        if not self._followed:
            return False
        since, sag = self._followed
        if now - since <= SAG_SECONDS:
            sag = np.clip(gap, np.minimum(sag, 0), np.maximum(sag, 0))
        return self._resting.targets(now, self._space.moved(state, (-sag).tolist())) is not None

"""With a response: whether the measured state bears it out.

A model that is slower than the robot makes the commands lead too far, so that is looked for
closely. One that is quicker only leads too little, and is doubted when it explains hardly anything.
"""

from collections.abc import Sequence
from enum import Enum

import numpy as np
from numpy.typing import ArrayLike

from freespeed.engine.modelled import ModelledRobot
from freespeed.motion.checks import check_state
from freespeed.motion.measured import move_between
from freespeed.motion.refusal import RefusalError
from freespeed.motion.response import Model
from freespeed.motion.space import Array, Row, Space

_SAMPLE_SECONDS = 0.2
_MEMORY_SECONDS = 1.0
"""Of motion at the policy's usual speed. At rest nothing is learnt, and nothing forgotten."""
_USUAL_STEP = 0.25
"""Of top_step."""
_EARLY_AT_TARGETS, _EARLY_AT_INCREMENTS = 0.2, 0.55
"""The share of its modelled lag by which a robot may be early. Under increments that lag is short,
and changes with the arm's pose."""
_UNEXPLAINED = 0.6
"""The share of the modelled motion's energy that the error may have."""
_BACK = 0.7
"""The model is trusted again at this share of those limits."""


class ResponseUse(str, Enum):
    """What the engine makes of the profile's response."""

    NONE = "none"
    UNCHECKED = "unchecked"
    AGREES = "agrees"
    DISAGREES = "disagrees"


class Agreement:
    """Compares moves, so that neither a sag nor the origin of the state counts."""

    def __init__(self, space: Space, model: Model, robot: ModelledRobot) -> None:
        self._space, self._model, self._robot = space, model, robot
        self._usual = _MEMORY_SECONDS * model.hz * _USUAL_STEP**2
        """What one memory's worth of usual motion adds up to."""
        self.use = ResponseUse.UNCHECKED
        self._by_group = np.array(
            [[c in group.columns for c in model.columns] for group in model.groups], float
        )
        self._read = [column for group in model.groups for column in group.columns]
        self._lags = (self._by_group * model.lags).max(1)
        shares = [_EARLY_AT_TARGETS if g.targets else _EARLY_AT_INCREMENTS for g in model.groups]
        self._allowed = np.maximum(shares * self._lags, 0.5)
        self._sums = np.zeros((4, len(model.groups)))
        self.forget()

    def forget(self) -> None:
        """The robot may have been moved since the last state."""
        self._last: tuple[float, Row, Array] | None = None

    @property
    def evidence(self) -> tuple[float, ...]:
        """All that outlasts a reset."""
        return list(ResponseUse).index(self.use), *self._sums.ravel().tolist()

    def restore(self, evidence: Sequence[float]) -> None:
        """Go on from another's `evidence`."""
        self.use = list(ResponseUse)[int(evidence[0])]
        self._sums = np.reshape(evidence[1:], self._sums.shape)

    def note(self, clock: float, modelled: Array, given: ArrayLike, tick: float) -> None:
        """The state was `given` after that many policy periods of commands, `tick` in each, which
        took the model to `modelled`. One that cannot be read is refused, and counts against it."""
        last = self._last
        if last and clock - last[0] < _SAMPLE_SECONDS * self._model.hz - 1e-9:
            return
        try:
            state = check_state(self._space, given, self._read)
        except RefusalError:
            self.use = ResponseUse.DISAGREES
            raise
        self._last = (clock, state, modelled)
        if last is None:
            return
        model, usual, periods = self._model, self._usual, clock - last[0]
        move, speeding = self._robot.between(last[2], modelled)
        measured = model.to_commands.dot(move_between(self._space, model.groups, last[1], state))
        move, error, speeding = np.array([move, measured - move, speeding]) / model.scale
        products = [move * move, error * error, error * speeding, speeding * speeding]
        found = np.dot(products, self._by_group.T) / periods
        learnt = min(1.0, found[0].sum() / (periods * _USUAL_STEP**2))
        kept = np.exp(-learnt * periods / (_MEMORY_SECONDS * model.hz))
        self._sums = kept * self._sums + found * min(1.0, 100 * learnt)
        moves, errors, early, speedings = self._sums
        unexplained = errors.sum() / (moves.sum() + usual) / _UNEXPLAINED
        # A slow driver holds each target for long, which the model spreads over the tick.
        allowed = self._allowed + max(0.0, tick - 1) / 2
        # A group that hardly moves is dragged along by the others, which says little of its lag.
        doubt = 0.1 * (usual + moves.sum() - moves) / self._lags**2
        earliness = (early / (speedings + doubt) / allowed).max()
        if max(earliness, unexplained) > 1:
            self.use = ResponseUse.DISAGREES
        elif max(earliness, unexplained) < _BACK and moves.sum() > usual / 2:
            self.use = ResponseUse.AGREES

"""Learning how one group of an arm follows its commands, and noticing when it does not."""

import math
from functools import cached_property
from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from freespeed.engine.learnt import Evidence, ResponseUse
from freespeed.engine.sent import Sent
from freespeed.motion.fitting import Fit, Speeds, cautious, fit_window, moves_enough, weights_of
from freespeed.motion.measured import move_between
from freespeed.motion.profile import Group
from freespeed.motion.robot import Robot
from freespeed.motion.space import Array, Row, Space

_KEPT_FITS = 16
_MISSES_TO_DOUBT = 16
"""Windows in a row that nothing explains. Fewer are taken for contact."""
_TOO_HIGH = 1.3
"""A stated lag of that many times the measured one makes the commands lead too far."""
_STRAY_OF_TARGETS, _STRAY_OF_INCREMENTS = (1.5, 0.4), (0.22, 0.6)
"""For how many seconds the arm's straying from its model is remembered, and what share of its trail
it may stray in free motion. Increments never make up for an error, so theirs is soon forgotten."""
_FREED_AFTER = 8.0
"""The top steps of its own way for which it is remembered. An arm that has come so far is not held,
even if it slides along a surface that it presses on."""


class ArmWatch:
    """Keeps the evidence on one group."""

    def __init__(self, space: Space, group: Group, stated: Robot) -> None:
        """`stated` is the robot as the profile has it."""
        self._space, self.group, self._robot = space, group, stated
        self._columns, self._tops = list(group.step_columns), np.array(group.top_steps)
        lags = stated.model.lags.dot(stated.spread)[self._columns]
        self._stated_lag = float(lags.min()) / space.profile.hz or None
        turns = [group.turns.get(column, math.inf) for column in self._columns]
        self._each = list(zip(self._columns, group.top_steps, turns, strict=True))
        self.fit: Fit | None = None
        # What a step of increments does to the measured state is never stated.
        known = lags / space.profile.hz if self._stated_lag and group.targets else ()
        self._stated = [Fit(lag, group.delay or 0.0, 1.0) for lag in known]
        self._uneven = len(set(self._stated)) > 1
        """Whether the columns have lags of their own, which no fit of the whole group can match."""
        self._weights: Array | None = None
        self.recall(Evidence(group.name))

    def recall(self, evidence: Evidence) -> None:
        """Go on from `evidence`."""
        self.evidence, before = evidence, self.fit
        self.fit = cautious(list(map(Fit, evidence.lags, evidence.delays, evidence.gains)))
        self._weights = self._weights if self.fit == before else None
        stated, tolerance = self._stated_lag, 0.5 / self._space.profile.hz
        if not self.fit and stated is None:
            self.use = ResponseUse.NONE
        elif evidence.misses >= _MISSES_TO_DOUBT:
            self.use = ResponseUse.DISAGREES
        elif not self.fit:
            self.use = ResponseUse.UNCHECKED
        elif stated and stated > _TOO_HIGH * max(self._lag_of(self.fit), tolerance) + tolerance / 2:
            self.use = ResponseUse.DISAGREES
        else:
            self.use = ResponseUse.AGREES

    def forget(self) -> None:
        """The arm may have been moved since the last state."""
        self._last: tuple[int, Row, Row] | None = None
        self._strayed, self._weights = [0.0] * len(self._columns), None

    def window(self, sent: Sent, counts: list[int], states: list[Row]) -> None:
        """Learn from the `states` that were measured after those `counts` of ticks."""
        totals = np.array([sent.before(count) for count in counts]).dot(self._mix) / self._tops
        periods = np.diff(counts)[:, None] * sent.tick * self._space.profile.hz
        if not moves_enough(told := np.diff(totals[:, 0], axis=0) / periods):
            return
        moves = [move_between(self._space, [self.group], *pair) for pair in pairwise(states)]
        moved, known = moves / self._tops, self.evidence
        verdict = fit_window(totals, moved, self.group.targets, sent.sample, sent.tick)
        follows = verdict.explained or (self._uneven and math.hypot(*self._strayed) < 1)
        known = replace(known, misses=0 if follows else known.misses + 1)
        if (gain := self._gain) and self.group.kind != "rotation":
            unknown = (0.0,) * len(self._columns)
            speeds = Speeds(
                np.array(known.fastest or unknown), np.array(known.top_speeds or unknown)
            )
            speeds = speeds.after(told, moved / periods / gain, (counts[1] - counts[0]) * sent.tick)
            fastest, tops = (tuple(each.tolist()) for each in speeds)
            known = replace(known, fastest=fastest, top_speeds=tops)
        if fit := verdict.fit:
            known = replace(
                known,
                lags=(*known.lags, fit.lag)[-_KEPT_FITS:],
                delays=(*known.delays, fit.delay)[-_KEPT_FITS:],
                gains=(*known.gains, fit.gain)[-_KEPT_FITS:],
            )
        self.recall(known)

    def strays(self, sent: Sent, count: int, state: Row) -> float:
        """By how many top steps the arm, at `state` after `count` ticks, has lately left its model.

        Only moves are compared, so neither a sag nor the origin of the state counts.
        """
        if not (self.fit or self._stated) or self.group.kind == "rotation":
            return 0.0
        if self._weights is None:
            fits = [self.fit] if self.fit and not self._uneven else self._stated
            weights = np.transpose([weights_of(fit, sent.sample, sent.tick) for fit in fits])
            self._weights, self._last = np.stack([weights, np.eye(len(weights), 1) - weights]), None
        totals = sent.before(count).dot(self._mix)
        places, trails = np.add.reduce(self._weights * totals, 1).tolist()
        last, self._last, gain = self._last, (count, state, places), self._gain
        if not last:
            return 0.0
        seconds, free = _STRAY_OF_TARGETS if self.group.targets else _STRAY_OF_INCREMENTS
        moves = [
            math.remainder(state[column] - last[1][column], turn) / gain / top
            for column, top, turn in self._each
        ]
        kept = math.exp((last[0] - count) * sent.tick / seconds - math.hypot(*moves) / _FREED_AFTER)
        strayed, trail = self._strayed, 0.0
        for index, (_, top, _) in enumerate(self._each):
            modelled = (places[index] - last[2][index]) / top
            strayed[index] = kept * strayed[index] + moves[index] - modelled
            trail = math.hypot(trail, trails[index] / top)
        return max(0.0, math.hypot(*strayed) - free * trail)

    @property
    def top_speeds(self) -> tuple[float, ...]:
        """In the columns' units a second; 0 where none has shown."""
        hz, shares = self._space.profile.hz, self.evidence.top_speeds
        return tuple(
            float(f"{share * top * hz:.3g}") for share, top in zip(shares, self._tops, strict=False)
        )

    @cached_property
    def _mix(self) -> Array:
        """From a step to the group's move, but for a gain. A response may couple the columns."""
        robot = self._robot
        moves = np.linalg.inv(robot.model.to_commands).T
        every = robot.spread.T @ moves @ robot.spread + np.diag(1 - robot.modelled)
        mix: Array = every[:, self._columns]
        return mix / (1.0 if self.group.targets else float(np.linalg.norm(mix, 2)))

    def _lag_of(self, fit: Fit) -> float:
        """What to hold the stated lag against. That of a `[response]` has any delay in it."""
        return fit.lag + (0.0 if self.group.lags else fit.delay)

    @property
    def _gain(self) -> float:
        """How far the measured state moves for a step of 1; 0 while that is unknown."""
        return 1.0 if self.group.targets else self.fit.gain if self.fit else 0.0

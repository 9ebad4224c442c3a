"""What the rate, the limits and the robot's figures mean to a rule."""

import math

from freespeed.engine.learner import Learner
from freespeed.engine.learnt import ResponseUse
from freespeed.motion.rates import MAX_RATE
from freespeed.motion.rules import Rule
from freespeed.motion.rules.base import Plan
from freespeed.motion.rules.envelope import TINY


class Dial:
    """Keeps the operator's rate and the lowest limit as they were when they last allowed motion."""

    def __init__(self, rule: Rule, learner: Learner, rate: float) -> None:
        self.rule, self._learner = rule, learner
        self._terms: tuple[object, ...] = ()
        self.top_rate = 1.0
        """The highest rate that the robot has when it crosses a running row in a policy period."""
        self.set(rate or 1.0, math.inf)

    def set(self, rate: float, ceiling: float) -> None:
        """The operator asks for `rate`, and the limits allow `ceiling`. Both are above 0."""
        self._asked, self._ceiling, self.rate = rate, ceiling, min(rate, ceiling)

    @property
    def plan(self) -> Plan:
        """The rule's terms at the rate, for the robot as it is known now."""
        rate, learner = self.rate, self._learner
        trusted = learner.use is not ResponseUse.DISAGREES
        if (terms := (rate < 1, rate > 1, trusted, learner.profile)) != self._terms:
            self._terms, self._plan = terms, self.rule.plan(learner.profile, rate, trusted)
        return self._plan

    @property
    def wait(self) -> float:
        """For how many source steps the grippers' commands wait."""
        if self.rate >= 1:
            return 0.0
        return self.plan.wait_seconds * self._learner.profile.hz * (1 - self.rate)

    @property
    def stride(self) -> float:
        """The rule's stride, or less if some row would then be faster than the limits allow."""
        return min(self.rule.stride(self._asked), self._ceiling / self.top_rate)

    @property
    def limited(self) -> bool:
        """Whether a limit makes the motion slower than the operator's rate would."""
        return self._ceiling < self._asked or self.stride < self.rule.stride(self._asked) - TINY

    @property
    def grid_rate(self) -> float:
        """The rate for a rule to rewrite a chunk at.

        A limit lowers it only to a whole number, where rows are even. The stride does the rest.
        """
        return min(self._asked, math.ceil(min(self._ceiling, MAX_RATE)))

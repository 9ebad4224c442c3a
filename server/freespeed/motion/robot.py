"""How the arm and the fingers follow a command, as a profile says."""

import numpy as np

from freespeed.motion.gauge import Array, Gauge
from freespeed.motion.profile import Limit, Profile
from freespeed.motion.profile_fields import LARGEST
from freespeed.motion.response import Model, lagging, side_by_side

_SLOW_FINGERS = 0.75
"""In seconds."""
_IDEAL = side_by_side([], np.zeros(0))


class Robot:
    """A profile's delay, lags, response, top speeds and fingers' time, ready for arithmetic.

    Without a lag or a response it is an ideal robot, which is always where it was told to be.
    Steps and trails have the profile's width; a *state* is that of `response.py`.
    """

    def __init__(self, profile: Profile, lags: bool) -> None:
        """Without `lags`, the arm is taken to be ideal whatever the profile says."""
        hz, groups = profile.hz, profile.modelled if lags else ()
        self.columns = [column for group in groups for column in group.step_columns]
        """Those that are modelled."""
        scale = np.array([top for group in groups for top in group.top_steps])
        self.parts = [lagging(lag, hz) for group in groups for lag in group.lags]
        """Models of those columns in turn, which have no effect on one another."""
        if groups and (given := profile.response):
            summed = np.array([float(g.targets) for g in groups for _ in g.step_columns])
            matrices, count = np.array([given.a, given.b0, given.b1]), len(given.a)
            self.parts.insert(0, Model(matrices, summed[:count], scale[:count]))
        self.model = side_by_side(self.parts, scale) if groups else _IDEAL
        self.spread = np.eye(profile.width)[self.columns]
        """From the modelled columns to the profile's."""
        self.modelled = self.spread.sum(0)
        """A row with 1 in the modelled columns."""
        self.spare = ((1 - self.model.summed) * scale / 2).dot(self.spread)
        """The room that a row gives the lead, where each increment counts from the arm itself.
        Their sum is then no target, and coupled axes need commands that the policy never gave."""
        self.delay = hz * min((group.delay or 0.0 for group in groups), default=0.0)
        """In policy periods."""
        self.top_speed = Gauge(
            (group, Limit(per_axis=tuple(speed / hz or LARGEST for speed in group.top_speeds)))
            for group in profile.groups
            if group.top_speed
        )
        times = [g.travel_time for g in profile.groups if g.kind in ("gripper", "hand")]
        self.travel_time = max((time or 0.0 for time in times), default=0.0)
        """The seconds that the slowest fingers are known to take."""
        self.cautious_travel_time = max(self.travel_time, _SLOW_FINGERS * (None in times))
        """The same, with those of which nothing is known taken to be slow."""

    def simulate(self, state: Array, steps: Array, periods: float = 1.0) -> Array:
        """`state`, and the state after each of `steps`, which take that many policy periods."""
        return self.model.simulate(state, steps[:, self.columns], periods)

    def trails(self, states: Array) -> Array:
        """How far the arm has yet to go in each of `states`."""
        trails: Array = states.dot(self.model.trail.T).dot(self.spread)
        return trails

    def at_rest(self) -> Array:
        """The state of an arm that has arrived."""
        return np.zeros(2 * self.model.size)

"""The promises, on the motion of arms that have flaws, whatever the engine believes of them."""

import itertools
from collections import Counter
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pytest

from freespeed.engine import events
from freespeed.motion.rules.envelope import LimitedBy
from tests.engine.bench import Bench
from tests.engine.robots import Plant
from tests.engine.tasks import HZ, amended, arm_profile, played, reach, strays
from tests.engine.worlds import pick

TOP_STEP = 0.1
BELIEFS = {"none": None, "learnt": None, "stated": 1, "too low": 0.4, "too high": 2.5}
"""The profile's lag, over the arm's."""
FLAWS = {
    "none": {},
    "delay": {"delay": 0.08},
    "friction": {"friction": 0.005},
    "saturation": {"top_speed": 2.0},
    "noise": {"noise": 0.001},
    "contact": {"wall": 0.5},
}


@dataclass
class Case:
    """Reaches from stop to stop, with the same ones at 1× to compare."""

    belief: str
    flaw: str
    seed: int

    def __post_init__(self):
        self.rng = rng = np.random.default_rng([self.seed, len(self.belief), len(self.flaw)])
        self.lag, self.rate = pick(rng, [0.12, 0.2, 0.3]), pick(rng, [2, 3, 4, 4])
        self.increments, self.max_change = self.seed % 3 == 2, pick(rng, [0.01, 0.02])
        self.stops = np.vstack(
            [[0, 0], rng.uniform(0.6, 1.2, (3, 2)) * [[1, 1], [-0.3, 1], [1, -0.3]]]
        )
        counts = rng.integers(35, 50, 3)
        self.ends = counts.cumsum()
        self.points = np.vstack(list(map(reach, counts, self.stops, self.stops[1:])))
        self.rows = np.diff(self.points, axis=0, prepend=0) if self.increments else self.points
        told = {"lag": factor * self.lag} if (factor := BELIEFS[self.belief]) else {}
        mode = "increment" if self.increments else "absolute"
        profile = arm_profile(2, None, 150, mode, max_change={"length": self.max_change}, **told)
        self.profile = amended(profile, learn=self.belief != "none")
        first, _ = played(self.profile, 1, meant := self.new_arm(), self.rows)
        self.meant = np.vstack([self.stops[0], meant.poses])
        self.learnt = first.engine.learnt if self.belief == "learnt" else ()
        self.arm = self.new_arm()
        _, self.moves = played(self.profile, self.rate, self.arm, self.rows, self.learnt)

    def new_arm(self):
        return Plant([0, 0], self.lag, increments=self.increments, **FLAWS[self.flaw])

    @cached_property
    def leads(self):
        """How far each command is from the path's point at the cursor, in top steps."""
        places, points = [move.position for move in self.moves], np.vstack([[0, 0], self.points])
        on_path = np.transpose([np.interp(places, range(len(points)), x) for x in points.T])
        return np.abs(self.arm.goals[: len(places)] - on_path).max(1) / TOP_STEP

    @property
    def sped_up(self):
        return len(self.moves) < len(self.rows) / 1.3


@cache
def cases(belief):
    return [Case(belief, *each) for each in itertools.product(FLAWS, range(3))]


beliefs = pytest.mark.parametrize("belief", BELIEFS)


@beliefs
def test_the_arm_keeps_near_its_path_at_1x(belief):
    for case in cases(belief):
        known = belief in ("stated", "learnt") and case.flaw in ("none", "delay", "noise")
        assert strays(case.arm.poses, case.meant) < (0.25 if known else 1) * TOP_STEP, case
        assert case.arm.pose == pytest.approx(case.meant[-1], abs=0.011), case
    assert sum(case.sped_up for case in cases(belief)) >= 12


@beliefs
def test_speeding_up_adds_at_most_max_change_to_the_arms_own(belief):
    def change(poses):
        return np.linalg.norm(np.diff(poses, 2, axis=0), axis=1).max()

    bound = 0
    for case in (case for case in cases(belief) if case.flaw != "contact"):
        # A tick covers several rows, and each of them has a change of its own.
        own = max(move.stride for move in case.moves) * change(case.meant)
        # The limit is kept for the modelled arm, and a far quicker one takes the lead harder.
        most = case.max_change * (1.5 if belief == "too high" else 1)
        assert change(case.arm.poses) <= own + most, case
        bound += sum(move.limited_by is LimitedBy.CHANGE for move in case.moves)
    assert bound >= 100


@beliefs
def test_no_target_passes_a_stop_and_none_steps_back(belief):
    """A stop lasts until the policy has gathered speed again, so it has some width."""
    led = Counter()
    for case in cases(belief):
        goals, places = case.arm.goals, np.array([move.position for move in case.moves])
        for start, stop, first, last in zip(
            case.stops, case.stops[1:], [0, *case.ends], case.ends, strict=False
        ):
            own = goals[: len(places)][(places > first) & (places <= last)] * np.sign(stop - start)
            assert (own <= stop * np.sign(stop - start) + 0.15 * TOP_STEP).all(), case
            assert (own >= start * np.sign(stop - start) - 0.15 * TOP_STEP).all(), case
            assert np.diff(own, axis=0).min() > -0.15 * TOP_STEP, case
        assert goals[-1] == pytest.approx(case.stops[-1], abs=1e-9)
        led[case.flaw] += (case.leads > 0.3).sum()
    assert max(led.values()) == 0 if belief == "none" else sum(led.values()) >= 100


@beliefs
def test_a_pause_stops_the_arm_on_its_path_and_does_not_reverse_it(belief):
    led = 0
    for case in cases(belief):
        bench = Bench(case.profile, case.rate, arm=(arm := case.new_arm()))
        bench.handle(events.Remember(case.learnt))
        bench.submit(case.rows)
        share = case.rng.uniform(0.3, 0.7)
        while bench.tick().position < share * case.ends[0]:
            pass
        led += case.leads[len(arm.goals) - 1] > 0.3
        bench.set_rate(0)
        assert all(command.hold for command in bench.ticks(2 * HZ)[round(0.2 * HZ) :]), case
        assert np.diff(arm.poses, axis=0).min() > -1e-9, case
        assert (arm.poses <= case.stops[1] + 1e-9).all(), case
        assert strays(arm.goals[-1:], case.stops[:2]) < 0.5 * TOP_STEP, case
    assert led >= 6 or belief == "none"

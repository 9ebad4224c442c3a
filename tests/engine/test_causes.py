"""Status names a slow driver and a slow policy, with the measured figure."""

import numpy as np
import pytest

from freespeed.engine import events
from freespeed.motion.rules.envelope import LimitedBy
from tests.engine.bench import Bench, joint, profile_of

PROFILE = profile_of(joint("increment", top=1), horizon=15)
ROWS = np.full((30, 1), 0.1)


def watch(bench, seconds, before_tick=lambda: None):
    """The statuses of the moments in which the robot moves, after two seconds."""
    statuses, start = [], bench.now
    while bench.now < start + 2 + seconds:
        before_tick()
        bench.tick()
        if bench.now > start + 2 and bench.status.state == "moving":
            statuses.append(bench.status)
    assert statuses
    return statuses


@pytest.mark.parametrize("paced", [False, True])
def test_a_driver_that_takes_half_of_its_commands(paced):
    def skip_a_tick():
        bench.now += 1 / 30
        assert not paced or bench.handle(events.Tick()) is None

    bench = Bench(PROFILE, paced=paced)
    bench.serve(lambda _: ROWS)
    bench.tick()
    for status in watch(bench, 3, skip_a_tick):
        assert status.limited_by is LimitedBy.DRIVER
        assert (status.driver_measured_hz, status.realized_rate) == pytest.approx((15, 0.5), 0.03)
    assert {status.limited_by for status in watch(bench, 3)} == {LimitedBy.NONE}


def test_the_driver_is_not_blamed_for_the_sidecars_own_late_ticks():
    def be_late():
        bench.now += 1 / 30

    bench = Bench(PROFILE, paced=True)
    bench.serve(lambda _: ROWS)
    assert {status.limited_by for status in watch(bench, 3, be_late)} == {LimitedBy.NONE}


def test_a_policy_that_is_waited_for_between_its_submits():
    def infer():
        if bench.engine.wants_chunk:
            bench.ticks(9)
            bench.submit(ROWS)

    bench = Bench(PROFILE)
    for status in watch(bench, 3, infer):
        assert (status.limited_by, status.policy_wait) == (LimitedBy.LATENCY, pytest.approx(0.3))


def test_a_slow_policy_under_a_rule_that_waits_for_each_reply():
    bench = Bench(PROFILE, rule="vanilla")
    bench.serve(lambda _: ROWS, latency=0.3)
    for status in watch(bench, 3):
        assert (status.limited_by, status.policy_latency) == (LimitedBy.LATENCY, pytest.approx(0.3))


def test_a_problem_has_an_age():
    bench = Bench(PROFILE)
    bench.engine.report_problem(bench.now, "trouble")
    bench.ticks(60)
    assert bench.status.problem_age == pytest.approx(2)

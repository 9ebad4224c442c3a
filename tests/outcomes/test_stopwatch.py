"""What is logged of an episode, on a clock that only the ticks move."""

import pytest

from freespeed.engine.driver import Driver
from freespeed.engine.engine import Engine
from freespeed.engine.events import ClearLimit, SetLimit, Submit
from freespeed.motion.profile_files import load_profile
from freespeed.motion.refusal import RefusalError
from freespeed.service.hub import Hub
from freespeed.service.tick_schedule import TickSchedule
from tests.drivers.robots import BASE, CRUISE
from tests.service.common import straight

TICK = 0.05


class Robot:
    def __init__(self, lockstep=False, rule="vanilla", profile="libero"):
        self.now = 100.0
        self.hub = Hub(Engine(load_profile(profile, horizon=200), rule), TickSchedule())
        self.hub.clock = lambda: self.now
        self.line = self.hub.connect_driver(Driver(1 / TICK, lockstep=lockstep))

    def ticks(self, count, tick=TICK):
        for _ in range(count):
            self.now += tick
            self.line.report(None, None, None)
            self.line.tick()

    def move(self, count, rows=200, step=0.1, **how):
        self.hub.submit(Submit(straight(rows, step)))
        self.ticks(count, **how)

    def end(self, outcome="success"):
        return self.hub.reset({}, outcome)


@pytest.fixture
def robot():
    return Robot()


def test_it_counts_a_wait_for_the_policy_but_none_before_or_after_the_motion(robot):
    robot.ticks(30)
    robot.move(30, rows=20)
    robot.move(50, rows=20)
    logged = robot.end()
    assert (logged.seconds, logged.rate, logged.mark) == (pytest.approx(50 * TICK), 1, "")


def test_a_pause_is_left_out_and_leaves_no_mark(robot):
    robot.move(20)
    robot.hub.set_rate(0, {})
    robot.ticks(100)
    robot.hub.resume({})
    robot.move(20)
    logged = robot.end()
    assert (logged.seconds, logged.mark) == (pytest.approx(40 * TICK), "")


@pytest.mark.parametrize(("lockstep", "seconds"), [(True, 1.0), (False, 1.95)])
def test_a_slow_driver_costs_time_unless_it_is_in_lockstep(lockstep, seconds):
    robot = Robot(lockstep)
    robot.move(20, tick=2 * TICK)
    assert robot.end().seconds == pytest.approx(seconds)


def test_only_a_rate_that_changes_between_two_motions_marks_the_episode(robot):
    robot.ticks(3)
    robot.hub.set_rate(2, {})
    robot.move(10)
    robot.hub.set_rate(0, {})
    robot.hub.set_rate(3, {})
    robot.ticks(10)
    logged = robot.end()
    assert (logged.rate, logged.mark) == (2, "")
    robot.hub.resume({})
    for rate in (3, 1, 3):
        robot.hub.set_rate(rate, {})
        robot.move(5)
    assert robot.end().mark == "rate_changed"
    assert list(robot.hub.episodes.compare().table) == [2]


@pytest.mark.parametrize(
    ("limit", "goes_on", "mark"),
    [(0.5, False, "limited"), (0, True, "limited"), (0, False, ""), (1, True, "")],
)
def test_a_limit_marks_only_an_episode_that_it_slowed(robot, limit, goes_on, mark):
    robot.move(10)
    robot.hub.handle(SetLimit("zone", limit))
    robot.ticks(10)
    robot.hub.handle(ClearLimit("zone"))
    if goes_on:
        robot.move(10)
    assert robot.end().mark == mark


def test_the_time_without_a_driver_is_left_out_and_marked(robot):
    robot.move(10)
    robot.line.close()
    robot.now += 600
    robot.line = robot.hub.connect_driver(Driver(1 / TICK))
    robot.move(10)
    logged = robot.end()
    assert (logged.seconds, logged.mark) == (pytest.approx(1, abs=0.06), "interrupted")


def test_braking_after_a_reset_is_no_episode():
    robot = Robot(profile=BASE)
    robot.hub.submit(Submit(CRUISE))
    robot.ticks(40)
    assert robot.end()
    assert robot.line.tick().hold is None
    assert robot.end() is None


def test_it_keeps_the_share_of_each_cap():
    robot = Robot(rule="guarded")
    robot.hub.set_rate(4, {})
    robot.move(40, step=0.8)
    limited = robot.hub.engine.totals.limited
    assert robot.end().caps == {cap.value: count / 40 for cap, count in limited.items()} != {}


def test_an_outcome_belongs_to_what_moved_last_and_is_given_once(robot):
    assert robot.end() is None
    robot.move(10)
    assert robot.end(None).outcome == "unknown"
    robot.ticks(10)
    logged = robot.end("failure")
    assert (logged.number, logged.outcome) == (1, "failure")
    assert robot.end("success") is None
    assert robot.hub.episodes.episodes() == [logged]
    assert +robot.hub.episodes.reported == {"failure": 1}


def test_a_bad_outcome_resets_nothing(robot):
    robot.move(10)
    with pytest.raises(RefusalError, match="success, failure or discard, not 'ok'"):
        robot.end("ok")
    assert (robot.hub.engine.episode, robot.end().seconds) == (1, pytest.approx(0.5))

"""The table of rates, and the trial's procedure."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.closed_loop.trial import cliff, score
from freespeed.engine.limits import Limit, Limits
from freespeed.engine.rates import Rates
from freespeed.motion.refusal import RefusalError
from freespeed.outcomes.log import EpisodeLog
from freespeed.outcomes.table import loss_interval
from freespeed.outcomes.trial import BASELINE, BUDGET, CONFIRM, FEWEST, PROBE, next_step
from tests.outcomes.common import add, successes

FREE = Rates.starting(1, 4)


def limited(rate):
    return FREE.within(Limits([Limit("zone", rate)]))


def follow(target, succeeds=lambda rate: True, **episode):
    """The rate of each episode of a trial, and its last step."""
    log, rates = EpisodeLog(), []
    while (step := next_step(log.compare().table, target)).remaining:
        rates.append(step.rate)
        add(log, step.rate, "success" if succeeds(step.rate) else "failure", **episode)
    return rates, step


def test_the_table_counts_failures_in_the_hour_but_not_in_the_cycle_time():
    log = EpisodeLog()
    add(log, 1, "success", seconds=12)
    add(log, 2, "success", seconds=4, caps={"gripper": 0.5})
    add(log, 2, "success", seconds=6)
    add(log, 2, "failure", seconds=10)
    add(log, 2, "discard", None)
    add(log, 2, "failure", mark="limited")
    fast = log.compare().table[2]
    assert (fast.episodes, fast.successes, fast.seconds, fast.speed_up) == (3, 2, 5, 2.4)
    assert (fast.successes_per_hour, fast.caps) == (360, {"gripper": 0.1})


def test_the_intervals_are_those_of_newcombes_example():
    """56 of 70 against 48 of 80, in Statistics in Medicine 17 (1998), 873-890."""
    log = EpisodeLog()
    add(log, 1, *successes(56), *["failure"] * 14)
    add(log, 2, *successes(48), *["failure"] * 32)
    assert loss_interval(*log.compare().table.values()) == pytest.approx((0.0524, 0.3339), abs=1e-4)


def test_it_climbs_to_the_target_and_says_how_little_that_shows():
    rates, end = follow(2.5)
    assert rates == [1] * BASELINE + [1.5] * PROBE + [2] * PROBE + [2.5] * CONFIRM
    assert end.rate == 2.5
    assert "2.50 times as fast" in end.text
    assert "cannot rule out a loss of 11 points" in end.text


def test_it_steps_back_after_two_failures():
    rates, end = follow(4, lambda rate: rate <= 2)
    assert (rates.count(3), rates.count(4), rates.count(2), end.rate) == (2, 0, CONFIRM, 2)
    assert end.text.startswith("At 3x only 0 of 2 succeeded")


@pytest.mark.parametrize(("slowest", "choice"), [(0.3, 0.3), (0.5, 0.5), (1, 1)])
def test_it_goes_down_to_a_slow_target(slowest, choice):
    rates, end = follow(0.3, lambda rate: rate >= slowest)
    assert (rates[BASELINE], end.rate) == (0.5, choice)


def test_it_skips_rates_that_the_caps_leave_no_faster():
    rates, end = follow(4, caps={"policy_latency": 0.7, "gripper": 0.28})
    assert max(rates) == end.rate == 1.5
    assert "would be no faster" in end.text
    assert follow(4, caps={"ramp": 0.98})[1].rate == 4


def test_it_recommends_no_rate_that_gains_nothing():
    end = follow(2, seconds=8)[1]
    assert end.rate == 1
    assert end.text.startswith("At 2x the task took no less time. Stay at 1x")


def test_it_raises_nothing_for_a_policy_that_never_succeeds():
    rates, end = follow(4, lambda rate: False)
    assert {*rates, end.rate} == {1}


@given(st.floats(0.2, 4), st.floats(0.5, 1), st.integers(0, 1000))
def test_any_trial_keeps_to_its_budget_and_its_target(target, success, seed):
    dice = random.Random(seed)
    rates, end = follow(target, lambda _: dice.random() < success)
    assert len(rates) <= BUDGET
    assert all(min(1, target) <= rate <= max(1, target) for rate in rates)
    assert end.rate == 1 or rates.count(end.rate) >= FEWEST


def test_a_spent_budget_recommends_no_rate_that_was_only_tried():
    log = EpisodeLog()
    add(log, 1, *successes(BASELINE))
    add(log, 1.5, *successes(PROBE))
    for rate in (2, 3):
        add(log, rate, *successes(CONFIRM - 5), *["failure"] * 5)
    step = next_step(log.compare().table, 3)
    assert (step.rate, step.remaining) == (1, 0)
    assert "1.5x may do" in step.text


def test_a_spent_budget_tries_no_further_rate():
    log = EpisodeLog()
    for rate in (1, 1.5, 2):
        add(log, rate, *successes(CONFIRM))
    step = next_step(log.compare().table, 4)
    assert (step.rate, step.remaining) == (2, 0)


def test_it_finds_a_cliff_and_keeps_the_speed_below_it():
    found = score(cliff(30), 100)
    assert found.kept > 0.9
    assert found.bad < 0.05


def test_a_step_that_a_limit_or_the_max_rate_forbids_is_blocked():
    log = EpisodeLog()
    log.start_trial(None, False, FREE)
    add(log, 1, *successes(BASELINE))
    assert not log.trial_step(limited(1.5)).blocked
    step = log.trial_step(limited(1.2))
    assert (step.blocked, step.rate, "'zone'" in step.text) == (True, 1.5, True)
    assert log.trial_step(Rates.starting(1, 1.2)).rate == 1.2


@pytest.mark.parametrize(("rates", "target"), [(FREE, 4), (limited(2), 2), (limited(0), 4)])
def test_the_default_target_is_the_highest_allowed_and_is_kept(rates, target):
    log = EpisodeLog()
    log.start_trial(None, False, rates)
    log.start_trial(None, False, limited(1.5))
    assert log.trial.target == target


@pytest.mark.parametrize(
    ("target", "highest"), [(3, 2), (0, 4), (0.1, 4), (float("nan"), 4), (None, 0.5)]
)
def test_a_target_that_cannot_be_run_is_refused(target, highest):
    with pytest.raises(RefusalError):
        EpisodeLog().start_trial(target, False, Rates.starting(0.5, highest))


def test_starting_afresh_forgets_no_episode_but_counts_none():
    log = EpisodeLog()
    add(log, 1, *successes(5))
    log.start_trial(2, True, FREE)
    log.start_trial(3, False, FREE)
    assert (len(log.episodes()), log.trial_step(FREE).remaining) == (5, BASELINE)

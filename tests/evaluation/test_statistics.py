from dataclasses import replace

import pytest

from freespeed.errors import FreeSpeedError
from freespeed.evaluation import Cell, preserved_range
from freespeed.evaluation.episode import EpisodeResult
from freespeed.evaluation.shift import neighbour_distance
from freespeed.evaluation.statistics import ratio_interval, summarize
from freespeed.outcomes.table import wilson


def episode(steps, success=True, stalled=0, wait=0, live=1.0, distances=(), limited=None):
    ticks = steps + stalled + wait
    return EpisodeResult(
        success, steps, stalled, ticks, live, limited or {}, [*distances], False, ""
    )


@pytest.mark.parametrize(
    ("successes", "trials", "interval"),
    [(0, 10, (0, 0.2775)), (5, 10, (0.2366, 0.7634)), (45, 50, (0.7864, 0.9565))],
)
def test_wilson_interval(successes, trials, interval):
    assert wilson(successes, trials) == pytest.approx(interval, abs=1e-4)


def test_the_interval_of_a_ratio_uses_the_pairing():
    assert ratio_interval([100, 200], [50, 100]) == pytest.approx((2, 2))
    # Residuals of ±0.2, so a standard error of 0.2, and exp(1.96 × 0.2) = 1.48.
    assert ratio_interval([100, 100], [40, 60]) == pytest.approx((2 / 1.48, 2 * 1.48), rel=1e-3)
    assert ratio_interval([100], [50]) is None


def test_speed_comes_from_the_trials_in_which_both_succeed():
    reference = [episode(100), episode(140), episode(400, False), episode(90)]
    trials = [episode(40, live=2.5), episode(80, live=2.05), episode(10), episode(400, False)]
    row = summarize(Cell("guarded", 3), trials, reference)
    assert (row.success, row.reference_success, row.preserves_success) == (0.75, 0.75, True)
    assert (row.joint_successes, row.realized_rate, row.joint_score) == (2, 2, 1.5)
    assert (row.live_rate, row.live_error) == pytest.approx((2.2, 0.1))


def test_the_wall_clock_counts_every_wait():
    trial = episode(48, stalled=2, wait=4, live=2, limited={"turn": 5, "gripper": 10})
    row = summarize(Cell("guarded", 2, latency=200), [trial], [episode(100, stalled=31, wait=4)])
    assert (row.wall_clock_rate, row.stalled, row.live_error) == (2.5, 0.04, 0)
    assert list(row.limited.items()) == [("gripper", 0.2), ("turn", 0.1)]


def test_real_time_counts_stalls_against_the_policy_with_no_latency():
    late = [episode(40, stalled=10, wait=4)] * 2 + [episode(10)]
    stopping, instant = [episode(90, stalled=30)] * 3, [episode(100)] * 2 + [episode(400, False)]
    row = summarize(Cell("guarded", 2, latency=200), late, stopping, instant)
    assert (row.real_time_rate, row.real_time_rate_interval) == (2, (2, 2))


def test_figures_without_a_joint_success_are_undefined():
    won, lost = [episode(10)], [episode(10, False)]
    row = summarize(Cell("guarded", 2), lost, won)
    assert (row.realized_rate, row.live_error, row.joint_score) == (None, None, 0)
    assert row.preserves_success is False
    row = summarize(Cell("guarded", 2), won, lost)
    assert (row.realized_rate, row.joint_score, row.preserves_success) == (None, None, None)


def test_shift_is_a_ratio_of_medians_of_neighbour_distances():
    training = [[0, 1], [0, 2], [3, 4], [0, -3], [4, 0], [50, 50]]
    assert neighbour_distance([0, 0], training) == 3
    with pytest.raises(FreeSpeedError, match=r"shape \(3,\)"):
        neighbour_distance([0, 0, 0], training)
    trials = [episode(1, distances=[1, 3]), episode(1, False, distances=[90])]
    reference = [episode(1, distances=[1, 2]), episode(1, distances=[4])]
    assert summarize(Cell("guarded", 2), trials, reference).shift == 1.5


@pytest.mark.parametrize(
    ("failing", "expected"),
    [((), (0.2, 4)), ((0.2, 4), (0.5, 2)), ((0.5, 2), (1, 1)), ((1,), None)],
)
def test_the_preserved_range_does_not_leap_over_a_failure(failing, expected):
    row = summarize(Cell("guarded", 1), [episode(1)], [episode(1)])
    rates = (4, 0.2, None, 1, 0.5, 2)
    rows = [replace(row, rate=rate, preserves_success=rate not in failing) for rate in rates]
    assert preserved_range(rows) == expected

"""The paper's rule and its baselines."""

import math

import numpy as np
import pytest

import freespeed
from freespeed.motion.profile_files import validate_profile
from freespeed.motion.rules.paper import kept_rows
from tests.support import recording

WORKED = {
    10: (0.011830, {0.3: 0.38930, 0.5: 0.63395, 2: 1.44279, 2.5: 1.69186, 4: 2.43906}),
    40: (0.126738, {0.3: 0.49965, 0.5: 0.79947, 2: 1.00142, 2.5: 1.00221, 4: 1.00460}),
}


def line(count=10, step=0.1):
    return np.tile([step, 0, 0, 0, 0, step / 2, -1.0], (count, 1))


def retime(rows, rate, rule, profile="libero-wide"):
    return freespeed.retime(rows, rate, profile, rule).actions


@pytest.mark.parametrize("start", WORKED)
@pytest.mark.parametrize("rate", [0.3, 0.5, 2, 2.5, 4])
def test_worked_values(start, rate):
    rows = np.loadtxt(recording("libero"), delimiter=",", skiprows=1)[start : start + 10]
    result = freespeed.retime(rows, rate, "libero-wide", "freespeed")
    inconsistency, factors = WORKED[start]
    assert result.inconsistency == pytest.approx(inconsistency, abs=1e-6)
    kept = rows[kept_rows(10, rate)]
    assert result.actions[:, :6] == pytest.approx(kept[:, :6] * factors[rate], abs=1e-5)
    assert (result.actions[:, 6] == kept[:, 6]).all()


def test_kept_rows():
    assert kept_rows(10, 2).tolist() == [0, 2, 4, 6, 8]
    assert kept_rows(10, 2.5).tolist() == [0, 2, 5, 7]
    assert kept_rows(10, 4).tolist() == [0, 4, 8]
    assert kept_rows(1, 4).tolist() == [0]
    assert len(kept_rows(10, 0.3)) == 33
    assert kept_rows(64, 0.7)[90] == 63  # 90 * 0.7 is 62.99999999999999


@pytest.mark.parametrize(
    ("rate", "smooth", "critical"),
    [(0.2, 0.2, 0.35), (0.4, 0.4, 0.65), (1, 1, 1), (1.5, 1.35, 1), (2.5, 2.25, 1), (4, 3.6, 1)],
)
def test_endpoints(rate, smooth, critical):
    assert retime(line(), rate, "freespeed")[0, 0] == pytest.approx(0.1 * smooth)
    turning = line()
    turning[-1, 0] *= -1
    assert retime(turning, rate, "freespeed")[0, 0] == pytest.approx(0.1 * critical)


def test_lambda_and_endpoints_are_configurable():
    rows = line(4)
    rows[2:, :2] = 0.1 * math.cos(0.3), 0.1 * math.sin(0.3)
    gate = math.exp(-10 * (1 - math.cos(0.3)))
    assert retime(rows, 2, "freespeed:lambda=10")[0, 0] == pytest.approx(0.1 * (1 + 0.8 * gate))
    tuning = {"freespeed_lambda": 10, "endpoints": [[0.2, 1, 1], [2, 3, 2], [4, 4, 4]]}
    fields = freespeed.load_profile("libero").fields() | {"tuning": tuning}
    own = validate_profile(fields, "own")
    assert retime(rows, 2, "freespeed", own)[0, 0] == pytest.approx(0.1 * (2 + gate))


def test_inconsistency_of_still_and_single_rows_and_of_two_arms():
    still = line()
    still[4, :3] = 0
    assert freespeed.retime(still, 1, "libero").inconsistency == 1
    assert freespeed.retime(line(1), 1, "libero").inconsistency == 1
    arms = np.zeros((4, 14))
    arms[:, 0], arms[:, 7] = [0, 0.01, 0.02, 0.03], [0, 0.01, 0.02, 0.01]
    assert freespeed.retime(arms, 1, "aloha").inconsistency == pytest.approx(2)


def test_vanilla_adds_skipped_rows_to_the_kept_one():
    rows = line()
    rows[:, 0], rows[:, 6] = np.arange(10) / 10, [-1, 1] * 5
    fast = retime(rows, 2.5, "vanilla")
    assert fast[:, 0] == pytest.approx([0.1, 0.9, 1.1, 2.4])
    assert fast[:, 6].tolist() == [-1, -1, 1, 1]
    slow = retime(rows, 0.3, "vanilla")
    assert len(slow) == 33
    assert slow[:, :6].sum(0) == pytest.approx(rows[:, :6].sum(0))


def test_ungated_and_constant():
    rows = line()
    rows[:, 0] = np.arange(10) / 20
    assert retime(rows, 2, "ungated")[:, 0] == pytest.approx(2 * rows[::2, 0])
    assert (retime(rows, 0.3, "ungated") == retime(rows, 0.3, "vanilla")).all()
    assert retime(rows, 2, "constant:factor=1.2")[:, 0] == pytest.approx(1.2 * rows[::2, 0])


@pytest.mark.parametrize("rule", ["freespeed", "vanilla", "ungated", "constant:factor=3"])
def test_a_long_command_is_shortened_along_its_own_direction(rule):
    rows = np.tile([0.9, 0.3, 0, 0, 0, 0.09, 1], (8, 1))
    assert retime(rows, 4, rule, "libero") == pytest.approx(
        np.tile([1, 1 / 3, 0, 0, 0, 0.1, 1], (2, 1))
    )


def test_vanilla_keeps_absolute_targets_inside_max_step():
    rows = np.column_stack([np.arange(12) * 40.0, np.zeros(12)])
    assert np.diff(retime(rows, 4, "vanilla", "pusht")[:, 0], prepend=0) == pytest.approx(50)


@pytest.mark.parametrize(
    ("rule", "profile", "message"),
    [
        ("freespeed", "pusht", "only increment and velocity"),
        ("fast", "libero", "guarded, freespeed, vanilla"),
        ("constant", "libero", "constant:factor=1.2"),
        ("constant:factor=nan", "libero", "must be a finite number"),
        ("freespeed:gain=2", "libero", "freespeed:lambda=X"),
    ],
)
def test_bad_rules(rule, profile, message):
    with pytest.raises(ValueError, match=message):
        retime(line(), 2, rule, profile)

"""A response that no robot can have is refused as its profile is loaded."""

import math

import numpy as np
import pytest

from freespeed.motion.profile_files import ProfileError, load_profile, validate_profile
from freespeed.motion.robot import Robot
from tests.engine.bench import joint, profile_of

SOUND = {"hz": 20, "groups": ["position"], "a": 0.3, "b0": 0.007, "b1": 0.003}


def with_response(**changes):
    response = SOUND | changes
    for name in ("a", "b0", "b1"):
        if np.ndim(response[name]) == 0:
            response[name] = np.diag([response[name]] * 3).tolist()
    return validate_profile(load_profile("libero").fields() | {"response": response}, "mine")


@pytest.mark.parametrize("hz", [5, 30, 500])
def test_a_lag_is_the_time_by_which_the_model_trails_a_ramp(hz):
    model = Robot(profile_of(joint(lag=0.4), hz=hz), lags=True).model
    assert model.lags[0] == pytest.approx(0.4 * hz, rel=0.02)
    assert not Robot(profile_of(joint(lag=0), hz=hz), lags=True).columns


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"a": 1.0}, "response: it is unstable"),
        ({"a": -1.2}, "response: it is unstable"),
        ({"a": [[0.5, 2, 0], [2, 0.5, 0], [0, 0, 0.5]]}, "response: it is unstable"),
        ({"a": 0.9, "b0": -1, "b1": 1.05}, "commands that made up for it would grow"),
        ({"b0": 0.003, "b1": -0.003}, "some commands do not move the robot"),
        ({"b0": np.ones((3, 3)).tolist(), "b1": 0}, "some commands do not move the robot"),
        ({"a": math.nan}, r"response.a\[0\]\[0\]: must be a finite number"),
        ({"b1": math.inf}, r"response.b1\[0\]\[0\]: must be a finite number"),
        ({"b0": 1e308, "b1": 1e308}, "response: "),
        ({"b0": [[1, 0], [0, 1]]}, "response.b0: must be 3 rows of 3 numbers"),
        ({"hz": 30}, "fitted at 30 Hz, and the profile has 20"),
        ({"groups": ["gripper"]}, "'gripper' must be a position, rotation or joints group"),
        ({"groups": ["position"] * 2}, "is listed once"),
    ],
)
def test_a_bad_response_is_refused(changes, message):
    assert with_response().response
    with pytest.raises(ProfileError, match=message):
        with_response(**changes)


@pytest.mark.parametrize(
    ("group", "message"),
    [
        (joint(lag=-0.1), "lag: must be a finite number from 0 to 2"),
        (joint(lag=200), "lag: must be a finite number from 0 to 2"),
        (joint(lag=[0.1, 0.2]), "lag has 2 values for 1 columns"),
        (joint(lag=math.nan), "lag: must be a finite number"),
        (joint("velocity", lag=0.2), "lag applies only to the modes: absolute, offset, increment"),
        (joint(lag=0.2, kind="hand", stroke=0.1), "lag does not apply to a hand group"),
        (joint(lag=0.2) | {"width": 33}, "33 columns have a lag or a response; the limit is 32"),
    ],
)
def test_a_bad_lag_is_refused(group, message):
    with pytest.raises(ProfileError, match=message):
        profile_of(group)


@pytest.mark.parametrize("hz", [0.5, 10, 50, 2000])
@pytest.mark.parametrize("lag", [1e-9, 0.01, 0.3, 2.0])
def test_every_lag_in_range_loads(lag, hz):
    assert profile_of(joint(lag=lag), hz=hz).modelled


@pytest.mark.parametrize(
    ("tuning", "message"),
    [
        ({"fast": {"change": 1.5}}, "fast.change: must be a finite number greater than 0 to 1"),
        ({"fast": {"response": 1}}, "fast.response: must be true or false"),
        ({"fast": {"lam": 1}}, "fast.lam: unknown field; use one of response, horizon, lambda"),
        ({"slow": {"reach": 2}}, "slow.reach: unknown field"),
        ({"slow": 3}, "slow: must be a table with the fields response, horizon"),
    ],
)
def test_bad_tuned_options_are_named(tuning, message):
    with pytest.raises(ProfileError, match=message):
        validate_profile(load_profile("libero").fields() | {"tuning": tuning}, "mine")

"""The built-in profiles against what their robots' own clients and controllers do."""

import numpy as np
import pytest

from freespeed import load_profile
from freespeed.engine.offline import retime_recording


def strides_around(profile, column, values, row):
    """At 2x on a slow straight line: from the command that enters `row`, for the next 0.2 s."""
    loaded = load_profile(profile)
    rows = np.zeros((len(values), loaded.width))
    rows[:, 0] = 0.005 * np.arange(len(rows)) if loaded.groups[0].targets else 0.1
    rows[:, column] = values
    strides = retime_recording(rows, 2, profile).strides
    first = np.searchsorted(strides.cumsum(), row + 1e-6)
    assert strides.max() > 1.9
    return strides[first : first + int(0.2 * loaded.hz)]


@pytest.mark.parametrize(("opened", "closed"), [(1.0, 0.0), (1.03, 0.55), (1.03, 0.7)])
def test_an_aloha_grasp_is_guarded_with_and_without_adapt_to_pi(opened, closed):
    values = np.interp(range(150), [60, 70], [opened, closed])
    assert strides_around("aloha", 6, values, 70).max() <= 1 + 1e-9


@pytest.mark.parametrize("profile", ["droid-velocity", "droid-joints"])
@pytest.mark.parametrize("levels", [(0.45, 0.55), (0.5, 0.501), (0.51, 0.49)])
def test_any_crossing_of_the_droid_clients_cut_is_guarded(profile, levels):
    assert strides_around(profile, 7, np.repeat(levels, 30), 30).max() <= 1 + 1e-9


def test_speeding_up_turns_no_faster_than_droids_solver():
    rows = np.zeros((40, 7))
    rows[:, 0], rows[:, 5] = np.outer([0.01, 0.07], range(40))
    turns = np.diff(retime_recording(rows, 4, "droid-pose").actions[:, 5])
    assert 0.14 < turns.max() <= 0.15

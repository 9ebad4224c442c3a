"""The pictures can still be drawn, and show what their captions say."""

import numpy as np
import pytest

from scripts.manual import pictures


def curves(axes):
    return {line.get_label(): line.get_xydata() for line in axes.lines}


def test_a_chunk_ends_in_one_place_at_every_rate():
    fast, own, slow = curves(*pictures.retimed().axes).values()
    assert len(fast) < len(own) < len(slow)
    assert fast[-1, 1] == pytest.approx(own[-1, 1]) == slow[-1, 1]


def test_only_the_arm_that_is_not_led_cuts_the_bend():
    plain, led = (
        drawn["The arm at 1×"][:, 0].max() - drawn["The arm"][:, 0].max()
        for drawn in map(curves, pictures.lead().axes)
    )
    assert abs(led) < plain / 5


def test_the_commands_skip_rows_and_join_the_reply():
    drawn = curves(*pictures.splice().axes)
    assert len(drawn["Skipped rows"]) > 0
    x, y = drawn["Commands"][-1]
    assert y == pytest.approx(np.interp(x, *drawn["The reply"].T))


def test_the_stride_is_1_while_the_fingers_close():
    _, axes = pictures.fingers().axes
    seconds, strides = curves(axes)["The stride"].T
    closing = (seconds - axes.patches[0].get_x()) / pictures.TRAVEL_TIME
    assert strides.max() == pytest.approx(3)
    assert strides[(closing > 0) & (closing < 0.95)] == pytest.approx(1)


def test_the_chart_counts_speed_from_the_policy_alone():
    assert dict(curves(pictures.success().axes[1])["Mean of 21"])[1.0] == 1

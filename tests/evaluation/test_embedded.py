"""The product's claim, in closed loop: a learned policy still succeeds at another speed."""

import pytest

from freespeed.evaluation import Cell, Task, evaluate

pytest.importorskip("mujoco")

EPISODES = 12


def test_guarded_changes_the_speed_and_keeps_the_success():
    cells = [Cell("guarded", rate, EPISODES) for rate in (0.3, 1, 2, 4)]
    *rows, vanilla = evaluate(Task(), [*cells, Cell("vanilla", 4, EPISODES)])
    slow, same, double, top = rows
    assert same.reference_success >= 0.9
    assert all(row.success >= row.reference_success - 0.1 for row in rows)
    assert (same.realized_rate, same.shift) == (1, 1)
    assert slow.realized_rate == pytest.approx(0.3, rel=0.15)
    assert 1.35 < double.realized_rate < top.realized_rate
    assert all(abs(row.live_error) < 0.3 for row in rows)
    assert "gripper" in top.limited
    assert top.shift < vanilla.shift


def test_overlap_hides_the_latency():
    cells = [Cell("guarded", 2, EPISODES, latency=200), Cell("vanilla", 1, EPISODES, latency=200)]
    overlapped, stopping = evaluate(Task(), cells)
    assert overlapped.success >= stopping.success - 0.1 >= 0.8
    assert overlapped.wall_clock_rate > 1.7
    assert overlapped.stalled < 0.02
    assert stopping.stalled > 0.2

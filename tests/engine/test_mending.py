"""Bad rows, which the sidecar must not make worse than they would have been without it."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import freespeed
from freespeed import load_profile
from freespeed.motion.refusal import Reason
from tests.engine.bench import GRIPPER, Bench, column, joint, profile_of
from tests.engine.test_splices import onward
from tests.engine.test_stream import reason_for

HOME = [0.0] * 6


def glitched(row, count=50):
    rows = onward(HOME, 0.5, count)
    rows[row, 1] += 25
    return rows


@pytest.mark.parametrize("rate", [0.3, 1, 4])
@pytest.mark.parametrize("row", [0, 1, 20, 48])
@pytest.mark.parametrize("reply", [False, True])
def test_row_67_a_glitch_is_left_out_and_counted(row, rate, reply):
    bench, clean = Bench("so101", rate, state=HOME), Bench("so101", rate, state=HOME)
    for each, rows in ((bench, glitched(row)), (clean, onward(HOME, 0.5, 50))):
        if reply:
            each.serve()
        each.tick()
        (each.reply if reply else each.submit)(rows)
    assert bench.drain() == pytest.approx(clean.drain())
    assert (bench.engine.totals.mended, clean.engine.totals.mended) == ({"glitch": 1}, {})


@pytest.mark.parametrize("row", [49, 50, 51])
def test_so_is_one_where_two_chunks_of_a_recording_meet(row):
    bench, rows = Bench("so101", state=HOME), glitched(row, 100)
    bench.submit(rows, continues=True)
    bench.submit(rows[50:], continues=True)
    assert bench.drain() == pytest.approx(onward(HOME, 0.5, 100))
    assert bench.engine.totals.mended == {"glitch": 1}


def test_so_is_one_among_offsets_and_its_gripper_still_acts():
    bench = Bench(profile_of(joint("offset"), GRIPPER), state=[3.0, 0])
    bench.submit(column([0.4, 0, 0, 0.4, 0, 0], [0, 0, 0, 1, 0, 0]))
    assert bench.drain() == pytest.approx(column([3] * 6, [0, 0, 0, 1, 0, 0]))


@pytest.mark.parametrize(
    "values",
    [
        [0, 0, 25, 25, 25],
        [0, 0, 25, 25, 0, 0],
        [0, 0, 5, 0, 0],
        [0, 9, 0, 9, 0, 9, 0],
        [0, 20, 12],
        [-9, 0, 9, 18],
    ],
    ids=["a step", "two rows", "inside max_step", "a zigzag", "an overshoot", "from behind"],
)
def test_what_may_be_meant_is_carried_out(values):
    bench = Bench("so101", state=HOME)
    assert bench.submit(np.outer(values, np.eye(6)[0])).chunk.rows[:, 0].tolist() == values
    bench.drain()
    assert not bench.engine.totals.mended


def test_a_hands_short_grasp_is_no_glitch():
    profile = profile_of(joint(), joint(kind="hand", stroke=0.2))
    assert freespeed.retime(column([0] * 5, [0, 0, 0.4, 0, 0]), 1, profile).actions.max() == 0.4


@pytest.mark.parametrize(("rule", "rate"), [("guarded", 1), ("guarded", 2), ("vanilla", 0.5)])
def test_row_68_increments_past_the_range_are_clipped_as_the_controller_would(rate, rule):
    rows, bench = np.zeros((4, 7)), Bench("libero", rate, rule)
    rows[:, :2] = column([1.5, 2.3, 1.5, 0], [0.5] * 4)
    bench.submit(rows)
    assert bench.drain().sum(0)[:2] == pytest.approx([3, 2])
    assert bench.engine.totals.mended == {"range": 3}


def test_a_range_that_is_an_angle_shortens_a_turn():
    turn = joint("increment", kind="rotation", width=4, form="quaternion", order="xyzw")
    profile = profile_of(turn | {"frame": "world", "range": {"length": 0.1}})
    rows = Rotation.from_rotvec([[0.18, 0.24, 0]]).as_quat()
    (sent,) = freespeed.retime(rows, 1, profile).actions
    assert Rotation.from_quat(sent).as_rotvec() == pytest.approx([0.06, 0.08, 0])


def test_a_simulator_that_clips_nothing_gets_the_whole_of_each_increment():
    rows = np.outer([1.5, 2.3, 1.5], np.eye(7)[0])
    assert freespeed.retime(rows, 1, "calvin").actions[:, 0].sum() == pytest.approx(5.3)


@pytest.mark.parametrize(
    ("name", "column", "stop"),
    [("droid-joints", 1, 1.7628), ("ur5", 0, 6.2832), ("so101", 0, 110), ("aloha", 1, 1.2566)],
)
def test_a_known_robots_joint_may_be_sent_a_little_past_its_stop_and_no_further(name, column, stop):
    profile = load_profile(name)
    row, bench = np.eye(profile.width)[column] * stop, Bench(profile)
    bench.submit([row * 1.02])
    assert reason_for(bench.submit, [row * 1.25]) is Reason.OUT_OF_BOUNDS

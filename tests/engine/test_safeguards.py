"""The small safeguards, each in the one situation that needs it."""

import numpy as np
import pytest

import freespeed
from freespeed.engine import events
from freespeed.engine.state import Hold
from freespeed.motion.refusal import Reason, RefusalError
from freespeed.motion.rules.envelope import LimitedBy
from tests.engine.bench import GRIPPER, QUICK_GRIPPER, Bench, column, joint, profile_of
from tests.engine.robots import Arm
from tests.engine.test_overlap import INCREMENTS, TARGETS, asked_again, straight
from tests.engine.test_splices import FINGERS, onward
from tests.engine.test_stream import reason_for
from tests.engine.test_supervisor import HOME, UR5, interrupt, walled

MOBILE = profile_of(joint(), joint("velocity", top=1, arm="base"), horizon=30)
STIFF = profile_of(joint("increment", top=1, max_change={"length": 0.02}), horizon=60)


# Caps


def test_a_bend_is_taken_within_max_change():
    rows = column([0.02] * 60 + [-0.02] * 60)
    actions = freespeed.retime(rows, 4, STIFF, "guarded:lambda=0").actions[:, 0]
    assert actions.max() == pytest.approx(0.08, rel=0.05)
    assert np.abs(np.diff(actions)).max() <= 0.04 + 0.02


@pytest.mark.parametrize(("hz", "skip", "first"), [(20, 0.9, 0), (10, 0, 2), (13, 0, 2)])
def test_the_guard_lasts_its_time_from_inside_a_row_and_for_a_slow_driver(hz, skip, first):
    bench = Bench(profile_of(joint("increment", top=1), QUICK_GRIPPER, hz=20, horizon=40), 4, hz=hz)
    bench.submit([[0.01, 0]])
    bench.drain()
    bench.submit(column([0.01] * 40, np.arange(40) >= first), skip=skip)
    strides = [command.stride for command in bench.ticks(10) if command.action[1]]
    assert max(strides[: int(np.ceil(0.25 * hz))]) <= 1 + 1e-9 < max(strides)


def test_a_turn_just_passed_is_still_seen_when_a_chunk_is_joined():
    def strides(join_at):
        bench = Bench(profile_of(joint("increment", top=1), horizon=30), 4, lockstep=True)
        bench.submit(column([0.01] * 10 + [-0.01] * 20), continues=True)
        bench.submit(column([-0.01] * 30), continues=True)
        before = bench.ticks(join_at)
        bench.submit(column([-0.01] * 30), continues=True)
        return [command.stride for command in before + bench.ticks(9 - join_at)]

    for join_at in range(2, 8):
        assert strides(join_at) == pytest.approx(strides(1))


def test_part_of_an_euler_increment_stays_inside_max_step():
    actions = freespeed.retime([[0, 0, 0, 0.5, 0.5, 0.5, 1]], 1, "bridge").actions
    assert np.abs(actions[:, 3:6]).max() <= 0.25 + 1e-9


def test_a_tick_that_was_cut_short_does_not_halve_the_speed_of_the_next():
    rows = np.tile([0, 0, 0, 0.5, 0.5, 0.5, 1], (3, 1))
    sizes = np.abs(freespeed.retime(rows, 1, "bridge").actions[:, 3:6]).max(1)
    assert sizes[:-1] == pytest.approx(0.25, rel=0.02)


def test_a_curve_below_1x_stays_slow_before_a_long_row():
    bench = Bench(profile_of(joint(max_step={"length": 1})), 0.5, hz=90, state=[0.0])
    bench.submit(column([0.05, 0.1, 0.5, 0.55]))
    assert np.diff(bench.drain()[:, 0]).max() <= 0.5 * 0.1 / 3 + 1e-9


def test_a_gripper_that_crosses_its_thresholds_is_sent_whole_at_a_slow_rate():
    rows = column([0.01] * 2, [25, 5])
    actions = freespeed.retime(rows, 0.2, profile_of(joint("increment", top=1), FINGERS)).actions
    assert set(actions[:, 1]) == {25, 5}


# Stops


def test_a_pause_takes_a_fifth_of_a_second_even_for_a_very_slow_policy():
    bench = Bench(profile_of(joint(), hz=1), hz=100, state=[0.0])
    bench.submit(column(np.arange(1, 11) / 10))
    bench.ticks(300)
    bench.set_rate(0)
    assert len(bench.drain()) < 20


def test_a_stop_runs_to_its_end_before_a_pause_or_the_next_observation():
    bench = Bench(TARGETS, hz=1000, state=[0.0])
    bench.submit(column([0.05, 0.1]))
    while bench.tick().stride and bench.status.queued_chunks:
        pass
    assert not bench.engine.wants_chunk
    bench.set_rate(0)
    assert bench.drain()[-1] == [0.1]


def test_a_policy_that_is_lost_past_the_horizon_leaves_rows_to_brake_in():
    bench = Bench(profile_of(joint("increment", top=1), horizon=20), 3)
    asked_again(bench, np.full((100, 1), 0.02))
    while bench.engine.position < 22:
        bench.tick()
    bench.handle(events.DisconnectPolicy())
    assert 4 <= bench.drain().sum() / 0.02 < 5


def test_a_simulation_starts_its_episode_at_rest():
    bench = Bench(MOBILE, state=[0, 0], lockstep=True)
    bench.submit(column([0] * 30, [0.5] * 30))
    bench.ticks(10)
    bench.handle(events.Reset())
    bench.submit(np.zeros((5, 2)))
    assert bench.tick().action == [0, 0]


def braking_base():
    bench = Bench(MOBILE, state=[0, 0])
    bench.submit(column([0] * 30, [0.5] * 30))
    bench.ticks(8)
    bench.handle(events.Reset())
    return bench


def test_the_hold_that_stops_a_base_pulls_back_no_arm_that_nobody_has_seen():
    bench = braking_base()
    bench.now, bench.state = bench.now + 1, None
    assert bench.tick().action is None


def test_an_arm_may_be_moved_twice_while_a_base_brakes_and_again_afterwards():
    bench = braking_base()
    for place in (2.0, 4.0):
        bench.state = [place, 0]
        assert bench.tick().action[0] == place
    bench = braking_base()
    bench.ticks(20)
    for place in (2.0, 2.1):
        bench.state = [place, 0]
        bench.tick()
    bench.submit([[2.15, 0]])
    assert bench.tick().action == [2.15, 0]


# Requests


def test_a_reply_for_the_last_rows_may_be_a_tick_later_than_usual():
    bench = Bench(INCREMENTS)
    bench.serve(straight(), latency=0.05)
    bench.ticks(60)
    bench.latency += 1 / 30
    assert not any(command.hold for command in bench.ticks(20))


def test_the_policy_is_asked_before_the_cursor_must_brake():
    bench = Bench(STIFF, 3)
    bench.serve(lambda _: np.full((60, 1), 0.04), latency=0.02)
    assert [command.stride for command in bench.ticks(120)[40:]] == pytest.approx([3] * 80)


def test_no_request_is_made_from_an_old_observation_and_no_old_reply_runs():
    bench = Bench(INCREMENTS)
    bench.serve()
    bench.handle(events.Report())
    bench.now = 6
    assert bench.handle(events.Ask()) is None
    bench.handle(events.Report())
    request = bench.handle(events.Ask())
    bench.now = 12
    assert reason_for(bench.reply, [[0.1]], request) is Reason.STALE
    assert reason_for(bench.submit, [[0.1]], age=5.1) is Reason.STALE


def test_a_submitted_chunk_ends_the_request_and_is_not_replaced_by_a_reply():
    bench = Bench(INCREMENTS)
    asked_again(bench, np.full((30, 1), 0.01))
    bench.submit(np.full((10, 1), 0.02))
    assert reason_for(bench.reply, [[0.03]] * 10) is Reason.STALE
    bench.tick()
    assert len(bench.requests) == 2


def test_a_reply_whose_rows_are_all_covered_is_stale():
    bench = Bench(INCREMENTS)
    asked_again(bench, np.full((30, 1), 0.01))
    bench.ticks(3)
    assert reason_for(bench.reply, [[0.01]] * 3) is Reason.STALE


def test_lockstep_shows_a_refusal_before_it_asks_again():
    bench = Bench(TARGETS, state=[0.0], lockstep=True)
    bench.serve()
    bench.tick()
    assert reason_for(bench.reply, [[3.0]]) is Reason.JUMP
    assert bench.tick().hold is Hold.REFUSED


def test_a_reply_needs_a_state_that_is_still_good():
    bench = Bench(TARGETS, state=[0.0])
    bench.serve()
    bench.tick()
    with pytest.raises(RefusalError):
        bench.handle(events.Report(None, [np.nan]))
    assert reason_for(bench.reply, [[0.1]]) is Reason.BAD_STATE


def test_a_state_from_before_a_resume_does_not_count():
    bench = Bench(TARGETS, 0, state=[0.0])
    bench.tick()
    bench.resume()
    bench.submit([[0.1]])
    assert bench.handle(events.Tick()).hold is Hold.NO_STATE


def test_a_chunk_that_the_cursor_has_just_entered_no_longer_grows_old():
    bench = Bench(INCREMENTS, 0.7)
    bench.ticks(160)
    bench.submit(np.full((1, 1), 0.01), continues=True)
    chunk = bench.submit(np.full((10, 1), 0.02), age=5 - 2.5 / 30, continues=True).chunk
    bench.drain()
    assert (chunk.why, chunk.covered) == ("", 10)


# Splices


@pytest.mark.parametrize("step", [0, 0.01])
def test_lockstep_at_1x_gives_a_lagging_arm_exactly_what_its_policy_said(step):
    bench, said = Bench(TARGETS, arm=Arm(TARGETS, [0.0], lag=0.1), lockstep=True), []
    bench.submit(column(np.arange(1, 11) / 50))
    bench.drain()
    bench.serve(lambda _: said.append(onward(bench.state, step, 10)) or said[-1])
    assert bench.actions(1 / 3).tolist() == said[0].tolist()


def test_a_sagging_arm_does_not_sink_under_a_long_reply_that_says_stay():
    profile = profile_of(joint(), horizon=300)
    bench = Bench(profile, arm=Arm(profile, [0.0], sag=0.05))
    bench.submit([[0.0]])
    bench.ticks(2)
    bench.serve(lambda _: onward(bench.state, 0, 300), latency=0.1)
    assert bench.actions(20) == pytest.approx(0)


def test_a_reply_may_not_jump_back_to_a_state_that_was_given_long_ago():
    bench = Bench(UR5, state=HOME)
    bench.submit(onward(HOME, 0.02, 50))
    bench.tick()
    bench.state = None
    bench.drain()
    bench.serve()
    bench.tick()
    assert reason_for(bench.reply, onward(HOME, 0.02, 50)) is Reason.JUMP


def test_a_base_that_is_ahead_of_a_reply_has_rows_skipped_for_it():
    bench = Bench(profile_of(joint(), joint("increment", arm="base")), state=[0.0, 0])
    asked_again(bench, column([0] * 30, [0.08] * 30))
    bench.ticks(1)
    assert bench.reply(column([0] * 30, [0.04] * 30)).chunk.skip == pytest.approx(4)


def test_a_blend_stays_inside_the_bounds():
    bench = Bench(profile_of(joint(), joint(bounds={"min": -1, "max": 0.13})), state=[0.0, 0.125])
    asked_again(bench, column(np.arange(1, 31) * 0.05, [0.125] * 30))
    bench.reply(column(bench.state[0] + np.arange(10) * 0.05, [0.1] * 3 + [0.13] * 7))
    assert bench.drain()[:, 1].max() == 0.13


@pytest.mark.parametrize(
    "rows",
    [
        [0.097, 0.098, 0.099, 0.1, 0.101],  # Too little to be a lag.
        [0.16, 0.14, 0.12, 0.1, 0.08],  # Ahead, and on its way back.
        [0.04, 0.045, 0.05, 0.04, 0.03],  # It never comes near.
    ],
)
def test_only_rows_that_retrace_the_way_are_skipped(rows):
    bench = Bench(TARGETS, state=[0.0])
    bench.submit(column([0.05, 0.1]))
    bench.drain()
    bench.submit(column(rows))
    assert bench.drain()[:, 0].tolist() == rows


def test_a_skipped_change_goes_out_although_the_next_row_is_between_the_thresholds():
    bench = Bench(profile_of(joint("increment", top=1), FINGERS))
    asked_again(bench, column([0.01] * 30, [21] * 30))
    bench.ticks(2)
    bench.reply(column([0.01] * 6, [21, 9, 11, 11, 11, 11]))
    assert bench.tick().action[1] == 9


def test_a_stroke_that_was_sent_meanwhile_is_not_sent_again():
    bench = Bench(profile_of(joint("increment", top=1), FINGERS))
    stroke = [45, 25, 45] + [60] * 18
    asked_again(bench, column([0.01] * 30, [60] * 9 + stroke))
    bench.ticks(4)
    bench.reply(column([0.01] * 21, stroke))
    assert set(bench.drain()[:, 1]) == {60}


# The arm


def test_short_batches_are_not_held_to_the_state_at_their_start():
    bench = Bench(UR5, state=HOME, lockstep=True, batch=3)
    bench.submit(rows := onward(HOME, 0.15, 12))
    sent = []
    for _ in range(4):
        bench.handle(events.Report(None, sent[-1] if sent else HOME))
        sent += [bench.handle(events.Tick()).action for _ in range(3)]
    assert sent == rows.tolist()


def test_an_arm_that_is_put_elsewhere_after_a_long_batch_does_not_snap_back():
    bench = Bench(UR5, lockstep=True, batch=40)
    bench.handle(events.Report(None, HOME))
    bench.submit(onward(HOME, 0.03, 100))
    bench.ticks(40)
    interrupt(bench, "reset")
    bench.state = [2.0, *HOME[1:]]
    bench.tick()
    bench.submit(onward(bench.state, 0.01, 10))
    assert bench.tick().action[0] == pytest.approx(2.01)


def test_lockstep_still_waits_for_and_asks_its_policy_when_a_blocked_arms_chunk_ends():
    bench = Bench(UR5, arm=Arm(UR5, HOME), lockstep=True)
    bench.arm.stuck, rows = True, onward([0.38, *HOME[1:]], 0, 3)
    bench.submit(np.tile(rows[0], (30, 1)))
    bench.ticks(30)
    assert bench.status.limited_by is LimitedBy.BLOCKED
    assert bench.tick() is None
    bench.serve(lambda _: rows)
    assert all(bench.ticks(10))


def test_a_jump_does_not_replace_a_blocked_chunk():
    bench = walled()
    chunk = bench.submit(onward(HOME, 0.02, 100)).chunk
    bench.ticks(32)
    assert reason_for(bench.submit, onward([-1, *HOME[1:]], 0, 5)) is Reason.JUMP
    assert not chunk.why


# Checks


def test_a_leap_is_found_in_every_row_of_a_long_chunk():
    for row in (63, 64, 65, 128):
        rows = column(np.arange(200) >= row) * 0.6
        with pytest.raises(RefusalError, match=f"row {row}: g0 jumps"):
            freespeed.retime(rows, 1, TARGETS)


def test_numbers_that_spell_no_rotation_are_refused():
    bench = Bench(profile_of(joint(kind="rotation", width=4, form="quaternion", order="xyzw")))
    assert reason_for(bench.submit, [[0, 0, 0, 1], [0] * 4]) is Reason.OUT_OF_BOUNDS
    assert reason_for(bench.handle, events.Report(None, [0.0] * 4)) is Reason.BAD_STATE


def test_a_gripper_change_is_remembered_though_no_tick_ends_in_its_row():
    bench = Bench(profile_of(joint("increment"), GRIPPER, horizon=30), rate=4)
    still = np.full(30, 0.001)
    for closed, skip in ((0, 0.0), (1, 0.5), (0, 0.0)):
        bench.submit(column(still, np.full(30, closed)), skip=skip)
        strides = [bench.tick().stride for _ in range(5)]
        bench.drain()
    assert max(strides) <= 1

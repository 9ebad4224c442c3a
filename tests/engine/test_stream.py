"""The rules of the stream, and faults that users have met elsewhere."""

from collections import Counter

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import freespeed
from freespeed.engine import events
from freespeed.engine.driver import Driver
from freespeed.engine.engine import Engine
from freespeed.engine.state import Hold, State
from freespeed.motion.refusal import Reason, RefusalError
from freespeed.motion.rules.envelope import LimitedBy
from tests.engine import machine
from tests.engine.bench import GRIPPER, QUICK_GRIPPER, Bench, column, joint, profile_of
from tests.engine.worlds import decode

RULES = ["guarded", "freespeed", "vanilla", "ungated", "constant:factor=1.5"]
INCREMENTS = profile_of(joint("increment", top=1), GRIPPER, horizon=50)
TARGETS = profile_of(joint(), GRIPPER)
MOBILE = profile_of(joint(), joint("velocity", top=2, arm="base", max_acceleration={"length": 99}))


def steady(step=0.1, rows=10, gripper=1):
    return column([step] * rows, [gripper] * rows)


def reason_for(call, *arguments, **options):
    with pytest.raises(RefusalError) as refusal:
        call(*arguments, **options)
    return refusal.value.reason


def said(command):
    return command.action, command.hold


def test_every_kind_of_event_in_any_order():
    wanted = dict.fromkeys(("moves", "splices", "late replies", "paused", "blocked"), 11)
    wanted |= dict.fromkeys(("limit", "lapses", "restarts"), 6)
    assert not Counter(wanted) - machine.simulate(40_000, wanted=wanted)


def test_the_same_with_a_response_that_is_wrong():
    wanted = dict.fromkeys(("led", "stop", "slow"), 501)
    seen = machine.simulate(20_000, kind=machine.ModelledStream, wanted=wanted)
    assert not Counter(wanted) - seen


def test_a_group_that_is_not_led_keeps_to_the_path_while_a_led_one_waits_for_its_arm():
    stream = machine.Stream()
    stream.start(world=2218)
    stream.limit(fallback=0.5, lease=None, name="a", rate=1.5, ticks=20)
    stream.submit(continues=True)
    stream.stick(ticks=37)
    stream.few_ticks(count=6)
    stream.submit(continues=True)
    stream.toggle_policy()
    stream.few_ticks(count=2)
    stream.submit_bad(fault="leap")
    stream.many_ticks(count=152, latency=0.02)
    stream.stick(ticks=55)
    stream.clear_limits(names="a")
    stream.submit_bad(fault="late")
    stream.stall(seconds=0.3)
    stream.stick(ticks=60)
    stream.submit(continues=True)
    stream.stick(ticks=22)
    assert stream.known.led == {"g2"}
    assert stream.run[-1].held_back


def test_no_action_before_the_first_chunk_and_holds_keep_the_gripper():
    bench = Bench(INCREMENTS)
    assert said(bench.tick()) == (None, Hold.FIRST_CHUNK)
    bench.submit(steady())
    bench.drain()
    assert said(bench.tick()) == ([0, 1], Hold.STARVED)


def test_a_newer_chunk_replaces_the_waiting_one():
    bench = Bench(INCREMENTS)
    assert [bench.submit(steady(step)).replaced for step in (0.1, 0.2, 0.3)] == [False, False, True]
    assert bench.drain()[:, 0].tolist() == [0.1] * 10 + [0.3] * 10


def test_without_a_driver_only_the_newest_chunk_is_kept_and_not_for_long():
    engine = Engine(INCREMENTS)
    assert [engine.handle(0, events.Submit(steady(step))).replaced for step in (0.1, 0.2)] == [
        False,
        True,
    ]
    assert engine.handle(1, events.Tick()) is None
    engine.handle(1, events.ConnectDriver(Driver(30)))
    assert engine.handle(1, events.Tick()).action == [0.2, 1]
    engine.handle(2, events.DisconnectDriver())
    engine.handle(2, events.Submit(steady()))
    engine.handle(8, events.ConnectDriver(Driver(30)))
    assert engine.handle(8, events.Tick()).action is None
    assert "max-age" in engine.status(8).problem


@pytest.mark.parametrize("rule", RULES)
def test_a_pause_stops_a_long_slow_chunk_within_a_fifth_of_a_second(rule):
    bench = Bench(INCREMENTS, rate=0.2, rule=rule)
    bench.submit(steady(rows=50))
    cruise = bench.ticks(100)[-1].action[0]
    bench.set_rate(0)
    steps = bench.drain()[:, 0]
    assert 0 < len(steps) < 0.2 * 30
    assert (np.diff(steps, prepend=cruise) < 0).all()
    assert (bench.status.state, bench.status.queued_chunks) == (State.PAUSED, 0)
    assert reason_for(bench.submit, steady()) is Reason.PAUSED


def test_the_papers_rules_take_a_new_rate_at_the_next_chunk():
    bench = Bench(INCREMENTS, rule="vanilla")
    bench.submit(steady()), bench.submit(steady())
    bench.tick()
    bench.set_rate(2)
    assert bench.drain()[:, 0] == pytest.approx([0.1] * 9 + [0.2] * 5)


def test_a_shortened_command_is_counted_and_lowers_the_realized_rate():
    bench = Bench(INCREMENTS, rate=4, rule="ungated")
    bench.submit(steady(0.5, rows=48))
    bench.ticks(12)
    assert bench.engine.totals.limited == {LimitedBy.STEP: 12}
    assert bench.status.realized_rate == pytest.approx(2)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_what_is_not_finite_is_refused_whole_and_counted(value):
    bench = Bench(INCREMENTS)
    bench.submit(steady())
    bench.tick()
    bad = steady(0.2)
    bad[7, 0] = value
    assert reason_for(bench.submit, bad) is Reason.NOT_FINITE
    assert reason_for(bench.set_rate, value) is Reason.BAD_RATE
    assert bench.drain().tolist() == [[0.1, 1]] * 9
    assert bench.engine.totals.refusals == {Reason.NOT_FINITE: 1, Reason.BAD_RATE: 1}


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("rate", [0.2, 1, 4])
@pytest.mark.parametrize("rows", [np.zeros((10, 7)), np.full((10, 7), 0.3), np.full((1, 7), 0.3)])
def test_zero_identical_and_single_rows_are_ordinary(rule, rate, rows):
    result = freespeed.retime(rows, rate, "libero", rule)
    assert len(result.actions) > 0
    assert np.isfinite([*result.actions.ravel(), result.inconsistency]).all()


def test_zeros_for_an_arm_far_from_zero_are_a_jump():
    bench = Bench(TARGETS, state=[1.5, 0])
    early = bench.submit(np.zeros((10, 2))).chunk  # No state is known yet.
    assert said(bench.tick()) == (None, Hold.REFUSED)
    assert "max_jump" in early.why
    assert reason_for(bench.submit, np.zeros((10, 2))) is Reason.JUMP
    assert reason_for(bench.submit, column([1.5, 1.5, 0], [0] * 3)) is Reason.JUMP


def test_bounds_and_wrong_units_are_refused():
    assert reason_for(freespeed.retime, [[510, 5], [513, 5]], 1, "pusht") is Reason.OUT_OF_BOUNDS
    assert reason_for(freespeed.retime, np.full((2, 7), 500), 1, "libero") is Reason.JUMP


@pytest.mark.parametrize(
    ("form", "order", "rows"),
    [
        ("euler", "xyz", [[3.13, 0, 0], [-3.13, 0, 0]]),
        ("rotvec", None, [[1.5, -0.1, 2.3], [-1.7, -0.4, -2.3]]),
        ("quaternion", "xyzw", [[0.5, 0.5, 0.5, 0.5], [-0.5, -0.5, -0.5, -0.5]]),
    ],
)
def test_rotations_go_the_short_way_round(form, order, rows):
    group = joint(top=1, kind="rotation", width=len(rows[0]), form=form, order=order)
    profile = profile_of(group)
    ends = decode(profile.groups[0], np.array(rows), 30)
    poses = decode(profile.groups[0], freespeed.retime(rows, 0.2, profile).actions, 30)
    travelled = (poses[1:] * poses[:-1].inv()).magnitude().sum()
    assert travelled == pytest.approx((ends[1] * ends[0].inv()).magnitude(), abs=1e-9)


def test_rotation_increments_compose():
    rows = np.zeros((8, 7))
    rows[:, 0], rows[::2, 3], rows[1::2, 4] = 0.1, 0.2, 0.2

    def composed(actions):
        total = Rotation.identity()
        for turn in Rotation.from_rotvec(actions[:, 3:6] * 0.5):
            total = turn * total
        return total

    fast = freespeed.retime(rows, 3, "libero").actions
    assert len(fast) < 6
    assert (composed(fast) * composed(rows).inv()).magnitude() < 1e-12


@pytest.mark.parametrize("rate", [0.5, 1, 2])
def test_offsets_end_at_the_last_and_not_at_their_sum(rate):
    profile = profile_of(joint("offset", top=2))
    assert freespeed.retime([[1], [2], [3]], rate, profile).actions[-1] == [3]
    bench = Bench(profile, rate, state=[10])
    bench.tick()
    bench.submit([[1], [2], [3]])
    assert bench.drain()[-1] == [13]


@pytest.mark.parametrize(("rate", "gripper"), [(2, [0, 1, 0, 0]), (4, [0] * 11 + [1])])
def test_gripper_changes_reach_the_robot_at_their_place(rate, gripper):
    rows = np.zeros((len(gripper), 7))
    rows[:, 0], rows[:, 6] = 0.1, gripper
    actions = freespeed.retime(rows, rate, "libero").actions
    ends = np.cumsum(actions[:, 0]) / 0.1
    sent, predicted = (np.flatnonzero(np.diff(g)) + 1 for g in (actions[:, 6], gripper))
    assert len(sent) == len(predicted)
    assert (ends[sent - 1] <= predicted + 1e-9).all()
    assert (ends[sent] > predicted).all()


def test_the_guard_sees_past_the_horizon_and_lasts_across_chunks():
    bench = Bench(
        profile_of(joint("increment", top=1), QUICK_GRIPPER), 4, "guarded:calm=0", lockstep=True
    )
    bench.submit(column([0.01] * 12, [0] * 10 + [1] * 2))
    before = bench.drain()[:, 0] / 0.01
    bench.submit(steady(0.01, rows=2))
    after = bench.drain()[:, 0] / 0.01
    bench.submit(steady(0.01))
    after = np.append(after, bench.drain()[:, 0] / 0.01)
    assert before[0] > 2
    assert max(*before[-3:], *after[:8]) <= 1 + 1e-9
    assert after[-1] > 1


def test_a_faster_driver_gets_the_same_motion_in_the_same_time_smoothly():
    rows = column(np.sin(np.arange(1, 31) / 10))
    bench = Bench(profile_of(joint(), horizon=30), hz=100, state=[0])
    bench.submit(rows)
    targets = bench.drain()[:, 0]
    assert len(targets) == 100
    assert targets == pytest.approx(np.sin(np.arange(1, 101) * 0.03), abs=0.002)
    assert np.abs(np.diff(targets, 2)).max() < 0.004


def test_a_limit_on_the_arm_does_not_slow_the_gripper():
    fingers = GRIPPER | {"gripper": "continuous", "thresholds": [40, 60]}
    rows = column([0.01, 0.02, 0.03], [0, 100, 100])
    assert (freespeed.retime(rows, 1, profile_of(joint(), fingers)).actions == rows).all()


def test_joints_are_retimed_and_a_base_velocity_is_scaled():
    bench = Bench(MOBILE, rate=2, state=[0, 0])
    bench.submit(column(np.arange(1, 11) / 100, [0.2] * 10), continues=True)
    assert bench.drain() == pytest.approx(column(np.arange(2, 12, 2) / 100, [0.4] * 5))
    assert bench.tick().action == [0.1, 0]


@pytest.mark.parametrize("event", ["pause", "reset"])
def test_a_base_is_stopped_before_the_targets_are_let_go(event):
    bench = Bench(MOBILE, state=[0, 0])
    bench.submit(column(np.arange(1, 11) / 100, [0.2] * 10))
    bench.tick()
    bench.set_rate(0) if event == "pause" else bench.engine.handle(bench.now, events.Reset())
    holds = [command.action for command in bench.ticks(10) if command.hold]
    assert holds[:2] == [[bench.state[0], 0], None]


def test_targets_need_a_state_and_never_snap_back_after_a_pause():
    bench = Bench(TARGETS)
    rows = column(np.arange(1, 11) / 100, [1] * 10)
    bench.submit(rows)
    assert said(bench.tick()) == (None, Hold.NO_STATE)
    bench.state = [0, 0.3]
    assert bench.tick().action == [0.01, 1]
    epoch = bench.engine.epoch
    bench.set_rate(0)
    assert said(bench.ticks(8)[-1]) == (None, Hold.PAUSED)
    bench.state = [0.5, 0.3]
    bench.resume()
    assert reason_for(bench.submit, rows, epoch=epoch) is Reason.STALE
    assert reason_for(bench.submit, rows, age=0.1) is Reason.STALE
    assert bench.tick().action is None
    bench.submit(rows + [0.5, 0])  # noqa: RUF005
    assert bench.tick().action == [0.51, 1]


def test_an_arm_that_was_moved_between_two_steps_is_not_pulled_back():
    bench = Bench(TARGETS, state=[0, 0])
    bench.submit(column(np.arange(1, 11) / 100, [1] * 10))
    bench.tick()
    bench.now, bench.state = bench.now + 1, [2, 0]
    assert bench.tick().action is None


def test_the_policy_is_shown_a_robot_at_1x():
    bench = Bench(INCREMENTS, rate=3, lockstep=True)
    bench.serve(lambda _: steady(0.01, rows=12))
    assert [command.stride for command in bench.ticks(12)] == pytest.approx([3, 3, 3, 1, 1, 1] * 2)


def test_so_is_the_policy_of_a_driver_that_takes_batches():
    engine = Engine(profile_of(joint("increment", top=1), GRIPPER, horizon=30), rate=2)
    engine.handle(0, events.ConnectDriver(Driver(30, lockstep=True, batch=6)))
    engine.handle(0.0, events.ConnectPolicy())
    strides = []
    for _ in range(4):
        engine.handle(0, events.Report(None, None, True))
        if request := engine.handle(0, events.Ask()):
            engine.handle(0, events.Submit(steady(0.01, rows=30), request.id))
        strides += [engine.handle(0, events.Tick()).stride for _ in range(6)]
    assert strides == pytest.approx(([2] * 9 + [1] * 3) * 2)


def test_a_rotation_is_not_sped_up_past_the_cap():
    rows = np.tile([0.1, 0, 0, 0, 0, 0.1825, -1], (12, 1))
    assert freespeed.retime(rows, 4, "libero-wide").actions[:, 5].max() == pytest.approx(
        3.65 / 20 / 0.5
    )


def test_lockstep_ends_each_chunk_on_a_whole_even_tick():
    bench = Bench(INCREMENTS, rate=3, rule="guarded:calm=0", lockstep=True)
    bench.serve(lambda _: steady(0.01))
    assert [command.stride for command in bench.ticks(12)] == pytest.approx([2.5] * 12)


def test_a_restarted_sidecar_takes_the_lower_rate():
    for own, remembered, wanted in [(1, (0, 0.3), (0, 0.3)), (0.5, (2, 2), (0.5, 0.5))]:
        engine = Engine(INCREMENTS, rate=own)
        engine.handle(0, events.ConnectDriver(Driver(30), remembered))
        assert (engine.rate, engine.rates.resume_rate) == wanted


def test_a_step_is_not_sped_up_past_its_reach():
    rows = np.tile([0.5, 0, 0, 0, 0, 0, -1], (42, 1))
    assert freespeed.retime(rows, 4, "libero-wide").actions[:, 0].max() == pytest.approx(1.4, 0.02)


def test_a_turn_takes_only_its_share_of_the_speed_up():
    rows = np.zeros((40, 7))
    rows[:20, 0], rows[20:, 0] = 0.01, -0.01
    speeds = np.abs(freespeed.retime(rows, 4, "libero").actions[:, 0])
    assert speeds.max() > 0.035
    assert len(speeds) > len(freespeed.retime(rows, 4, "libero", "guarded:lambda=0").actions)

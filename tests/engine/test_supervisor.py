"""Arms that lag, sag and are blocked, and targets that must not leave them behind."""

import numpy as np
import pytest

from freespeed import load_profile
from freespeed.engine import events
from freespeed.engine.state import Hold
from freespeed.motion.refusal import Reason, RefusalError
from freespeed.motion.rules.envelope import LimitedBy
from tests.engine.bench import Bench, column, joint, profile_of
from tests.engine.robots import Arm
from tests.engine.test_splices import onward
from tests.engine.test_stream import reason_for

UR5 = load_profile("ur5", horizon=100)
HOME = [0.0] * 7


def walled(rule="guarded", noise=0.0, profile=UR5, **terms):
    bench = Bench(profile, rule=rule, arm=Arm(profile, HOME, lag=0.05, noise=noise), **terms)
    bench.arm.wall = 0.2
    return bench


@pytest.mark.parametrize("lockstep", [False, True])
@pytest.mark.parametrize("noise", [0, 0.008])
@pytest.mark.parametrize("rule", ["guarded", "vanilla"])
def test_the_cursor_waits_for_a_blocked_arm_and_then_gives_up_the_path(rule, noise, lockstep):
    bench = walled(rule, noise, lockstep=lockstep)
    chunk = bench.submit(onward(HOME, 0.02, 100)).chunk
    commands = [command for command in bench.ticks(200) if command]
    assert max(command.action[0] for command in commands) == pytest.approx(0.6, abs=noise + 1e-3)
    causes = [command.limited_by.value for command in commands]
    assert list(dict.fromkeys(causes)) == ["none", "following", "blocked"]
    assert set(causes[42:]) == {"blocked"}
    assert (bench.status.limited_by, chunk.why) == ("blocked", "the arm was blocked")
    assert commands[-1].action == pytest.approx([0.2, *HOME[1:]], abs=noise)
    bench.arm.wall = np.inf
    bench.submit(rows := onward(bench.state, 0.02, 50))
    assert [command.action for command in bench.ticks(100) if command][-1] == rows[-1].tolist()
    assert bench.status.limited_by is LimitedBy.NONE


def test_an_arm_that_is_held_up_only_briefly_finishes_the_path():
    bench = walled()
    bench.submit(rows := onward(HOME, 0.02, 100))
    assert bench.ticks(35)[-1].hold is Hold.FOLLOWING
    bench.arm.wall = np.inf
    assert bench.actions(5)[-1].tolist() == rows[-1].tolist()


def test_a_slow_arm_sets_a_steady_pace_and_is_not_called_blocked():
    bench = Bench(UR5, 2, arm=Arm(UR5, HOME, top_speed=0.2))
    bench.submit(onward(HOME, 0.02, 100))
    commands = bench.ticks(140)[20:]
    assert {(c.hold, c.limited_by) for c in commands} == {(None, LimitedBy.FOLLOWING)}
    assert [command.stride for command in commands] == pytest.approx([0.5] * 120, rel=0.01)


@pytest.mark.parametrize("lockstep", [False, True])
def test_a_blocked_arm_has_its_policy_asked_now_and_then_and_the_retreat_runs(lockstep):
    bench = walled(profile=load_profile("ur5"), lockstep=lockstep)
    bench.serve(lambda _: onward(bench.state, 0.02, 50), latency=0 if lockstep else 0.2)
    bench.actions(4)
    asked = len(bench.requests)
    assert np.ptp(bench.actions(5)[:, 0]) < 1e-3
    assert 6 <= len(bench.requests) - asked <= 10
    bench.policy = lambda _: onward([0.2, *HOME[1:]], -0.004, 25)
    assert bench.actions(3)[:, 0].min() == pytest.approx(0.1, abs=0.02)
    assert not bench.refusals


def test_a_policy_that_says_stay_takes_the_pressure_off_a_blocked_arm():
    bench = walled(profile=load_profile("ur5"))
    bench.serve(lambda _: onward(bench.state, 0.02 * (bench.now < 3), 50), latency=0.1)
    assert bench.actions(6)[-1, 0] == pytest.approx(0.2)


def test_a_submitted_retreat_replaces_the_blocked_chunk_and_the_rest_of_a_path_does_not():
    bench = walled(profile=load_profile("ur5", horizon=35))
    blocked = bench.submit(onward(HOME, 0.02, 35)).chunk
    bench.ticks(33)
    assert not bench.submit(onward([0.58, *HOME[1:]], 0.01, 35)).replaced
    assert not bench.engine.wants_chunk
    assert bench.submit(rows := onward(bench.state, -0.01, 10)).replaced
    assert "replaced" in blocked.why
    targets = bench.drain()[:, 0]
    assert targets[-1] == rows[-1, 0]
    assert np.diff(targets, prepend=0.6).min() >= -0.157 - 1e-9


def test_a_policy_whose_replies_are_refused_is_not_asked_on_every_tick():
    bench = Bench("ur5", state=HOME)
    bench.serve(lambda _: np.ones((10, 7)))
    bench.ticks(3)
    assert len(bench.requests) == 2
    bench.actions(5)
    assert 9 <= len(bench.refusals) <= 12


def test_a_state_that_stops_coming_stops_the_targets_too():
    bench = Bench(UR5, state=HOME)
    bench.submit(onward(HOME, 0.02, 100))
    bench.ticks(5)
    bench.state = None
    assert bench.actions(3)[-1, 0] == pytest.approx(0.08 + 0.4, abs=1e-3)
    assert bench.status.hold_reason is Hold.NO_STATE


def test_a_driver_that_gave_one_state_is_not_held_to_it_and_cannot_jump_back_to_it():
    bench = Bench(UR5, state=HOME)
    bench.submit(onward(HOME, 0.02, 100))
    bench.tick()
    bench.state = None
    assert bench.drain()[-1, 0] == 2
    assert reason_for(bench.submit, onward(HOME, 0.02, 5)) is Reason.JUMP


def test_a_driver_that_seldom_gives_a_state_waits_once_it_shows_the_arm_behind():
    bench, targets = Bench(UR5), []
    bench.submit(onward(HOME, 0.02, 100))
    for _ in range(10):
        bench.handle(events.Report(None, HOME))
        targets += bench.actions(0.5)[:, 0].tolist()
    assert (max(targets), targets[-1]) == pytest.approx((0.4, 0), abs=1e-3)
    assert bench.status.hold_reason is Hold.BLOCKED


def interrupt(bench, how):
    if how == "reset":
        bench.handle(events.Reset())
    elif how == "reconnect":
        bench.handle(events.Report())
        bench.handle(events.DisconnectDriver())
        bench.handle(events.ConnectDriver(bench.driver))
    else:
        bench.set_rate(0)
        bench.resume()


interruptions = pytest.mark.parametrize("how", ["reset", "pause", "reconnect"])


@interruptions
@pytest.mark.parametrize("answers", [True, False])
def test_a_lagging_arm_gets_no_step_back_after_an_interruption(how, answers):
    profile = load_profile("so101")
    bench = Bench(profile, 2, arm=Arm(profile, [-125.0, *[0.0] * 5], lag=0.15))
    bench.submit(onward(bench.state, 2.5, 50))
    before = bench.actions(0.5)
    assert before[-1, 0] - bench.state[0] > 15
    interrupt(bench, how)
    if answers:
        bench.serve(lambda _: onward(bench.state, 2.5, 50))
    else:
        bench.tick()
        bench.submit(onward(bench.state, 2.5, 50))
    steps = np.diff(bench.actions(0.5)[:, 0], prepend=before[-1, 0])
    assert 0 < steps.min() <= steps.max() <= 6


@interruptions
def test_interruptions_do_not_let_the_targets_creep_past_a_blocked_arm(how):
    bench = walled()
    bench.serve(lambda _: onward(bench.state, 0.05, 50))
    for _ in range(10):
        bench.actions(1)
        interrupt(bench, how)
    bench.actions(1)
    bench.arm.wall = np.inf
    bench.arm.run(10)
    assert bench.arm.pose[0] == pytest.approx(0.6, abs=1e-3)


@pytest.mark.parametrize("degrees", [5, 15])
def test_an_arm_that_has_caught_up_and_is_then_moved_back_does_not_snap(degrees):
    profile = load_profile("so101")
    bench = Bench(profile, 2, arm=Arm(profile, [0.0] * 6, lag=0.3))
    bench.submit(onward([0.0] * 6, 2.5, 50))
    bench.actions(0.5)
    bench.set_rate(0)
    bench.actions(3)
    bench.arm.put(moved := [bench.state[0] - degrees, *[0] * 5])
    bench.set_rate(0.2)
    bench.resume()
    bench.tick()
    bench.submit(onward(moved, 1, 50))
    assert bench.tick().action[0] == pytest.approx(moved[0] + 0.2)


def test_an_arm_that_sinks_past_its_target_into_a_sag_was_not_moved():
    profile = load_profile("aloha")
    bench = Bench(profile, arm=Arm(profile, [0.0] * 14, lag=0.1, sag=np.eye(14)[0] * 0.3))
    bench.submit(onward([0.0] * 14, -0.1, 25))
    last = bench.actions(0.4)[-1, 0]
    interrupt(bench, "pause")
    bench.actions(2)
    bench.submit(onward(bench.state, 0, 25))
    assert bench.tick().action[0] == pytest.approx(last - 0.1, abs=0.03)


def test_commands_that_a_lost_driver_never_executed_are_not_gone_on_from():
    bench = Bench(UR5, hz=1000, paced=True, state=HOME)
    bench.submit(onward(HOME, 0.1, 60))
    bench.ticks(100)
    while bench.handle(events.Tick()):
        pass
    here = bench.state[0]
    bench.handle(events.DisconnectDriver())
    bench.handle(events.ConnectDriver(bench.driver))
    bench.submit(onward(bench.state, 0.01, 10))
    assert bench.tick().action[0] == pytest.approx(here, abs=0.157 / 50)


def test_an_arm_that_is_moved_while_a_base_brakes_is_not_pulled_back():
    bench = Bench(profile_of(joint(), joint("velocity", top=1, arm="base")), state=[0, 0])
    bench.submit(column([0] * 30, [0.5] * 30))
    bench.ticks(6)
    bench.handle(events.Reset())
    bench.state = [2.0, 0]
    command = bench.tick()
    assert command.action[0] == 2
    assert command.action[1] > 0


def test_a_reply_does_not_set_out_from_targets_that_the_arm_has_left_meanwhile():
    bench = walled()
    bench.serve(lambda _: onward(bench.state, 0.05, 50))
    bench.actions(0.8)
    interrupt(bench, "pause")
    assert bench.ticks(3)[-1].action is None
    bench.arm.put([-1.0, *HOME[1:]])
    assert bench.actions(0.2)[0, 0] == pytest.approx(-0.95)


def test_a_blocked_arm_is_not_taken_for_one_that_was_moved_while_its_driver_was_away():
    bench = walled()
    chunk = bench.submit(onward(HOME, 0.02, 100)).chunk
    bench.ticks(32)
    bench.now += 1
    bench.arm.wall = 0.19
    assert bench.tick().hold is Hold.BLOCKED
    assert not chunk.why


def test_targets_do_not_set_out_from_the_state_before_a_bad_one():
    bench = Bench(UR5)
    bench.handle(events.Report(None, HOME))
    with pytest.raises(RefusalError):
        bench.handle(events.Report(None, [np.nan] * 7))
    bench.submit(onward(HOME, 0.02, 10))
    assert bench.tick().hold is Hold.NO_STATE


@pytest.mark.parametrize("away", [False, True])
def test_an_arm_that_is_seldom_measured_does_not_snap_back_either(away):
    bench = Bench(UR5, state=HOME)
    bench.submit(onward(HOME, 0.02, 50))
    bench.tick()
    bench.state = None
    bench.drain()
    if away:
        bench.now += 1
    else:
        interrupt(bench, "pause")
    bench.state = [0.55, *HOME[1:]]
    assert bench.tick().action is None
    bench.submit(onward(bench.state, 0.02, 50))
    assert bench.tick().action[0] == pytest.approx(0.57)


def test_chunks_that_go_on_into_the_obstacle_leave_the_targets_where_they_are():
    bench = walled(profile=load_profile("ur5", horizon=50))
    for tick in range(160):
        bench.tick()
        if bench.engine.wants_chunk:
            bench.submit(onward(bench.state, 0.01, 50))
        assert tick < 100 or bench.status.limited_by is LimitedBy.BLOCKED
    assert bench.engine.totals.chunks > 5


def test_an_arm_that_one_batch_left_far_behind_gets_no_jump_after_a_pause():
    bench = walled(lockstep=True, batch=40)
    bench.handle(events.Report(None, HOME))
    bench.submit(onward(HOME, 0.03, 100))
    last = [bench.handle(events.Tick()) for _ in range(40)][-1].action
    bench.arm.put([0.2, *HOME[1:]])
    bench.tick()
    interrupt(bench, "pause")
    bench.tick()
    bench.submit(onward(bench.state, -0.01, 10))
    assert 0 < last[0] - bench.tick().action[0] <= 0.157

"""A Retimer that calls the policy itself."""

import json
import subprocess
import sys
import threading

import numpy as np
import pytest

from freespeed import RefusalError, Retimer
from freespeed.errors import FreeSpeedError
from freespeed_client import OperatorClient, PolicyClient
from tests.arms import Arm, Onward
from tests.engine.bench import joint, profile_of
from tests.service.common import lockstep, straight
from tests.support import eventually, in_background, run

WHEELS = joint("velocity", 0.5, max_acceleration={"length": 0.5})
BASE = profile_of(WHEELS, hz=20, horizon=200)
ORDERS = {
    30: ("set_rate", 0.4),
    55: ("pause",),
    70: ("set_rate", 3),
    75: ("resume",),
    99: ("reset",),
}


def winding(observation):
    """Increments that depend on where the arm is, with a grasp now and then."""
    phase = 3 * observation["state"][0] + 0.3 * np.arange(16)
    chunk = straight(16, 0.3)
    chunk[:, 1], chunk[:, 6] = 0.2 * np.sin(phase), np.where(np.sin(phase / 3) > 0.7, 1, -1)
    return chunk


def drive(step, operator, targets):
    arm, commands = Arm(7, 20, lag=0.15, sag=0.01), []
    for tick in range(140):
        if tick in ORDERS:
            getattr(operator, ORDERS[tick][0])(*ORDERS[tick][1:])
        command = step(observation=arm.observe(), state=arm.state())
        if targets or command.action is None:
            arm.send(command.action)
        else:
            arm.joint += 0.05 * command.action[0]
        action = None if command.action is None else command.action.tolist()
        commands.append(command._replace(action=action))
    return commands


@pytest.mark.parametrize(
    ("profile", "rule", "hz"),
    [
        ("ur5", "guarded", None),
        ("ur5", "vanilla", 50),
        ("libero", "guarded", 50),
        ("libero", "freespeed", None),
    ],
)
def test_its_commands_are_those_of_a_lockstep_sidecar(sidecar, stack, profile, rule, hz):
    predict = Onward(0.01) if profile == "ur5" else winding
    address = sidecar(profile, rule=rule, rate=2).address
    operator = stack.enter_context(OperatorClient(address))
    in_background(stack.enter_context(PolicyClient(address)).serve, predict)
    eventually(lambda: operator.status().policy_connected)
    theirs = drive(stack.enter_context(lockstep(address, hz=hz)).step, operator, profile == "ur5")
    retimer = Retimer(predict, profile, 2, rule, hz=hz)
    assert drive(retimer.step, retimer, profile == "ur5") == theirs
    assert {"", "paused"} <= {command.hold_reason for command in theirs}
    assert sum(not command.hold for command in theirs) > 100


def test_at_rate_1_it_gives_the_rows_and_predicts_once_a_horizon():
    seen = []
    chunk = winding({"state": [0.0]})
    retimer = Retimer(lambda tick: seen.append(tick) or chunk, "libero")
    actions = [retimer.step(tick).action for tick in range(30)]
    np.testing.assert_allclose(actions, np.tile(chunk[:10], (3, 1)), atol=1e-12)
    assert seen == [0, 10, 20]


def test_it_opens_no_port_starts_no_thread_and_prints_nothing():
    program = """
import threading, psutil, freespeed
retimer = freespeed.Retimer(lambda _: [[0.1, 0, 0, 0, 0, 0, -1]] * 10, "libero")
retimer.set_rate(2)
assert not retimer.step(None).hold
assert not psutil.Process().net_connections() and threading.active_count() == 1
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.parametrize("error", [KeyError("camera"), KeyboardInterrupt()])
def test_an_exception_in_predict_reaches_the_caller_and_the_next_step_asks_anew(error):
    def predict(observation):
        if observation == "bad":
            raise error
        return straight(step=observation)

    retimer = Retimer(predict, "libero")
    with pytest.raises(type(error)) as raised:
        retimer.step("bad")
    assert raised.value is error
    command = retimer.step(0.2)
    assert (command.sequence, command.action[0]) == (1, 0.2)


@pytest.mark.parametrize(
    ("chunk", "reason", "cause"),
    [
        (np.full((5, 7), np.nan), "not_finite", "row 0, column 0 holds NaN"),
        (np.zeros((5, 6)), "wrong_shape", "width 6.* 7 columns"),
        ({"actions": np.zeros((5, 7))}, "wrong_shape", "rows of real numbers"),
        (None, "wrong_shape", "rows of real numbers"),
        ([], "empty", "empty"),
        (np.tile([3.0, 0, 0, 0, 0, 0, 0], (5, 1)), "jump", "starts with a jump"),
    ],
)
def test_a_bad_chunk_raises_and_moves_nothing(chunk, reason, cause):
    arm, onward = Arm(7, 20), Onward(0.01, rows=3)
    retimer = Retimer(lambda seen: chunk if seen == "bad" else onward(seen), "ur5")
    for _ in range(3):
        arm.send(retimer.step(arm.observe(), arm.state()).action)
    with pytest.raises(RefusalError, match=cause) as raised:
        retimer.step("bad", arm.state())
    assert raised.value.reason == reason
    hold, move = (retimer.step(arm.observe(), arm.state()) for _ in range(2))
    assert (hold.hold_reason, hold.action[0]) == ("chunk_refused", pytest.approx(0.03))
    assert move.action[0] == pytest.approx(0.04)


def test_targets_hold_without_a_state_and_a_bad_one_raises():
    retimer, seen = Retimer(Onward(0.01), "ur5"), {"state": np.zeros(7)}
    command = retimer.step(seen)
    assert (command.action, command.hold_reason) == (None, "awaiting_state")
    for state in (np.zeros(6), [np.nan] * 7, "here"):
        with pytest.raises(RefusalError, match="bad measured state"):
            retimer.step(seen, state)
    assert retimer.step(seen, np.zeros((1, 7), np.float32)).action[0] == 0.01


def test_targets_wait_for_an_arm_that_is_blocked():
    arm, far = Arm(7, 20, wall=0.2), Onward(0.02, rows=200)
    retimer = Retimer(far, "ur5", 2)
    for _ in range(200):
        arm.send(retimer.step(arm.observe(), arm.state()).action)
    (jump,) = {g.max_jump.per_axis for g in retimer.profile.groups if g.max_jump}
    assert 0.2 < max(arm.targets) < 0.2 + jump + 0.1


@pytest.mark.parametrize("orders", [["pause"], ["reset"], ["pause", "resume"]])
def test_another_thread_need_not_wait_for_predict_and_its_chunk_is_dropped(orders, warned):
    def predict(step):
        for order in orders if step == 0.5 else ():
            in_background(getattr(retimer, order)).join()
        return straight(step=step)

    retimer = Retimer(predict, "libero")
    assert retimer.step(0.5).hold
    retimer.resume()
    assert 0 < retimer.step(0.1).action[0] <= 0.1
    assert not warned()


def rolling(predict=lambda _: np.full((200, 1), 0.42), profile=BASE, state=None):
    """A Retimer whose base is at 0.42 m/s. Its clock stands still."""
    retimer = Retimer(predict, profile)
    retimer._hub.clock = lambda: 0.0
    assert [retimer.step("seen", state) for _ in range(30)][-1].action[0] > 0.418
    return retimer


@pytest.mark.parametrize("during_predict", [False, True])
def test_a_reset_brakes_a_base_at_its_limit_and_then_it_sets_out_anew(during_predict):
    def predict(seen):
        if seen == "reset":
            retimer.reset()
        return np.full((200, 1), 0.42)

    retimer = rolling(predict)
    if during_predict:
        while not (command := retimer.step("reset")).hold:
            speeds = [command.action[0]]
        speeds.append(command.action[0])
    else:
        speeds = [retimer.step("seen").action[0]]
        retimer.reset()
    for _ in range(60):
        action = retimer.step("seen").action
        speeds.append(action[0])
        action *= 1000
    assert (speeds[0], min(speeds), speeds[-1]) == pytest.approx((0.42, 0, 0.42), abs=0.002)
    assert np.abs(np.diff(speeds)).max() <= 0.5 / 20 + 1e-9


def test_a_base_that_is_at_rest_is_not_sped_up_to_be_braked():
    simulated, real = rolling(), rolling()
    simulated.reset(at_rest=True)
    assert simulated.step("seen").action[0] == pytest.approx(0.5 / 20)
    real._hub.clock = lambda: 30.0
    real.reset()
    assert real.step("seen").action[0] == 0


@pytest.mark.parametrize(("state", "action"), [([0, 0.3], [0, 0.3]), (None, None)])
def test_braking_does_not_pull_back_an_arm_that_was_moved_between_episodes(state, action):
    profile = profile_of(WHEELS, joint(), hz=20, horizon=200)
    retimer = rolling(lambda _: np.tile([0.42, 0], (200, 1)), profile, [0, 0])
    retimer._hub.clock = lambda: 30.0
    retimer.reset()
    np.testing.assert_equal(retimer.step("seen", state).action, action)


@pytest.mark.parametrize("listen", [False, "127.0.0.1:0"])
def test_its_recording_replays_although_the_program_never_closed_it(tmp_path, listen):
    program = f"""
import freespeed
rows = [[0.1, 0, 0, 0, 0, 0, -1]] * 10
options = dict(listen={listen!r}, metrics=None, record="run.mcap")
retimer = freespeed.Retimer(lambda _: rows, "libero", 2, **options)
for step in range(60):
    retimer.step(None)
    if step == 30:
        retimer.reset()
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, cwd=tmp_path)
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, b"", b"")
    result = run("replay", "run.mcap", cwd=tmp_path)
    assert (result.stdout, result.stderr) == ("run.mcap: 60 commands are the same\n", "")


def test_threads_that_steer_at_random_never_make_a_target_jump():
    arm, done = Arm(7, 20, lag=0.1), threading.Event()
    retimer = Retimer(Onward(0.0005), "ur5")

    def steer(seed):
        random = np.random.default_rng(seed)
        orders = (retimer.pause, retimer.resume, retimer.resume, retimer.reset, retimer.status)
        while not done.wait(0.0002):
            retimer.set_rate(random.uniform(0.2, 4))
            orders[random.integers(5)]()

    threads = [in_background(steer, seed) for seed in range(3)]
    moves = episode = 0
    try:
        while moves < 500 or episode < 30:
            command = retimer.step(arm.observe(), arm.state())
            arm.send(command.action)
            moves, episode = moves + (not command.hold), command.episode
        assert all(thread.is_alive() for thread in threads)
    finally:
        done.set()
    assert arm.largest_step < 0.01


def test_on_episode_comes_before_the_first_chunk_of_each():
    calls = []
    retimer = Retimer(
        lambda _: calls.append("predict") or straight(1),
        "libero",
        on_episode=lambda: calls.append("episode"),
    )
    for _ in range(2):
        retimer.step(None), retimer.step(None), retimer.reset()
    assert calls == ["episode", "predict", "predict"] * 2


def test_misuse_is_named():
    with pytest.raises(FreeSpeedError, match="predict must be a function"):
        Retimer(straight(), "libero")
    with pytest.raises(FreeSpeedError, match="no profile 'arm'"):
        Retimer(winding, "arm")
    with Retimer(lambda _: straight(3), "libero", max_rate=2) as retimer:
        with pytest.raises(RefusalError, match="2"):
            retimer.set_rate(3)
        for observation in ("first", "second", None):
            retimer.step(observation)
        with pytest.raises(FreeSpeedError, match="no observation"):
            retimer.step(None)
        assert not retimer.step("again").hold
    with pytest.raises(FreeSpeedError, match="closed"):
        retimer.step("late")


def test_outcomes_are_logged_and_outlast_a_program_that_never_closes_it(tmp_path):
    program = """
import sys, freespeed
rows, rate = [[0.1, 0, 0, 0, 0, 0, -1]] * 10, int(sys.argv[1])
retimer = freespeed.Retimer(lambda _: rows, "libero", rate, episodes="episodes.jsonl")
for outcome in ("success", "failure", "discard", "success"):
    for _ in range(40 // rate):
        retimer.step(None)
    retimer.reset(outcome=outcome)
"""
    for rate in "12":
        subprocess.run([sys.executable, "-c", program, rate], check=True, cwd=tmp_path)
    rates = json.loads(run("episodes", "episodes.jsonl", "--json", cwd=tmp_path).stdout)["rates"]
    assert [(x["rate"], x["successes"], x["episodes"], x["seconds"]) for x in rates] == [
        (1, 2, 3, 2.0),
        (2, 2, 3, 1.0),
    ]


def test_a_bad_outcome_resets_nothing_and_a_file_that_is_no_log_is_left_alone(tmp_path):
    retimer = Retimer(lambda _: straight(), "libero")
    retimer.step(None)
    with pytest.raises(RefusalError, match="success"):
        retimer.reset("won")
    assert retimer.step(None).episode == 1
    retimer.reset("success")
    assert retimer.episodes(1).latest[0].outcome == "success"
    (notes := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FreeSpeedError, match="cannot read the episode log"):
        Retimer(winding, "libero", episodes=notes)
    assert notes.read_text() == "mine"

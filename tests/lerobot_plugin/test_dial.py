"""The part of the plugin that needs neither LeRobot nor PyTorch."""

import threading
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

from freespeed import RefusalError, load_profile
from freespeed.errors import FreeSpeedError
from freespeed.lerobot.commands import check_flags
from freespeed.lerobot.dial import MAX_REFUSALS, Dial
from freespeed.lerobot.evaluations import too_few_steps
from freespeed.lerobot.profiles import Features, choose_profile, state_columns
from tests.arms import Arm, Onward
from tests.engine.bench import joint, profile_of
from tests.retimer.test_steps import BASE
from tests.service.common import straight
from tests.support import in_background

UR5, LIBERO, SO101 = map(load_profile, ("ur5", "libero", "so101"))


def onward_dial(**options):
    policy = Onward(0.01)
    return Dial(lambda seen: policy(seen)[None], UR5, **options)


def drive(dial, arm, steps):
    for _ in range(steps):
        arm.send(dial.step(arm.observe(), arm.state()[None])[0])


def test_a_batch_shares_the_rate_the_pause_and_each_prediction():
    asked = []
    chunks = np.array([straight(step=0.1), straight(step=0.2)])
    dial = Dial(lambda step: asked.append(step) or chunks, LIBERO)

    def last_of(steps):
        return [dial.step(step, None, 2) for step in range(steps)][-1][:, 0]

    assert last_of(20) == pytest.approx([0.1, 0.2])
    assert asked == [0, 10]
    dial.retimer.set_rate(0.5)
    assert last_of(10) == pytest.approx([0.05, 0.1], rel=0.1)
    dial.retimer.pause()
    assert last_of(10) == pytest.approx([0, 0])
    dial.retimer.resume()
    assert last_of(10) == pytest.approx([0.05, 0.1], rel=0.1)
    with pytest.raises(FreeSpeedError, match="one real robot"):
        Dial(print, LIBERO, overlap=True).step(0, None, 2)


def test_holds_follow_a_hand_and_not_a_sag():
    dial, arm = onward_dial(), Arm(7, 20, sag=0.02)
    drive(dial, arm, 10)
    dial.retimer.pause()
    drive(dial, arm, 60)
    assert len(set(arm.targets[-50:])) == 1
    arm.joint, arm.sag = 1.0, 0.0
    drive(dial, arm, 3)
    assert arm.targets[-3:] == [1.0] * 3
    dial.retimer.resume()
    drive(dial, arm, 5)
    assert 1.0 < arm.targets[-5] < arm.targets[-1] < 1.06


def test_an_episode_that_starts_paused_holds_where_the_arm_is():
    dial, arm = onward_dial(), Arm(7, 20)
    drive(dial, arm, 5)
    dial.retimer.pause()
    dial.reset()
    state = np.array([[0.07, 0, 0, 0, 0, 0, 0.8]])
    np.testing.assert_array_equal(dial.step(arm.observe(), state), state)


@pytest.mark.parametrize("simulated", [False, True])
def test_increments_that_start_paused_wait_and_a_real_robot_then_looks_again(simulated):
    dial = Dial(lambda x: straight(step=x, gripper=1)[None], LIBERO, rate=0, simulated=simulated)
    threading.Timer(0.2, dial.retimer.resume).start()
    first, second = (dial.step(step, None)[0] for step in (0.5, 0.1))
    assert first[6] == 1
    assert (0 < first[0] <= 0.5) if simulated else (first[0] == 0 < second[0] <= 0.1)


def test_a_simulation_takes_no_step_during_a_pause():
    dial, arm = onward_dial(simulated=True), Arm(7, 20)
    drive(dial, arm, 3)
    dial.retimer.pause()
    (thread := in_background(drive, dial, arm, 3)).join(0.3)
    assert len(arm.targets) == 4
    dial.retimer.resume()
    thread.join()
    assert (np.diff(arm.targets) > 0).all()


def test_a_chunk_that_jumps_is_a_hold_unless_none_has_ever_run():
    arm, policy = Arm(7, 20), Onward(0.01, rows=3)
    dial = Dial(lambda seen: policy(seen)[None] + [leap, 0, 0, 0, 0, 0, 0], UR5)
    leap = 3.0
    drive(dial, arm, MAX_REFUSALS - 1)
    with pytest.raises(RefusalError, match="jump"):
        drive(dial, arm, 1)
    assert not any(arm.targets)
    for leap, steps in ((0.0, 4), (3.0, 3 * MAX_REFUSALS), (0.0, 1)):  # noqa: B007
        drive(dial, arm, steps)
    assert arm.targets[-3:] == pytest.approx([0.03, 0.03, 0.04])
    assert dial.report()["refused_chunks"] == {"jump": 4 * MAX_REFUSALS}
    leap = np.nan
    with pytest.raises(RefusalError, match="NaN"):
        drive(dial, arm, 5)


@pytest.mark.parametrize(("simulated", "first"), [(False, 0.42 - 0.025), (True, 0.025)])
def test_only_a_real_base_brakes_after_a_reset(simulated, first):
    dial = Dial(lambda _: np.full((1, 200, 1), 0.42), BASE, simulated=simulated)
    dial.retimer._hub.clock = lambda: 0.0
    assert [dial.step("seen", None) for _ in range(30)][-1] > 0.418
    dial.reset()
    assert dial.step("seen", None) == pytest.approx(first, abs=0.002)


def test_a_batch_has_one_log_in_which_each_episode_has_its_own_time():
    dial = Dial(lambda _: np.array([straight()] * 2), LIBERO, simulated=True)
    for step in range(20):
        dial.robots(2)[1].finished = step >= 10
        actions = dial.step(step, None, 2)
    assert actions[:, 0].tolist() == [0.1, 0]
    for robot, outcome in zip(dial.robots(2), ("failure", "success"), strict=True):
        robot.reset(outcome)
    logged = {x.outcome: x.seconds for x in dial.retimer.episodes(2).latest}
    assert (logged, dial.report()["rate"]) == ({"failure": 1, "success": 0.5}, 1)
    dial.retimer.set_rate(2)
    assert dial.step(0, None, 2)[:, 0].all()
    assert (dial.report()["rate"], dial.report()["steps_at_rate"]) == (None, {"1": 20, "2": 1})


@pytest.mark.parametrize(
    ("rate", "usual", "given", "cap", "advice"),
    [
        (0.5, 300, 300, None, "raise --env.episode_length to 600"),
        (0.5, 300, 600, None, ""),
        (0.5, 300, 600, 400, "raise --env.episode_length and --eval.max_episode_steps to 600"),
        (0.2, None, None, None, "raise --env.episode_length to 1400"),
        (0.2, None, 1400, None, ""),
        (1, 300, 40, None, ""),
    ],
)
def test_a_slow_rate_that_will_run_out_of_steps_is_named(rate, usual, given, cap, advice):
    @dataclass
    class Env:
        episode_length: int | None = usual

    config = SimpleNamespace(env=Env(given), eval=SimpleNamespace(max_episode_steps=cap))
    assert too_few_steps(rate, given or 280, config).rpartition(": ")[2] == advice


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--policy.n_action_steps 20", "write --policy.overrides='[--n_action_steps=20]'"),
        ("--policy.rtc_config.enabled=true", "'[--rtc_config.enabled=true]'"),
        ("--policy.path=mine", "write --policy.pretrained_path"),
    ],
)
def test_a_flag_of_the_checkpoints_gets_a_pointer(flags, words):
    check_flags(["--policy.rate=2", "--env.type", "pusht"], {"rate"})
    with pytest.raises(SystemExit) as raised:
        check_flags(["--policy.rate=2", *flags.split()], {"rate"})
    assert words in str(raised.value)


def features(low, high, *, scale=1.0, state_shift=0.0, **more):
    """Of targets that spread over that range, and a state that follows them."""
    low, high = np.multiply(low, scale), np.multiply(high, scale)
    actions = {"min": low, "max": high, "mean": (low + high) / 2, "std": (high - low) / 4}
    states = {**actions, "mean": actions["mean"] + state_shift}
    fields = {"state_width": len(low), "actions": actions, "states": states, **more}
    return Features(len(low), 25, **fields)


ARM = ([-40, -100, -60, 20, -90, 0], [50, 40, 100, 95, 10, 45])
ALOHA = ([-0.5, -1, 0, -0.3, -0.5, -0.4, 0] * 2, [0.3, 0.4, 1.2, 0.3, 1, 0.4, 1] * 2)


@pytest.mark.parametrize(
    ("checkpoint", "name"),
    [
        (features(*ARM), "so101"),
        (features(*ARM, names=[f"main_{name}" for name in SO101.column_names]), "so101"),
        (features([12, 25], [511, 511]), "pusht"),
        (features(*ALOHA), "aloha"),
        (features([-1] * 6 + [0], [1] * 7, names=UR5.column_names), "ur5"),
    ],
)
def test_the_only_profile_that_fits_is_taken_with_the_checkpoints_horizon(checkpoint, name):
    profile = choose_profile(None, checkpoint)
    assert (profile.name, profile.horizon) == (name, 25)


@pytest.mark.parametrize(
    ("checkpoint", "cause"),
    [
        (features([-1] * 7, [1] * 7), "could be any of .*libero, .*ur5"),
        (features([0] * 5, [1] * 5), "fit no profile"),
        (features(*ARM, scale=np.pi / 180), "another unit"),
        (features(*ALOHA, scale=180 / np.pi), "another unit"),
        (features(*ARM, state_shift=60), "no targets for its state"),
        (features(*ARM, state_width=12), "nothing shows"),
        (features(*ARM, actions={}), "no statistics"),
        (features([-200, -200], [200, 200]), "bounds"),
        (features(ARM[0], [*ARM[1][:5], 1]), "gripper does not cross"),
        (features([-1] * 8, [1] * 8, names=load_profile("droid-velocity").column_names), "nothing"),
    ],
)
def test_any_doubt_asks_for_the_profile(checkpoint, cause):
    with pytest.raises(FreeSpeedError, match=f"{cause}.*--policy.profile"):
        choose_profile(None, checkpoint)


def test_a_named_profile_is_checked_against_the_checkpoint_and_the_loop():
    assert choose_profile("so101", Features(6, 10), fps=15).hz == 15
    with pytest.raises(FreeSpeedError, match="--fps is 60"):
        choose_profile("so101", Features(6, 10), fps=60)
    with pytest.raises(FreeSpeedError, match="have 6 columns; profile libero has 7"):
        choose_profile("libero", Features(6, 10))
    with pytest.raises(FreeSpeedError, match="not in the order"):
        choose_profile("so101", Features(6, 10, names=SO101.column_names[::-1]))


def test_the_state_is_measured_only_where_its_columns_are_known():
    assert state_columns([], SO101, Features(6, 10, state_width=6)) == [0, 1, 2, 3, 4, 5]
    assert state_columns([], LIBERO, Features(7, 10, state_width=7)) == []
    assert state_columns(range(7), LIBERO, Features(7, 10, state_width=8)) == list(range(7))
    for given in ([], [0, 1], [0, 1, 2, 3, 4, 12], [-1, 1, 2, 3, 4, 5]):
        with pytest.raises(FreeSpeedError, match="state_columns"):
            state_columns(given, SO101, Features(6, 10, state_width=12))


def test_a_real_arm_with_a_lag_needs_no_overlap():
    """No command overruns during an inference: `tests/test_learning.py` has that."""
    with Dial(np.zeros, profile_of(joint(lag=0.2))).retimer as retimer:
        assert retimer.status().response == "unchecked"

"""The helpers that drive a LeRobot robot or a Gymnasium environment."""

import json
import os
import subprocess
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from freespeed import sim
from freespeed_client import DriverClient, OperatorClient, RefusedError
from freespeed_client.robots import drive_env, drive_robot
from tests.adapters.common import IMAGE, Policy
from tests.adapters.servers.gr00t import Gr00tServer
from tests.adapters.servers.openpi import OpenpiServer
from tests.support import ROOT

JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
GOAL = [5.0, 4.0, 3.0, 2.0, 1.0, 50.0]
WHEELS = """
version = 1
name = "wheels"
hz = 30
horizon = 30
[[groups]]
name = "base"
kind = "position"
columns = [0, 1]
mode = "velocity"
top_step = { per_axis = 1.0 }
"""


class Robot:
    def __init__(self, names=tuple(f"{joint}.pos" for joint in JOINTS)):
        self.action_features = dict.fromkeys(names, float)
        self.observation_features = {**self.action_features, "front": IMAGE.shape}
        self.sent = [dict.fromkeys(names, 0.0)]

    def get_observation(self):
        return {"front": IMAGE, **dict(reversed(self.sent[-1].items()))}

    def send_action(self, action):
        self.sent.append(action)


@pytest.fixture
def address(sidecar, stack):
    def start(policy, profile, **options):
        url = stack.enter_context(OpenpiServer(policy)).url
        return sidecar(profile, policy=url, **options).address

    return start


def test_a_robot_follows_its_policy_and_shows_it_a_data_sets_keys(address):
    robot, policy = Robot(), Policy(np.tile(GOAL, (5, 1)))
    drive_robot(
        robot, address(policy, "so101"), prompt="wave", until=lambda _: len(policy.seen) > 2
    )
    assert robot.sent[-1] == dict(zip(robot.action_features, GOAL, strict=True))
    seen = policy.seen[-1]
    assert set(seen) == {"observation.state", "observation.images.front", "prompt"}
    np.testing.assert_array_equal(seen["observation.state"], np.float32(GOAL), strict=True)
    np.testing.assert_array_equal(seen["observation.images.front"], IMAGE)


@pytest.mark.parametrize("version", ["1.5", "1.7"])
def test_gr00t_drives_a_robot_whose_joints_come_in_another_order(sidecar, stack, version):
    robot = Robot([f"{joint}.pos" for joint in reversed(JOINTS)])
    policy, groups = Policy(np.tile(GOAL, (5, 1))), {"single_arm": 5, "gripper": 1}
    server = stack.enter_context(Gr00tServer(policy, version=version, groups=groups, state=groups))
    running = sidecar("so101", horizon=8, policy=server.url)
    drive_robot(
        robot,
        running.address,
        prompt="wave",
        until=lambda c: len(policy.seen) > 2 or c.sequence > 300,
    )
    assert [robot.sent[-1][f"{joint}.pos"] for joint in JOINTS] == GOAL
    seen = policy.seen[-1]
    state = [seen[f"state.{n}"] if version == "1.5" else seen["state"][n] for n in groups]
    assert [part.ravel().tolist() for part in state] == [GOAL[:5], GOAL[5:]]


def test_a_paused_robot_is_sent_nothing(address):
    robot, paused = Robot(), address(Policy(), "so101", rate=0)
    drive_robot(robot, paused, until=lambda command: command.sequence >= 3)
    assert len(robot.sent) == 1


def test_wheels_are_stopped_when_the_loop_breaks(address, tmp_path):
    def interrupt(command):
        if not command.hold and command.action[0] == 0.5:
            raise KeyboardInterrupt

    (tmp_path / "wheels.toml").write_text(WHEELS)
    robot, policy = Robot(("x.vel", "y.vel")), Policy(np.full((30, 2), 0.5))
    with pytest.raises(KeyboardInterrupt):
        drive_robot(robot, address(policy, tmp_path / "wheels.toml"), until=interrupt)
    speeds = [sent["x.vel"] for sent in robot.sent]
    assert speeds[-1] == robot.sent[-1]["y.vel"] == 0
    assert np.abs(np.diff(speeds)).max() < 0.2


def test_a_robot_that_does_not_fit_the_profile_is_refused(address):
    with pytest.raises(RefusedError, match="6 values, but the profile has 7"):
        drive_robot(Robot(), address(Policy(), "libero"))
    with pytest.raises(RefusedError, match=r"has gripper\.pos in other columns"):
        drive_robot(Robot(["gripper.pos", *"abcde"]), address(Policy(), "so101"))
    blind = Robot()
    blind.get_observation = dict
    with pytest.raises(RefusedError, match="does not measure"):
        drive_robot(blind, address(Policy(), "so101"), observe=dict)


def test_lerobots_own_so101_class(address):
    python = os.environ.get("FREESPEED_TEST_LEROBOT_FULL_PYTHON")
    if not python:
        pytest.skip("set FREESPEED_TEST_LEROBOT_FULL_PYTHON to a Python with LeRobot")
    policy = Policy(np.tile(GOAL, (5, 1)))
    written = subprocess.check_output(
        [python, Path(__file__).with_name("so101_process.py"), address(policy, "so101")],
        env={**os.environ, "PYTHONPATH": str(ROOT / "client")},
    )
    assert json.loads(written) == dict(zip(JOINTS, GOAL, strict=True))
    assert set(policy.seen[0]) == {"observation.state"}


def test_the_embedded_task_is_done_sooner_at_a_higher_rate(address):
    env, policy = sim.make_env(), sim.make_policy()
    sidecar, steps = address(policy, ROOT / "server/freespeed/sim/profile.toml"), []
    with OperatorClient(sidecar) as operator:
        for rate in (1, 2):
            policy.reset(0)
            operator.set_rate(rate)
            episodes = drive_env(env, sidecar, seeds=[0, 1], max_steps=600)
            assert [episode.info["is_success"] for episode in episodes] == [True, True]
            steps.append(sum(episode.steps for episode in episodes))
        assert [(x.rate, x.successes) for x in operator.episodes().rates] == [(1, 2), (2, 2)]
    assert steps[1] < 0.85 * steps[0]


class Point(gymnasium.Env):
    action_space = observation_space = gymnasium.spaces.Box(0, 512, (2,), np.float32)

    def reset(self, *, seed=None, options=None):
        return np.float32([seed, seed]), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return action, 1, False, False, {"at": action[0]}


def test_targets_set_out_from_each_episodes_own_state(address):
    sidecar = address(lambda seen: seen["observation"] + np.arange(1, 9)[:, None], "pusht")
    episodes = drive_env(Point(), sidecar, seeds=[10, 400], max_steps=3, state=lambda at: at)
    assert episodes == [(3, 3, False, {"at": 13}), (3, 3, False, {"at": 403})]


class Parts(gymnasium.Env):
    def __init__(self, **spaces):
        self.action_space = gymnasium.spaces.Dict(spaces)

    def reset(self, *, seed=None, options=None):
        return np.zeros(1), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return np.zeros(1), 0, True, False, {k: np.ravel(v).tolist() for k, v in action.items()}


def test_a_dict_of_actions_is_filled_from_the_profiles_groups(address):
    row = [1 / 64, 2 / 64, 3 / 64, 0.125, 0, 0.25, 0.9]
    sidecar, box = address(Policy(np.tile(row, (5, 1))), "bridge"), gymnasium.spaces.Box
    env = Parts(
        rotation=box(-1, 1, (3,)), gripper=gymnasium.spaces.Discrete(2), position=box(-1, 1, (3,))
    )
    (episode,) = drive_env(env, sidecar)
    assert episode.info == {"position": row[:3], "rotation": row[3:6], "gripper": [1]}
    keys = [f"action.{name}" for name in ("x", "y", "z", "roll", "pitch", "yaw", "gripper")]
    (episode,) = drive_env(Parts(**dict.fromkeys(keys, box(-1, 1, (1,)))), sidecar)
    assert [episode.info[key][0] for key in keys] == pytest.approx(row)
    with pytest.raises(RefusedError, match=r"widths \{'arm': 7\}.*policy_groups"):
        drive_env(Parts(arm=box(-1, 1, (7,))), sidecar)


def test_an_environment_that_cannot_start_says_why(address):
    with pytest.raises(RefusedError, match="needs `state`"):
        drive_env(Point(), address(Policy(), "pusht"))
    far = address(Policy(np.full((8, 2), 500)), "pusht")
    with pytest.raises(RefusedError, match="jump"):
        drive_env(Point(), far, seeds=[0], state=lambda at: at)


def test_gr00t_serves_the_gr1_and_its_grasp_is_guarded(sidecar, stack):
    groups = {"left_arm": 7, "right_arm": 7, "left_hand": 6, "right_hand": 6, "waist": 3}
    chunk, opened = np.zeros((16, 29)), [-1.5] * 4 + [-3, 3]
    chunk[:, 7], chunk[:, 14:26] = 0.01 * np.arange(1, 17), opened * 2
    chunk[7:, 20:25] *= -1
    server = stack.enter_context(Gr00tServer(Policy(chunk), groups=groups, state=groups))
    running, state = sidecar("gr1", policy=server.url, rate=3), np.zeros(29)
    seen = {"observation.state": state, "video.front": IMAGE, "prompt": "pick"}
    with DriverClient(running.address, clock="driver", lockstep=True) as driver:
        commands = [driver.step(state, seen)]
        while commands[-1].source_position < 8:
            commands.append(driver.step())
    assert max(command.stride for command in commands) > 1.2
    assert commands[-1].stride <= 1
    assert commands[-1].action == pytest.approx(chunk[7])

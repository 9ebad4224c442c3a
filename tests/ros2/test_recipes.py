"""The recipes' files, with an openpi server and stand-ins for the robots' own drivers."""

import math
import time

import numpy as np
import pytest

from tests.adapters.servers.openpi import OpenpiServer
from tests.arms import Onward
from tests.ros2.common import DEPLOY, PAN, answer_with, cameras, moves_on, stays_silent
from tests.support import ROOT, eventually


@pytest.fixture
def recipe(ros, robot, serve, stack, tmp_path):
    """Starts what the launch file starts. Returns the node's process, and the observations."""

    def start(profile, params, predict):
        seen = []
        server = stack.enter_context(OpenpiServer(lambda o: seen.append(o) or predict(o)))
        cameras(robot)
        address = serve("--profile", profile, "--policy", server.url, "--rate", "0").address
        arguments = ("--params-file", DEPLOY / params)
        node = ros.driver(tmp_path, address, *arguments, usual={"joint_state_timeout": 0.5})
        return stack.enter_context(node), seen

    return start


def test_the_ur_recipe(ros, drivers, robot, recipe):
    ur, hand = drivers.Ur(robot), drivers.Robotiq(robot)
    slider, ur.slider.message = ur.slider.message, None
    node, seen = recipe("ur5", "ur.yaml", lambda o: Onward(0.02)({"state": [*o["joints"], 1.2]}))
    robot.holds_for("is inactive")
    robot.dial()(0.5)
    robot.reports(resume_rate=0.5)
    answer = robot.call("/freespeed/resume")
    assert answer.success
    for cause in (
        "the controller /forward_position_controller is inactive",
        "the limit 'speed_scaling' allows 0x",
        "no Float64 is coming on /speed_scaling_state_broadcaster/speed_scaling",
    ):
        assert cause in answer.message
        eventually(lambda cause=cause: cause in node.log)
    assert not hand.goals

    ur.slider.message = slider
    ur.play()
    robot.dial()(1)
    moves_on(robot, 0.2)
    assert robot.call("/freespeed/resume").message == "rate 1x"
    assert [limit["rate"] for limit in robot.status["limits"]] == [2]

    ur.stop()
    stopped_at = robot.positions[PAN]
    robot.stands_for("speed_scaling says 0")
    robot.holds_for("is inactive")
    ur.play()
    moves_on(robot)
    assert ur.got[0][PAN] == pytest.approx(stopped_at, abs=0.01)
    assert not ur.ignored

    moves_on(robot, 0.2)
    robot.halt()  # A stop that is too brief for the node to see.
    eventually(lambda: ur.ignored)
    assert robot.call("/freespeed/reset").success
    moves_on(robot)

    slider.data = 10.0
    robot.reports(allowed_rate=0.2, binding_limit="speed_scaling")
    assert hand.goals == [[0.79]] * 2  # One for each episode.
    eventually(lambda: seen[-1]["gripper"] == pytest.approx([1], abs=0.05))
    assert seen[0].keys() == {"joints", "gripper", "base_rgb", "wrist_rgb", "prompt"}
    assert seen[0]["joints"] == pytest.approx(list(ros.HOME.values()))
    assert seen[0]["base_rgb"].shape == (224, 224, 3)
    assert seen[0]["base_rgb"][[0, 112], 112].tolist() == [[0, 0, 0], [7, 8, 9]]


def test_the_franka_recipe(drivers, robot, recipe):
    franka, grip = drivers.Franka(robot), [0.0]
    hand = franka.hand

    def policy(seen):
        chunk = np.tile([*seen["observation/joint_position"], grip[0]], (15, 1))
        chunk[:, 1] += 0.04 * np.sin(time.monotonic() * 3) * np.arange(1, 16)
        return chunk

    _, seen = recipe("droid-joints", "franka.yaml", policy)
    robot.reports(state="paused", node_hold="")
    robot.dial()(2)
    robot.reports(resume_rate=2)
    robot.call("/freespeed/resume")
    eventually(lambda: hand.goals)
    assert hand.goals == [[0.078, 0.1]]

    grip[0] = 0.55  # Past the profile's cut. The hand is told to open again while it closes.
    eventually(lambda: hand.goals[1:])
    hand.pace, grip[0] = 0.0, 0.45
    eventually(lambda: hand.goals[2:])
    hand.pace, grip[0] = 1.0, 1.0
    eventually(lambda: hand.holding)
    assert [goal[:3] for goal in hand.goals[1:]] == [[0, 0.1, 20], [0.078, 0.1], [0, 0.1, 20]]
    eventually(lambda: seen[-1]["observation/gripper_position"] == pytest.approx([0.625]))

    robot.call("/freespeed/pause")
    robot.reports(state="paused")
    eventually(lambda: stays_silent(franka.got))
    franka.follow(franka.got[-1])  # The controller keeps its target.
    assert np.ptp(franka.got, axis=0)[1] > 0.1
    assert not franka.reflex

    hand.broken, grip[0] = True, 0.0
    robot.call("/freespeed/resume")
    robot.holds_for("/franka_gripper failed: libfranka gripper: Command failed!")


def test_positions_that_are_stamped_anew_are_a_hold(drivers, robot, node, sidecar, stack):
    franka, address = drivers.Franka(robot), sidecar("droid-joints").address
    answer_with(stack, address, Onward(0.02))
    node(
        address,
        groups__joint_position__controller="trajectory",
        groups__joint_position__topic="/fr3_arm_controller/joint_trajectory",
        groups__joint_position__joints=franka.JOINTS,
        groups__gripper_position__controller="none",
        states=["state=joint_position,fr3_finger_joint1"],
    )
    robot.holds_for("joint_state_publisher gives old positions new stamps")
    assert not franka.got


def test_the_servo_recipe(ros, drivers, robot, recipe):
    ur, hand, servo = drivers.Ur(robot), drivers.Robotiq(robot), drivers.Servo(robot)
    _, seen = recipe("libero", "servo.yaml", lambda _: np.tile([0.5, 0, 0, 0.5, 0, 0, 1], (20, 1)))
    robot.holds_for("the controller /forward_position_controller is inactive")
    ur.play()
    robot.reports(node_hold="")
    robot.dial()(1)
    robot.call("/freespeed/resume")
    eventually(lambda: seen[-1]["observation/state"][3] > math.pi + 0.1)
    assert seen[0]["observation/state"] == pytest.approx([0.4, 0, 0.3, math.pi, 0, 0, 0.04, -0.04])
    assert seen[-1]["observation/state"][0] > 0.41
    assert hand.goals == [[0.79]]
    top = np.max([ros.speeds(twist) for twist in list(servo.twists)], axis=0)
    assert top == pytest.approx([0.129, 0, 0, 0.97, 0, 0], rel=0.25)  # Late ticks slow it.

    servo.command_type = 0
    eventually(lambda: servo.command_type == 1)
    servo.halt = (2, "Very close to a singularity, emergency stop")
    robot.stands_for("/servo_node has halted: Very close to a singularity")
    servo.frame = "base_link"
    robot.holds_for("stale pose on /tcp_pose_broadcaster/pose: its frame is 'base_link', not")


def test_humbles_servo_and_gripper(drivers, robot, node, sidecar, stack):
    hand, servo = drivers.Robotiq(robot), drivers.Servo(robot, humble=True)
    address, hand.accepts = sidecar("libero").address, False
    cameras(robot)
    answer_with(stack, address, lambda _: [[0.5, 0, 0, 0, 0, 0, 1]] * 20)
    humble = {"groups__gripper__controller": "gripper_command", "groups__gripper__effort": 40}
    robot.number("/speed_scaling_state_broadcaster/speed_scaling", 100)
    node(address, "--params-file", DEPLOY / "servo.yaml", **humble)
    robot.holds_for("gripper_cmd refused a goal")
    hand.accepts = True
    eventually(lambda: servo.position[0] > 0.45 and robot.positions[hand.JOINT] > 0.7)
    assert (servo.starts, hand.goals[-1]) == (1, [0.79, 40])

    count = len(hand.goals)  # The fingers may have been opened by hand between two episodes.
    assert robot.call("/freespeed/reset").success
    eventually(lambda: len(hand.goals) > count)


def test_a_servo_that_takes_no_speeds_is_a_hold(drivers, robot, node, sidecar):
    drivers.Robotiq(robot)
    servo = drivers.Servo(robot, "unitless")
    cameras(robot)
    node(sidecar("libero").address, "--params-file", DEPLOY / "servo.yaml")
    robot.holds_for("set its command_in_type to speed_units")
    assert servo.command_type == 0


def test_pose_targets_from_a_pose_in_tf(drivers, robot, node, sidecar, stack, tmp_path):
    servo, address = drivers.Servo(robot), sidecar("droid-pose").address
    servo.frame = "other"

    def policy(seen):
        steps = np.outer(np.arange(1, 16), [0.005, 0, 0, 0, 0, 0.02, 0])
        return np.r_[seen["observation.state"], 0] + steps

    seen = answer_with(stack, address, policy)
    page = (ROOT / "docs" / "ros2.md").read_text(encoding="utf-8")
    (params := tmp_path / "pose.yaml").write_text(page.split("```yaml")[1].split("```")[0])
    node(address, "--params-file", params, use_stamps=False)
    robot.holds_for('stale pose of tool0 in tf: "tool0" does not exist')
    servo.frame = "base"
    eventually(lambda: seen and seen[-1]["observation.state"][5] > 0.2)
    x, y, z, roll, pitch, yaw = seen[-1]["observation.state"]
    assert [x - 0.4, y, z, abs(roll), pitch] == pytest.approx(
        [yaw / 4, 0, 0.3, math.pi, 0], abs=0.01
    )
    assert servo.poses[0].pose.position.x == pytest.approx(0.4, abs=0.005)
    servo.reports = False
    robot.holds_for("stale pose of tool0 in tf: no new one")

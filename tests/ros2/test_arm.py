"""An arm with joint targets, through real rclpy."""

import io
import itertools
import math
import time

import numpy as np
import PIL.Image
import pytest

from freespeed_client import PolicyClient
from tests.arms import Onward
from tests.ros2.common import ARM, PAN, answer_with, moves_on, stays_silent
from tests.support import eventually

MAX_STEP = 0.157 * 20 / 50


@pytest.fixture
def address(sidecar):
    return sidecar("ur5").address


@pytest.fixture
def got(ros, robot):
    """What the arm's controller gets. It has its joints in an order of its own."""
    robot.forward("hand", ["gripper"])
    return robot.forward("arm", ros.JOINTS[::-1])


def test_a_lagging_arm_follows_by_joint_name(ros, robot, got, node, address, stack):
    answer_with(stack, address, Onward(0.02))
    node(address, **ARM)
    moves_on(robot, 0.3)
    assert robot.targets[PAN] > robot.positions[PAN] - 0.1
    rows = np.array([[targets[name] for name in ros.JOINTS] for targets in list(got)])
    assert np.abs(rows[:, 1:] - list(ros.HOME.values())[1:]).max() < 1e-6
    assert np.abs(np.diff(rows[:, 0], prepend=0)).max() <= MAX_STEP

    assert robot.call("/freespeed/pause").success
    robot.reports(state="paused")
    eventually(lambda: stays_silent(got))
    robot.targets[PAN] = robot.positions[PAN] = -1.0  # By hand.
    count = len(got)
    time.sleep(0.2)
    assert robot.call("/freespeed/resume").success
    moves_on(robot)
    assert got[count][PAN] == pytest.approx(-1.0, abs=MAX_STEP)
    assert robot.call("/freespeed/reset").message == "episode 2"
    for episode, outcome in enumerate(("success", "failure", "discard"), 3):
        moves_on(robot, 0.1)
        answer = robot.call(f"/freespeed/{outcome}")
        assert answer.message == f"episode {episode}; the last is logged as {outcome}"


def test_a_trajectory_controller_with_remaps_and_a_namespace(ros, robot, node, address, stack):
    answer_with(stack, address, Onward(0.02))
    got = robot.trajectory("/jtc/joint_trajectory")
    robot.watch("/left/dial/status")
    remaps = ["__ns:=/left", "__node:=dial", "joint_states:=/joint_states"]
    remaps += [f"~/{group}:=/jtc/joint_trajectory" for group in ("joints", "gripper")]
    node(
        address,
        *(word for remap in remaps for word in ("-r", remap)),
        groups__joints__controller="trajectory",
        groups__gripper__controller="trajectory",
        states=ARM["states"],
    )
    moves_on(robot)
    robot.reports(state="moving")
    assert got[0].joint_names == [*ros.JOINTS, "gripper"]
    ((point,), stamp) = got[0].points, got[0].header.stamp
    assert (point.time_from_start.nanosec, stamp.sec, len(point.velocities)) == (20_000_000, 0, 0)
    pairs = [(a, b) for a, b in itertools.pairwise(list(got)) if len(b.points) == 2]
    assert all(b.points[0].time_from_start.nanosec == 0 for _, b in pairs)
    assert any(b.points[0].positions == a.points[-1].positions for a, b in pairs)

    robot.call("/left/dial/pause")
    eventually(lambda: stays_silent(got))
    count = len(got)
    robot.targets[PAN] = robot.positions[PAN] = -1.0  # By hand.
    time.sleep(0.1)
    robot.call("/left/dial/resume")
    moves_on(robot)
    assert got[count].points[0].positions[0] == pytest.approx(-1.0, abs=MAX_STEP)


def test_every_kind_of_stale_joint_state_is_a_hold(robot, got, node, address, stack):
    def not_a_number(message):
        message.position[0] = math.nan
        return message

    def without_positions(message):
        message.position = []
        return message

    def late(message):
        message.header.stamp.sec -= 5
        return message

    def stuck(message):
        message.header.stamp.sec, message.header.stamp.nanosec = 2**31 - 1, 0
        return message

    answer_with(stack, address, Onward(0.02))
    driver = node(address, **ARM)
    for spoil, cause in [
        (lambda message: None, "stale JointState on /joint_states: no new one for 0.5 s"),
        (lambda message: message if message.name == ["gripper"] else None, f"the joint '{PAN}'"),
        (not_a_number, "its position is nan"),
        (without_positions, "it has 0 positions"),
        (late, "its stamp is over 0.5 s old"),
        (stuck, "no new one"),
    ]:
        moves_on(robot, 0.02)
        robot.reports(node_hold="")
        robot.spoil = spoil
        robot.holds_for(cause)
        robot.reports(state="no_driver", queued_chunks=0)
        assert stays_silent(got)
        eventually(lambda cause=cause: cause in driver.log)
        robot.spoil = lambda message: message
    moves_on(robot, 0.02)
    assert np.abs(np.diff([targets[PAN] for targets in list(got)])).max() <= MAX_STEP


def test_nothing_moves_until_the_controllers_and_the_joints_fit(ros, robot, node, address, stack):
    seen = answer_with(stack, address, Onward(0.02))
    robot.gripper = "finger"
    node(address, **ARM)
    robot.holds_for("for the joint 'gripper' on /joint_states: it has only")
    robot.gripper = "gripper"
    robot.holds_for("no forward controller listens on /arm/commands")
    arm = robot.forward("arm", ros.JOINTS)
    hand = robot.forward("hand", ["finger"])
    robot.holds_for("/hand has the joints finger, not gripper: set groups.gripper.joints")
    assert seen == arm == hand == []


def test_a_given_order_and_a_clock_that_is_not_ours(ros, robot, node, address, stack):
    def long_ago(message):
        message.header.stamp.sec = 1
        return message

    robot.spoil, order = long_ago, sorted(ros.JOINTS)
    got = robot.forward("other", order, topic="/arm/commands")  # No node there can be asked.
    answer_with(stack, address, lambda seen: Onward(0.02)({"state": np.r_[seen["q"], 0]}))
    node(
        address,
        groups__joints__topic="/arm/commands",
        groups__joints__order=order,
        groups__gripper__controller="none",
        states=["q=joints"],
        use_stamps=False,
    )
    moves_on(robot)
    assert got[0] == pytest.approx(ros.HOME, abs=MAX_STEP)


def test_a_hold_does_not_pull_back_an_arm_that_was_moved(ros, robot, got, node, address):
    """As when a controller is stopped, the arm is jogged, and the controller starts again."""
    driver = node(address, **ARM)
    robot.reports(node_hold="", state="holding")
    eventually(lambda: "no policy is connected" in driver.log)
    with PolicyClient(address) as policy:
        policy.submit(Onward(0.02, rows=5)({"state": [*ros.HOME.values(), 0]}))
    eventually(lambda: got and got[-1][PAN] == pytest.approx(0.1))
    robot.reports(state="holding", queued_chunks=0)
    time.sleep(0.2)
    robot.targets[PAN] = robot.positions[PAN] = -1.0
    time.sleep(0.3)
    assert robot.targets[PAN] == -1.0


def test_cameras_and_the_prompt(robot, got, node, address, stack):
    pixels, png = np.arange(72, dtype=np.uint8).reshape(4, 6, 3), io.BytesIO()
    PIL.Image.fromarray(pixels).save(png, "PNG")
    robot.compressed_camera("/top/compressed", png.getvalue())
    wrist = robot.camera("/wrist", pixels, "yuv422")
    seen = answer_with(stack, address, Onward(0.02))
    cameras = ["images.top=/top/compressed", "observation/wrist=/wrist"]
    node(address, **ARM, cameras=cameras, channels_first=True, prompt="fold")
    robot.holds_for("stale image on /wrist: its encoding 'yuv422' is none of rgb8")
    assert not seen
    wrist.message.encoding = "rgb8"
    moves_on(robot)
    for key in ("images.top", "observation/wrist"):
        assert np.array_equal(seen[0][key], pixels.transpose(2, 0, 1))
    assert seen[0]["prompt"] == "fold"
    for topic, reliability in (("/wrist", "RELIABLE"), ("/top/compressed", "BEST_EFFORT")):
        (subscription,) = robot.node.get_subscriptions_info_by_topic(topic)
        assert subscription.qos_profile.reliability.name == reliability

    assert not robot.set_parameter("hz", 10)
    assert not robot.set_parameter("prompt", 10)
    assert robot.set_parameter("prompt", "unfold")
    eventually(lambda: seen[-1]["prompt"] == "unfold")
    wrist.message = None
    robot.holds_for("stale image on /wrist: no new one for 0.5 s")
    assert stays_silent(got)


def test_an_inactive_controller_gets_no_targets(ros, robot, node, address, stack):
    robot.manager({"other": "active"})
    robot.manager(states := {"arm": "inactive"}, "arm_manager")
    got = robot.forward("arm", ros.JOINTS)
    robot.forward("hand", ["gripper"])
    answer_with(stack, address, Onward(0.02))
    camera = robot.camera("/slow", np.zeros((2, 2, 3), np.uint8))
    node(address, **ARM, cameras=["slow=/slow"], camera_timeout=60)
    robot.holds_for("the controller /arm is inactive")
    camera.message = None  # Its last frame must serve for the first chunk.
    time.sleep(0.3)
    assert not got
    states["arm"] = "active"
    moves_on(robot)
    assert got[0] == pytest.approx(ros.HOME, abs=MAX_STEP)
    states["arm"] = "inactive"
    robot.holds_for("the controller /arm is inactive")
    assert stays_silent(got)


def test_a_manager_that_cannot_be_asked_is_a_hold(ros, robot, node, address, stack):
    robot.manager({"arm": "inactive"})
    got = robot.trajectory("/arm/joint_trajectory")
    answer_with(stack, address, Onward(0.02))
    node(
        address,
        groups__joints__controller="trajectory",
        groups__joints__topic="/arm/joint_trajectory",
        groups__gripper__controller="none",
        env={"PYTHONPATH": ""},
    )
    robot.holds_for("install ros-$ROS_DISTRO-controller-manager-msgs")
    assert not got

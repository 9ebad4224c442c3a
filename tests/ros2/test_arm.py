"""An arm with joint targets, through real rclpy."""

import io
import math
import re
import shlex
import time
from xml.etree import ElementTree

import numpy as np
import PIL.Image
import pytest

from freespeed_client import PolicyClient
from tests.adapters.servers import free_port
from tests.adapters.servers.openpi import OpenpiServer
from tests.arms import Onward
from tests.ros2.common import ARM, PAN, answer_with
from tests.support import FREESPEED, ROOT, eventually

MAX_STEP = 0.157 * 20 / 50


@pytest.fixture
def address(sidecar):
    return sidecar("ur5").address


@pytest.fixture
def got(ros, robot):
    """What the arm's controller gets. It has its joints in an order of its own."""
    robot.forward("hand", ["gripper"])
    return robot.forward("arm", ros.JOINTS[::-1])


def moves_on(robot, by=0.05):
    start = robot.positions[PAN]
    eventually(lambda: robot.positions[PAN] > start + by)


def stays_silent(got):
    time.sleep(0.1)  # For what is on its way.
    count = len(got)
    time.sleep(0.3)
    return len(got) == count


def test_the_ur_recipe(ros, robot, stack, tmp_path):
    """The launch file's commands, with its parameter file and an openpi server."""
    seen, folder = [], ROOT / "deploy" / "ros2"

    def policy(observation):
        seen.append(observation)
        return Onward(0.02)({"state": np.r_[observation["joints"], 1.2]})

    server, address = stack.enter_context(OpenpiServer(policy)), f"127.0.0.1:{free_port()}"
    robot.gripper = "robotiq_85_left_knuckle_joint"
    arm = robot.forward("forward_position_controller", ros.JOINTS)
    hand = robot.forward("gripper_controller", [robot.gripper])
    robot.camera("/base_camera/image_raw", np.full((48, 64, 3), [9, 8, 7], np.uint8), "bgr8")
    robot.camera("/wrist_camera/image_raw", np.full((64, 64, 3), 200, np.uint8))
    slider = robot.number("/speed_scaling_state_broadcaster/speed_scaling", 100)

    launch = ElementTree.parse(folder / "freespeed.launch.xml").getroot()
    values = {arg.get("name"): arg.get("default") for arg in launch.iter("arg")}
    values |= {"policy": server.url, "address": address}
    for executable in reversed(launch.findall("executable")):
        line = re.sub(r"\$\(var (\w+)\)", lambda name: values[name[1]], executable.get("cmd"))
        _, *words = shlex.split(line.replace("$(dirname)", shlex.quote(str(folder))))
        stack.enter_context(ros.Process(tmp_path, FREESPEED + words, {"FREESPEED_METRICS": "off"}))

    robot.reports(state="paused", node_hold="")
    robot.dial()(0.5)
    robot.reports(resume_rate=0.5)
    assert not arm
    assert robot.call("/freespeed/resume").message == "rate 0.5x"
    moves_on(robot, 0.15)
    assert [limit["rate"] for limit in robot.status["limits"]] == [2]
    slider.message.data = 10.0
    robot.reports(allowed_rate=0.2, binding_limit="speed_scaling")

    assert hand[-1] == {robot.gripper: 0.79}
    eventually(lambda: seen[-1]["gripper"] == pytest.approx([1], abs=0.05))
    assert seen[0].keys() == {"joints", "gripper", "base_rgb", "wrist_rgb", "prompt"}
    assert seen[0]["joints"] == pytest.approx(list(ros.HOME.values()))
    assert seen[0]["base_rgb"].shape == (224, 224, 3)
    assert seen[0]["base_rgb"][[0, 112], 112].tolist() == [[0, 0, 0], [7, 8, 9]]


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
    node(address, **ARM)
    robot.reports(node_hold="", state="holding")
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


def test_an_inactive_controller_gets_no_targets(ros, robot, node, address, stack, tmp_path):
    states = {"other": "active", "arm": "inactive"}
    env = robot.manager(tmp_path, states)
    got = robot.forward("arm", ros.JOINTS)
    robot.forward("hand", ["gripper"])
    answer_with(stack, address, Onward(0.02))
    node(address, env=env, **ARM)
    robot.holds_for("the controller /arm is inactive")
    time.sleep(0.3)
    assert not got
    states["arm"] = "active"
    moves_on(robot)
    assert got[0] == pytest.approx(ros.HOME, abs=MAX_STEP)
    states["arm"] = "inactive"
    robot.holds_for("the controller /arm is inactive")
    assert stays_silent(got)


def test_a_manager_that_cannot_be_asked_is_a_hold(ros, robot, node, address, stack, tmp_path):
    robot.manager(tmp_path, {"arm": "inactive"})
    got = robot.trajectory("/arm/joint_trajectory")
    answer_with(stack, address, Onward(0.02))
    node(
        address,
        groups__joints__controller="trajectory",
        groups__joints__topic="/arm/joint_trajectory",
        groups__gripper__controller="none",
    )
    robot.holds_for("install ros-$ROS_DISTRO-controller-manager-msgs")
    assert not got

"""What needs no ROS: the command's help, parameters, units and images."""

import io
import re
from types import SimpleNamespace

import msgspec
import numpy as np
import PIL.Image
import pytest
import yaml

from freespeed.motion import rotation
from freespeed.motion.profile_files import load_profile, validate_profile
from freespeed.ros2 import images
from freespeed.ros2.measures import Pose, unflipped
from freespeed.ros2.pace import Pace
from freespeed.ros2.routes import Tick
from freespeed.ros2.settings import (
    GroupSettings,
    PoseSettings,
    Settings,
    SettingsError,
    SpeedScaling,
    read_settings,
)
from freespeed.ros2.wiring import Wiring
from freespeed_client import DriverClient, PolicyClient
from tests.chore import changed
from tests.ros2.common import DEPLOY
from tests.support import ROOT, error_of, eventually, run


def wire(profile, hz=50, **parameters):
    settings = read_settings({name.replace("__", "."): v for name, v in parameters.items()})
    wiring = Wiring(load_profile(profile), settings, hz)
    return wiring, wiring.outputs(str)


def without(module, folder):
    (folder / f"{module}.py").write_text(f"raise ModuleNotFoundError({module!r}, name={module!r})")
    return {"PYTHONPATH": str(folder)}


def test_without_ros_there_is_help_and_an_error_that_says_what_to_install(tmp_path):
    env = without("rclpy", tmp_path)
    assert "--ros-args" in run("ros2", "--ros-args", "-p", "a:=1", "--", "--help", env=env).stdout
    assert "ros2" in run("--help", env=env).stdout
    assert "install ros-$ROS_DISTRO-ros-base" in error_of(run("ros2", env=env))
    assert "pip install '.[ros2]'" in error_of(run("ros2", env=without("PIL", tmp_path)))


def test_the_manual_has_every_parameter():
    page = (ROOT / "docs" / "ros2.md").read_text(encoding="utf-8")
    for table in (Settings, GroupSettings, PoseSettings, SpeedScaling):
        for name in table.__struct_fields__:
            assert re.search(rf"`(\w+\.)?{name}[`.]", page), name


def test_degrees_go_out_as_radians_and_come_back():
    wiring, (arm, hand) = wire(
        "so101",
        groups__single_arm__scale=np.pi / 180,
        groups__gripper__scale=-0.01,
        groups__gripper__offset=1,
        groups__gripper__range=[0, 1],
    )
    row = [90, 0, 0, 0, -45, 25]
    assert arm.values(Tick(row)) == pytest.approx([np.pi / 2, 0, 0, 0, -np.pi / 4])
    assert [hand.values(Tick([0] * 5 + [value])) for value in (25, 120, -5)] == [[0.75], [0], [1]]
    positions = dict(
        zip(arm.names + hand.names, arm.values(Tick(row)) + hand.values(Tick(row)), strict=True)
    )
    assert [j.read(positions) for j in wiring.states["observation.state"]] == pytest.approx(row)


def test_normalised_increments_take_the_scale_and_the_profiles_unit():
    _, (twist, _) = wire("libero", 20, **TWIST | {"groups__position__scale": 0.05})
    row = [1, 0, 0, 0, 0.1, 0, -1]
    assert twist.values(Tick(row)) == pytest.approx([1, 0, 0, 0, 1, 0])
    assert twist.values(Tick(row, pace=0.5)) == pytest.approx([0.5, 0, 0, 0, 0.5, 0])


def test_the_servo_recipe_moves_at_the_speed_of_robosuite():
    given = yaml.safe_load((DEPLOY / "servo.yaml").read_text())["/**"]["ros__parameters"]
    settings = msgspec.convert(given, Settings)
    twist, _ = Wiring(load_profile("libero"), settings, 20).outputs(str)
    speeds = twist.values(Tick([0.5, 0, 0, 0.5, 0, 0, 1]))
    assert speeds == pytest.approx([0.129, 0, 0, 0.97, 0, 0], rel=0.01)


def test_increments_cover_their_distance_although_ticks_are_late():
    pace, now, covered = Pace(100), 0.0, 0.0
    for seconds in [0.01] * 5 + [0.15] + [0.01] * 20 + [0.06] + [0.01] * 200:
        share = pace.share(now, hold=False)
        assert 0 < share <= 1
        now, covered = now + seconds, covered + share * seconds
    assert covered == pytest.approx(2.27, abs=0.001)
    pace.share(now, hold=True)
    assert pace.share(now + 5, hold=False) == 1


def posed(*turn):
    return {"poses.tool": Pose((0.1, 0.2, 0.3), unflipped(rotation.exp(turn), None))}


def test_a_pose_measures_a_twist_only_in_its_own_frame():
    measured = posed(0, 0, 0.4) | {"gripper": 1.0}
    swapped = {"groups__position__axes": ["linear.y", "linear.x", "linear.z"]}
    wiring, _ = wire("libero", **TWIST, **TOOL, **swapped)
    assert wiring.state(measured) == pytest.approx([0.2, 0.1, 0.3, 0, 0, 0.4, 1])
    wiring, _ = wire("libero", **TWIST | {"twist_frame": "tool0"}, **TOOL)
    assert wiring.state(measured) == [0] * 6 + [1]


def test_each_part_of_a_pose_for_the_observation():
    parts = ("position", "rotvec", "euler", "quaternion", "6d")
    wiring, _ = wire("ur5", **TOOL, states=[f"{part}=tool.{part}" for part in parts])
    found = [[each.read(posed(3.3, 0, 0)) for each in wiring.states[part]] for part in parts]
    assert found == [
        [0.1, 0.2, 0.3],
        pytest.approx([3.3, 0, 0]),
        pytest.approx([3.3 - 2 * np.pi, 0, 0]),
        pytest.approx([np.sin(1.65), 0, 0, np.cos(1.65)]),
        pytest.approx([1, 0, 0, 0, np.cos(3.3), -np.sin(3.3)]),
    ]
    assert wiring.joint_names == list(load_profile("ur5").column_names[:6])


def test_a_quaternion_keeps_its_sign_through_a_whole_turn():
    last = None
    for angle in np.linspace(0, 6.2, 30):
        last = unflipped(tuple(-part for part in rotation.exp([0, 0, angle])), last)
        assert last == pytest.approx(rotation.exp([0, 0, angle]))


def test_additive_angles_turn_about_the_axes_that_the_pose_gives_them():
    _, (twist, _) = wire("calvin", 30, **TWIST, **TOOL)
    roll = Tick([0, 0, 0, 1, 0, 0, 1], measured=posed(0, 0, np.pi / 2))
    assert twist.values(roll) == pytest.approx([0, 0, 0, 0, 0.05 * 30, 0])


def test_joints_that_take_increments_are_observed_as_positions():
    names = [f"j{i}" for i in range(7)]
    wiring, (arm, _) = wire(
        "droid-velocity",
        15,
        groups__joint_velocity__scale=0.2,
        groups__joint_velocity__joints=names,
        states=["q=joint_velocity", "lift=torso"],
    )
    assert (arm.interface, arm.values(Tick([1] * 8))) == ("velocity", pytest.approx([3] * 7))
    assert [joint.read(dict.fromkeys(names, 0.5)) for joint in wiring.states["q"]] == [0.5] * 7
    assert wiring.joint_names == [*names, "torso"]


def test_joints_that_take_increments_are_measured_for_a_response():
    names, one = [f"j{i}" for i in range(7)], np.eye(7)
    matrices = {"a": (one / 2).tolist(), "b0": (one / 10).tolist(), "b1": (0 * one).tolist()}
    response = {"hz": 15, "groups": ["joint_velocity"], **matrices}
    plain = load_profile("droid-velocity")
    fitted = validate_profile({**plain.fields(), "response": response}, "fitted")
    given = {"groups__joint_velocity__scale": 0.2, "groups__joint_velocity__joints": names}
    assert not wire(plain, 15, **given)[0].measured
    wiring, _ = wire(fitted, 15, **given)
    assert wiring.joint_names == names
    assert wiring.measured[6].read({"j6": 0.3}) == 0.3


def test_joints_that_are_not_required_are_passed_on_a_whole_group_at_a_time():
    given = {"groups__joint_velocity__scale": -0.2, "groups__gripper_position__scale": 0.5}
    wiring, _ = wire("droid-velocity", 15, **given)
    arm = dict.fromkeys(wiring.optional_names[:7], 0.3)
    assert (wiring.joint_names, wiring.state({"v1": 0.3})) == ([], None)
    assert wiring.state(arm) == [-0.3] * 7 + [0]
    assert wiring.state({"v1": 0.3, "gripper": 0.4}) == [0] * 7 + [0.8]
    assert wire(changed("droid-velocity", learn=False), 15, **given)[0].state(arm) is None


def test_a_gripper_alone_contradicts_no_lag_of_a_twist():
    position, *others = load_profile("libero").fields()["groups"]
    lagging = changed("libero", groups=[position | {"lag": 0.1}, *others])
    assert wire("libero", **TWIST)[0].state({"gripper": 1.0}) == [0] * 6 + [1]
    assert wire(lagging, **TWIST)[0].state({"gripper": 1.0}) is None


def test_two_arms_have_a_topic_for_each_group():
    wiring, outputs = wire("aloha")
    assert [len(output.names) for output in outputs] == [6, 1, 6, 1]
    assert wiring.joint_names[:6] == outputs[0].names


def test_a_groups_name_may_have_dots():
    assert read_settings({"groups.left.arm.scale": 2}).groups["left.arm"].scale == 2


TWIST = {"twist_frame": "base", "groups__position__scale": 1, "groups__rotation__scale": 1}
TOOL = {"poses__tool__frame": "base", "poses__tool__topic": "/pose"}
HAND = {"groups__gripper__controller": "franka_hand"}


@pytest.mark.parametrize(
    ("profile", "parameters", "words"),
    [
        ("ur5", {"speed_scalling__topic": "/a"}, "unknown field `speed_scalling`"),
        ("ur5", {"speed_scaling__scale": 2}, "missing required field `topic`"),
        ("ur5", {"prompt": "a", "prompt__x": 1}, "both a value and parameters"),
        ("ur5", {"prompt__x": 1, "prompt": "a"}, "both a value and parameters"),
        ("ur5", {"joint_state_timeout": float("nan")}, "joint_state_timeout"),
        ("ur5", {"cameras": ["/image_raw"]}, "cameras"),
        ("ur5", {"cameras": ["a=/b"], "states": ["a=joints"]}, "have a twice"),
        ("ur5", {"groups__arm__topic": "/a"}, "no such group, only joints, gripper"),
        ("ur5", {"groups__joints__scale": 0}, "must not be 0"),
        ("ur5", {"groups__joints__joints": ["a"]}, "give 6 of them"),
        ("ur5", {"groups__joints__joints": ["a"] * 6}, "twice"),
        ("ur5", {"groups__joints__order": ["a"]}, "give each of"),
        ("ur5", {"groups__joints__controller": "none"}, "needs one"),
        ("ur5", {"groups__joints__controller": "twist"}, "only increments and velocities"),
        ("ur5", {"groups__joints__range": [0, 1]}, "only a gripper"),
        ("ur5", {"groups__gripper__range": [1, 0]}, "[low, high]"),
        ("ur5", HAND, "give a finger's travel"),
        ("ur5", {"groups__gripper__effort": 5}, "only a gripper's action"),
        ("ur5", {"groups__joints__controller": "gripper_command"}, "only a gripper of one column"),
        ("ur5", {"groups__joints__controller": "pose"}, "a pose takes targets of x, y, z"),
        ("ur5", {"poses__tool__frame": "base"}, "either a topic, or a link"),
        ("ur5", {**TOOL, "states": ["a=tool.angles"]}, "a pose has position, rotvec"),
        ("ur5", {"joint_topics": []}, "joint_topics"),
        ("pusht", TOOL, "for other axes, give joints"),
        ("droid-pose", {}, "pose targets need a measured pose"),
        ("droid-pose", {**TOOL, "groups__position__pose": "hand"}, "no parameter poses.hand"),
        ("droid-pose", {**TOOL, "groups__position__topic": "/a"}, "both a position and a rotation"),
        ("droid-pose", {**TOOL, "groups__rotation__scale": 2}, "takes no scale"),
        ("libero", {"twist_frame": "base", "groups__position__scale": 1}, "groups.rotation.scale"),
        (
            "libero",
            {**TWIST, **TOOL, "twist_frame": "tool0", "groups__position__pose": "tool"},
            "a twist in its own frame",
        ),
        ("droid-velocity", {}, "groups.joint_velocity.scale"),
        ("droid-velocity", {"groups__joint_velocity__controller": "trajectory"}, "only targets"),
        ("libero", {"twist_frame": "base"}, "groups.position.scale"),
        ("libero", {"groups__position__scale": 1}, "twist_frame"),
        ("libero", {**TWIST, "groups__position__offset": 1}, "a hold must be zero"),
        ("libero", {**TWIST, "groups__gripper__topic": "~/twist"}, "different controllers"),
        ("libero", {**TWIST, "groups__rotation__controller": "forward"}, "needs a twist"),
        ("libero", {**TWIST, "states": ["a=position"]}, "name a part of a pose"),
        ("calvin", TWIST, "additive angles need a measured pose"),
    ],
)
def test_what_could_move_the_robot_wrongly_is_refused(profile, parameters, words):
    with pytest.raises(SettingsError, match=re.escape(words)):
        wire(profile, **parameters)


def test_opaque_columns_go_nowhere_unasked():
    fields = load_profile("ur5").fields()
    fields["groups"] = [*fields["groups"], {"name": "mode", "kind": "opaque", "columns": [7]}]
    profile = validate_profile(fields, "test")
    with pytest.raises(SettingsError, match=r"groups\.mode\.controller"):
        wire(profile)
    assert len(wire(profile, groups__mode__controller="none")[1]) == 2


def image(encoding, pixel, **fields):
    data = bytes([*pixel, *pixel, 99]) * 3  # Each row is padded.
    shape = {"height": 3, "width": 2, "step": len(data) // 3, "data": data}
    return SimpleNamespace(encoding=encoding, **(shape | fields))


@pytest.mark.parametrize(
    ("encoding", "pixel", "rgb"),
    [
        ("rgb8", [1, 2, 3], [1, 2, 3]),
        ("bgr8", [3, 2, 1], [1, 2, 3]),
        ("rgba8", [1, 2, 3, 4], [1, 2, 3]),
        ("bgra8", [3, 2, 1, 4], [1, 2, 3]),
        ("mono8", [5], [5, 5, 5]),
    ],
)
def test_an_image_becomes_rgb(encoding, pixel, rgb):
    assert images.raw_pixels(image(encoding, pixel)).tolist() == [[rgb] * 2] * 3


@pytest.mark.parametrize("flaw", [{"height": 4}, {"width": 3}, {"height": 0, "data": b""}])
def test_an_image_of_the_wrong_size_is_refused(flaw):
    with pytest.raises(ValueError, match="bytes are not"):
        images.raw_pixels(image("rgb8", [1, 2, 3], **flaw))


def test_a_cut_jpeg_is_refused():
    jpeg = io.BytesIO()
    PIL.Image.effect_noise((64, 64), 50).save(jpeg, "JPEG")
    assert images.compressed_pixels(SimpleNamespace(data=jpeg.getvalue())).shape == (64, 64, 3)
    with pytest.raises(ValueError, match="no whole JPEG"):
        images.compressed_pixels(SimpleNamespace(data=jpeg.getvalue()[:900]))


def test_a_driver_that_leaves_loses_the_queue_and_comes_back(sidecar):
    address, chunk = sidecar().address, [[0.5, 0, 0, 0, 0, 0, 1]] * 10
    with DriverClient(address) as driver, PolicyClient(address) as policy:
        policy.submit(chunk)
        eventually(lambda: not driver.step().hold)
        driver.leave()
        eventually(lambda: driver.status().state == "no_driver")
        assert driver.status().queued_chunks == 0
        assert driver.step().action.tolist() == [0, 0, 0, 0, 0, 0, 1]
        eventually(lambda: driver.step().hold_reason != "disconnected")
        policy.submit(chunk)
        eventually(lambda: not driver.step().hold)

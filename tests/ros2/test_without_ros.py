"""What needs no ROS: the command's help, parameters, units and images."""

import io
import re
from types import SimpleNamespace

import numpy as np
import PIL.Image
import pytest

from freespeed.motion.profile_files import load_profile, validate_profile
from freespeed.ros2 import images
from freespeed.ros2.settings import (
    GroupSettings,
    Settings,
    SettingsError,
    SpeedScaling,
    read_settings,
)
from freespeed.ros2.wiring import Wiring
from freespeed_client import DriverClient, PolicyClient
from tests.chore import changed
from tests.support import ROOT, error_of, eventually, run


def wire(profile, hz=50, **parameters):
    settings = read_settings({name.replace("__", "."): v for name, v in parameters.items()})
    wiring = Wiring(load_profile(profile), settings, hz)
    topics = {name: route.topic for name, route in wiring.routes.items() if route.kind != "none"}
    return wiring, wiring.outputs(topics)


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
    for table in (Settings, GroupSettings, SpeedScaling):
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
    assert arm.values(row) == pytest.approx([np.pi / 2, 0, 0, 0, -np.pi / 4])
    assert [hand.values([0] * 5 + [value]) for value in (25, 120, -5)] == [[0.75], [0], [1]]
    positions = dict(zip(arm.names + hand.names, arm.values(row) + hand.values(row), strict=True))
    assert [j.read(positions) for j in wiring.states["observation.state"]] == pytest.approx(row)


def test_normalised_increments_take_the_scale_and_the_profiles_unit():
    _, (twist, _) = wire("libero", 20, twist_frame="base", groups__position__scale=0.05)
    assert twist.values([1, 0, 0, 0, 0.1, 0, -1]) == pytest.approx([1, 0, 0, 0, 1, 0])


def test_joints_that_take_increments_are_observed_as_positions():
    names = [f"j{i}" for i in range(7)]
    wiring, (arm, _) = wire(
        "droid-velocity",
        15,
        groups__joint_velocity__scale=0.2,
        groups__joint_velocity__joints=names,
        states=["q=joint_velocity", "lift=torso"],
    )
    assert (arm.interface, arm.values([1] * 8)) == ("velocity", pytest.approx([3] * 7))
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


TWIST = {"twist_frame": "base", "groups__position__scale": 1}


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
        ("droid-pose", {}, "pose targets"),
        ("droid-velocity", {}, "groups.joint_velocity.scale"),
        ("droid-velocity", {"groups__joint_velocity__controller": "trajectory"}, "only targets"),
        ("libero", {"twist_frame": "base"}, "groups.position.scale"),
        ("libero", {"groups__position__scale": 1}, "twist_frame"),
        ("libero", {**TWIST, "groups__position__offset": 1}, "a hold must be zero"),
        ("libero", {**TWIST, "groups__gripper__topic": "~/twist"}, "different controllers"),
        ("libero", {**TWIST, "groups__rotation__controller": "forward"}, "needs a twist"),
        ("libero", {**TWIST, "states": ["a=position"]}, "has no joints"),
        ("calvin", TWIST, "no angular velocity"),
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

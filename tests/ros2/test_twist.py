"""Velocities, for controllers that keep the last one."""

import signal
import time

import numpy as np
import pytest

from tests.arms import Onward
from tests.ros2.common import BASE, PAN, answer_with, cruise
from tests.support import eventually

TWIST = {
    "twist_frame": "base",
    "groups__turn__controller": "twist",
    "groups__turn__axes": ["angular.z"],
}
LIFT = f"""
[[groups]]
name = "lift"
kind = "joints"
arm = "lift"
columns = [3]
names = ["{PAN}"]
mode = "absolute"
top_step = {{ per_axis = 0.05 }}
max_jump = {{ per_axis = 0.4 }}
"""


@pytest.fixture
def profile(tmp_path):
    (path := tmp_path / "base.toml").write_text(BASE)
    return path


@pytest.fixture
def base(ros, robot):
    class Base:
        got = robot.twist("/freespeed/twist")

        def cruises(self):
            wanted = pytest.approx([0.4, -0.1, 0, 0, 0, 0.2])
            eventually(lambda: self.got and ros.speeds(self.got[-1]) == wanted)

        def stops(self):
            eventually(lambda: not ros.speeds(self.got[-1]).any(), timeout=10)
            time.sleep(0.1)
            assert not ros.speeds(self.got[-1]).any()
            linear = [ros.speeds(message)[:2] for message in list(self.got)]
            # Twice the profile's 2 m/s², since a message may be lost.
            assert np.linalg.norm(np.diff(linear, axis=0), axis=1).max() < 2 * 2.0 / 50 + 1e-6

    return Base()


def test_a_twist_is_zeroed_on_every_hold(ros, robot, base, node, serve, profile, stack):
    served = serve("--profile", profile)
    answer_with(stack, served.address, cruise)
    node(served.address, **TWIST)
    base.cruises()
    assert base.got[-1].header.frame_id == "base"
    assert abs(base.got[-1].header.stamp.sec - time.time()) < 30

    robot.call("/freespeed/pause")
    base.stops()
    robot.call("/freespeed/resume")
    base.cruises()

    robot.spoil = lambda message: None
    base.stops()
    count = len(base.got)
    robot.spoil = lambda message: message
    base.cruises()
    assert next(filter(None, (ros.speeds(m)[0] for m in base.got[count:]))) < 0.2  # From rest.

    served.process.send_signal(signal.SIGSTOP)
    robot.dial()(1)  # A call that hangs must not hold up the zero.
    base.stops()
    robot.holds_for("the sidecar")
    served.process.send_signal(signal.SIGCONT)
    base.cruises()

    served.process.kill()
    base.stops()
    robot.reports(state="no_sidecar", node_hold="not connected to the sidecar")
    answer = robot.call("/freespeed/pause")
    assert not answer.success
    assert "no sidecar answers" in answer.message
    serve("--profile", profile, listen=served.address)
    base.cruises()


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_twist_is_zeroed_on_shutdown(base, node, sidecar, profile, stack, name):
    address = sidecar(profile).address
    answer_with(stack, address, cruise)
    driver = node(address, **TWIST)
    base.cruises()
    driver.process.send_signal(getattr(signal, name))
    assert driver.process.wait(20) == 0
    base.stops()
    assert "Traceback" not in driver.log


def test_it_ends_at_zero_if_the_sidecar_changes_profile(base, node, serve, profile, stack):
    served = serve("--profile", profile)
    answer_with(stack, served.address, cruise)
    driver = node(served.address, **TWIST)
    base.cruises()
    served.process.kill()
    served.process.wait()
    serve("--profile", "ur5", listen=served.address)
    assert driver.process.wait(30) == 1
    assert "error: the sidecar came back with another profile" in driver.log
    base.stops()


def test_a_position_controller_gets_no_velocity_and_no_zero(robot, base, node, sidecar, profile):
    got = robot.forward("waist", ["turn"], "position")
    node(sidecar(profile).address, twist_frame="base", groups__turn__topic="/waist/commands")
    robot.holds_for("/waist takes a position, not a velocity")
    count = len(base.got)
    eventually(lambda: len(base.got) > count + 5)
    assert not got


def test_joint_velocities_and_a_plain_twist(ros, robot, node, sidecar, profile, stack):
    address = sidecar(profile).address
    answer_with(stack, address, cruise)
    waist = robot.forward("waist", ["turn"], "velocity")
    wheels = robot.twist("/cmd_vel", stamped=False)
    driver = node(
        address,
        *("-r", "~/twist:=/cmd_vel"),
        groups__linear__controller="twist_unstamped",
        groups__turn__topic="/waist/commands",
    )
    eventually(lambda: waist and waist[-1] == pytest.approx({"turn": 0.2}))
    eventually(lambda: wheels and ros.speeds(wheels[-1]) == pytest.approx([0.4, -0.1, 0, 0, 0, 0]))
    driver.process.terminate()
    eventually(lambda: waist[-1] == {"turn": 0} and not ros.speeds(wheels[-1]).any(), timeout=10)


def test_a_base_brakes_when_its_arms_controller_stops(robot, base, node, sidecar, profile, stack):
    profile.write_text(BASE + LIFT)
    address = sidecar(profile).address
    robot.manager(states := {"lift": "active"})
    got = robot.forward("lift", [PAN])
    answer_with(stack, address, lambda seen: np.c_[cruise(seen), Onward(0.002, 20)(seen)])
    node(address, **TWIST, groups__lift__topic="/lift/commands", states=["state=lift"])
    base.cruises()
    states["lift"] = "inactive"
    base.stops()
    count = len(got)
    place = got[-1][PAN] + 0.06  # By hand, and no further than it might sag.
    robot.targets[PAN] = robot.positions[PAN] = place
    time.sleep(0.1)
    states["lift"] = "active"
    base.cruises()
    assert got[count][PAN] == pytest.approx(place, abs=0.005)

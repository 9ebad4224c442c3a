"""The rate topic, speed scaling, tokens and the command line, through real rclpy."""

import math
import time

import pytest

from freespeed_client import OperatorClient
from tests.adapters.servers import free_port
from tests.support import eventually


def limit_of(robot):
    return [(limit["name"], limit["rate"], limit["state"]) for limit in robot.status["limits"]]


def test_the_rate_topic(robot, node, serve):
    address = f"127.0.0.1:{free_port()}"
    driver = node(address)
    eventually(lambda: "waiting: no sidecar answers" in driver.log)
    served, dial = serve("--profile", "ur5", listen=address), robot.dial()
    dial(2)
    robot.reports(commanded_rate=2)
    assert served.logged("rate changed")[0]["user"] == "/freespeed"
    for bad in (9, math.nan):
        count = driver.log.count("the rate was not set")
        dial(bad)
        eventually(lambda count=count: driver.log.count("the rate was not set") > count)
    robot.reports(commanded_rate=2)

    served.process.kill()
    robot.reports(state="no_sidecar")
    for rate in (1, 0, 0.7, 0.5):
        dial(rate)
    time.sleep(0.2)
    serve("--profile", "ur5", listen=address)
    robot.reports(state="paused", resume_rate=0.5)


def test_speed_scaling_feeds_a_limit(robot, node, serve):
    served = serve("--profile", "ur5")
    driver = node(served.address, speed_scaling__topic="/zone", speed_scaling__limit="zone")
    robot.reports(allowed_rate=0, binding_limit="zone")
    zone = robot.number("/zone", 0.3)
    for bad in (30.0, math.nan, -1.0):
        zone.message.data = 0.3
        robot.reports(allowed_rate=0.3)
        zone.message.data = bad
        eventually(lambda: limit_of(robot) == [("zone", 0, "active")])
    assert "30 on /zone is no limit of 0 to 4" in driver.log

    message, message.data = zone.message, 0.6
    robot.reports(allowed_rate=0.6)
    zone.message = None
    eventually(lambda: limit_of(robot) == [("zone", 0, "lapsed")])

    # A value that could not be delivered is not given a new lease later.
    served.process.kill()
    zone.message = message
    eventually(lambda: "no limit was set" in driver.log)
    zone.message = None
    time.sleep(1)
    served = serve("--profile", "ur5", "--state-dir", "off", listen=served.address)
    assert eventually(lambda: served.logged("limit set"))[0]["rate"] == 0


def test_a_latched_factor_and_a_token_for_each_role(robot, node, serve):
    tokens = {f"FREESPEED_{role}_TOKEN": role * 4 for role in ("DRIVER", "OPERATOR", "LIMIT")}
    address = serve("--profile", "ur5", env=tokens).address
    robot.latch("/factor", 0.4)
    env = {**tokens, "FREESPEED_TOKEN": tokens["FREESPEED_DRIVER_TOKEN"]}
    node(
        address,
        env=env,
        speed_scaling__topic="/factor",
        speed_scaling__type="SpeedScalingFactor",
        speed_scaling__lease=0,
    )
    robot.reports(allowed_rate=0.4)
    assert robot.call("/freespeed/pause").success
    with OperatorClient(address, token=env["FREESPEED_TOKEN"]) as operator:
        status = operator.status()
    assert (status.state, status.limits[0].lease) == ("paused", 0)


def test_it_answers_and_ends_when_the_robot_is_silent(robot, node, sidecar):
    robot.spoil = lambda message: None
    driver = node(sidecar("ur5").address)
    robot.holds_for("stale JointState on /joint_states: none has come")
    assert robot.call("/freespeed/pause").message == "paused"
    assert "nothing is logged" in robot.call("/freespeed/success").message
    driver.process.terminate()
    assert driver.process.wait(10) == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["-p", "groups.gripper.scal:=2"], "unknown field `scal`"),
        (["-p", "groups.joints.topic:=a b"], "topic name must not contain"),
        (["--params-file", "absent.yaml"], "absent.yaml"),
        (["--ca", "x"], "ROS does not know ['--ca', 'x']"),
    ],
)
def test_a_mistake_is_named(node, sidecar, arguments, words):
    driver = node(sidecar("ur5").address, *arguments)
    assert driver.process.wait(60) == 1
    assert "Traceback" not in driver.log
    assert words in driver.log.splitlines()[-1]

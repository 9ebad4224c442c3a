"""The launch file, run by ROS's own `launch` library as `ros2 launch` runs it."""

import os
import signal
import sys

import psutil
import pytest

from tests.adapters.servers import free_port
from tests.adapters.servers.openpi import OpenpiServer
from tests.arms import Onward
from tests.ros2.common import DEPLOY, answer_with, cameras, moves_on

pytest.importorskip("launch_xml", reason="ROS's launch is not installed: see scripts/with-ros2")

ROS2_LAUNCH = """
import sys
from launch import LaunchDescription, LaunchService
from launch.actions import IncludeLaunchDescription
from launch.launch_description_sources import AnyLaunchDescriptionSource

source, arguments = AnyLaunchDescriptionSource(sys.argv[1]), [a.split(":=") for a in sys.argv[2:]]
service = LaunchService(noninteractive=True)
include = IncludeLaunchDescription(source, launch_arguments=arguments)
service.include_launch_description(LaunchDescription([include]))
sys.exit(service.run())
"""


def onward(seen):
    return Onward(0.02)({"state": [*seen["joints"], 0]})


@pytest.fixture
def ur(drivers, robot):
    drivers.Robotiq(robot)
    cameras(robot)
    (ur := drivers.Ur(robot)).play()
    return ur


@pytest.fixture
def launch(ros, stack, tmp_path):
    def start(address):
        policy = stack.enter_context(OpenpiServer(onward)).url
        arguments = [DEPLOY / "freespeed.launch.xml", f"policy:={policy}", f"address:={address}"]
        env = {"FREESPEED_METRICS": "off", "FREESPEED_LOG_LEVEL": "error"}
        env["AMENT_PREFIX_PATH"] = sys.prefix
        process = ros.Process(tmp_path, [sys.executable, "-c", ROS2_LAUNCH, *arguments], env)
        stack.enter_context(process)
        stack.callback(process.process.wait, 30)
        stack.callback(process.process.send_signal, signal.SIGINT)
        return process

    return start


@pytest.mark.parametrize("victim", ["serve", "ros2", None])
def test_it_starts_paused_and_ends_with_either_process(robot, ur, launch, victim):
    launched = launch(f"127.0.0.1:{free_port()}")
    robot.reports(state="paused", node_hold="")
    assert not ur.got
    robot.call("/freespeed/resume")
    moves_on(robot)
    children = psutil.Process(launched.process.pid).children()
    assert len(children) == 2
    if victim:
        next(child for child in children if victim in child.cmdline()).kill()
    else:
        os.kill(launched.process.pid, signal.SIGINT)
    assert launched.process.wait(30) == bool(victim)
    assert not any(child.is_running() for child in children)


def test_the_node_joins_no_earlier_sidecar(ur, launch, sidecar, stack):
    earlier = sidecar("ur5").address
    seen = answer_with(stack, earlier, onward)
    launched = launch(earlier)
    assert launched.process.wait(60) == 1
    assert f"cannot listen on {earlier}" in launched.log
    assert "[node" not in launched.log
    assert seen == ur.got == []

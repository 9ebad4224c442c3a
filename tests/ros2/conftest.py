"""`ros` gives real rclpy, and only where its multicast can reach nothing."""

import importlib.util
import socket
import sys

import pytest

from tests.ros2.common import PACKAGES


@pytest.fixture(scope="session")
def ros():
    how = "run `scripts/with-ros2 pytest tests/ros2`"
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip(f"ROS needs a network namespace with loopback alone: {how}")
    if not importlib.util.find_spec("rclpy"):
        pytest.skip(f"rclpy is not installed: {how}")
    sys.path.append(str(PACKAGES))
    return importlib.import_module("tests.ros2.robot")


@pytest.fixture
def drivers(ros):
    return importlib.import_module("tests.ros2.drivers")


@pytest.fixture
def robot(ros, stack):
    return stack.enter_context(ros.Robot())


@pytest.fixture
def node(ros, stack, tmp_path):
    """Starts `freespeed ros2` as a process."""
    return lambda *arguments, **how: stack.enter_context(ros.driver(tmp_path, *arguments, **how))

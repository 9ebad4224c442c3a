"""Drives LeRobot's real SO-101 class, on a bus without motors, and prints where it ends up."""

import json
import sys
import tempfile
from pathlib import Path
from unittest import mock

from lerobot.robots.so_follower import SO101Follower, SO101FollowerConfig, so_follower

from freespeed_client.robots import drive_robot


class Bus:
    is_connected = True

    def __init__(self, port, motors, calibration):
        self.motors, self.positions = motors, dict.fromkeys(motors, 0.0)

    def sync_read(self, register, **options):
        return self.positions

    def sync_write(self, register, positions):
        self.positions = positions


with (
    tempfile.TemporaryDirectory() as folder,
    mock.patch.object(so_follower, "SerialMotorsBus", Bus),
):
    robot = SO101Follower(SO101FollowerConfig(port="none", calibration_dir=Path(folder)))
    drive_robot(robot, sys.argv[1], until=lambda command: command.source_position >= 5)
    print(json.dumps(robot.bus.positions))

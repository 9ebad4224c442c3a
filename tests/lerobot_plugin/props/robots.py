"""LeRobot's own SO-101 class on a bus without motors, and its own PushT. Each logs its actions."""

from unittest import mock

import numpy as np
from gym_pusht.envs import PushTEnv
from lerobot.robots.so_follower import so_follower

from . import note


def bus(port, motors, calibration):
    """The joints go half of the way to their targets on each write."""
    fake = mock.MagicMock(motors=motors, is_connected=False)
    positions = dict.fromkeys(motors, 5.0)

    def write(register, targets):
        note([targets[motor] for motor in motors])
        positions.update({motor: (positions[motor] + targets[motor]) / 2 for motor in motors})

    fake.connect = lambda: setattr(fake, "is_connected", True)
    fake.sync_read, fake.sync_write = lambda *_, **__: dict(positions), write
    return fake


def cameras(configs):
    camera = mock.Mock(height=32, width=32, read_latest=lambda: np.full((32, 32, 3), 99, np.uint8))
    return {"front": camera}


def step(self, action, step=PushTEnv.step):
    note(action.tolist())
    return step(self, action)


so_follower.SerialMotorsBus, so_follower.make_cameras_from_configs = bus, cameras
PushTEnv.step = step

"""LeRobot's own SO-101 class on a bus without motors, and its own PushT. Each logs its actions."""

import os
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
    fake.disconnect = lambda let_go: print(f"the motors {'go limp' if let_go else 'hold'}")
    fake.sync_read, fake.sync_write = lambda *_, **__: dict(positions), write
    return fake


def cameras(configs):
    camera = mock.Mock(height=32, width=32, read_latest=lambda: np.full((32, 32, 3), 99, np.uint8))
    return {"front": camera}


def step(self, action, step=PushTEnv.step):
    note(action.tolist())
    result = step(self, action)
    self.steps = getattr(self, "steps", 0) + 1
    if self.steps == int(os.environ.get("PROPS_SUCCEED_AT", 0)) and self.np_random_seed % 2:
        return *result[:2], True, False, result[4] | {"is_success": True}
    return result


so_follower.SerialMotorsBus, so_follower.make_cameras_from_configs = bus, cameras
PushTEnv.step = step

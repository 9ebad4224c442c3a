"""A task of a user: a cart that lags must round a corner without leaving its lane."""

import gymnasium
import numpy as np

from tests.engine.robots import Servo

HZ, LAG, STEP = 20, 0.25, 0.04
PROFILE = """
version = 1
hz = 20
horizon = 12

[[groups]]
name = "cart"
kind = "position"
columns = [0, 1]
mode = "absolute"
top_step = { length = 0.05 }
max_step = { length = 0.4 }
max_change = { length = 0.1 }
max_jump = { length = 2.0 }
"""


class Cart(gymnasium.Env):
    """Its lane is a quarter of the unit circle. It breaks above `top_speed`."""

    action_space = observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))

    def __init__(self, top_speed=np.inf):
        self.top_speed = top_speed

    def reset(self, *, seed=None, options=None):
        angle = np.random.default_rng(seed).uniform(-0.2, 0)
        self.arm = Servo([np.cos(angle), np.sin(angle)], LAG)
        return self.arm.pose, {"measured_state": self.arm.measure()}

    def step(self, action):
        self.arm.take(action)
        self.arm.run(1 / HZ)
        pose, speed = self.arm.pose, np.linalg.norm(self.arm.speed)
        crashed = abs(np.linalg.norm(pose) - 1) > 0.1 or speed > self.top_speed
        info = {"success": pose[0] < 0 and not crashed, "measured_state": self.arm.measure()}
        return pose, 0.0, crashed, False, info


def env():
    return Cart()


def frail_env():
    return Cart(top_speed=1.9 * STEP * HZ)


def policy():
    def plan(pose):
        angles = np.arctan2(pose[1], pose[0]) + STEP * (LAG * HZ + 0.5 + np.arange(24))
        return np.column_stack((np.cos(angles), np.sin(angles)))

    return plan

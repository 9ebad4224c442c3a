import contextlib
import time

import numpy as np

from freespeed_client import ClientError, PolicyClient
from tests.support import ROOT, eventually, in_background

DEPLOY, PACKAGES = ROOT / "deploy" / "ros2", ROOT / "tests" / "ros2" / "packages"
ARM = {
    "groups__joints__topic": "/arm/commands",
    "groups__gripper__topic": "/hand/commands",
    "states": ["state=joints,gripper"],
}
PAN = "shoulder_pan_joint"

BASE = """
version = 1
hz = 20
horizon = 10

[[groups]]
name = "linear"
kind = "position"
columns = [0, 1]
mode = "velocity"
top_step = { length = 0.5 }
max_acceleration = { length = 2.0 }

[[groups]]
name = "turn"
kind = "joints"
columns = [2]
mode = "velocity"
top_step = { per_axis = 1.0 }
"""


def cruise(observation):
    return np.tile([0.4, -0.1, 0.2], (20, 1))


def cameras(robot):
    """Those of the recipes."""
    robot.camera("/base_camera/image_raw", np.full((48, 64, 3), [9, 8, 7], np.uint8), "bgr8")
    robot.camera("/wrist_camera/image_raw", np.full((64, 64, 3), 200, np.uint8))


def moves_on(robot, by=0.05):
    start = robot.positions[PAN]
    eventually(lambda: robot.positions[PAN] > start + by)


def stays_silent(got):
    time.sleep(0.1)  # For what is on its way.
    count = len(got)
    time.sleep(0.3)
    return len(got) == count


def answer_with(stack, address, predict, **options):
    """Be the policy until the test ends. Returns the list of observations."""
    policy, seen = stack.enter_context(PolicyClient(address, **options)), []

    def noting(observation):
        seen.append(observation)
        return predict(observation)

    def serve():
        with contextlib.suppress(ClientError):
            policy.serve(noting)

    in_background(serve)
    return seen

import contextlib

import numpy as np

from freespeed_client import ClientError, PolicyClient
from tests.support import in_background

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

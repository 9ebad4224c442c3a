"""Policies whose rows show which inference they came from, and their clients' observations."""

import numpy as np

from freespeed.motion.profile_files import load_profile, validate_profile
from tests.adapters.common import Policy


def unlimited(name):
    """That profile without its robot's own limits, so that joints can go on and on, steadily."""
    fields = load_profile(name).fields()
    for limit in ("bounds", "max_acceleration", "max_jerk"):
        fields["groups"][0].pop(limit, None)
    return validate_profile(fields, name)


JOINTS = unlimited("droid-joints")


class Numbered(Policy):
    """For `libero`: a straight line in x, at 0.1 a step times the number of the inference."""

    def __call__(self, observation):
        super().__call__(observation)
        return np.tile([0.1 * len(self.seen), 0, 0, 0, 0, 0, 1], (10, 1))


def inference_of(reply):
    return round(10 * reply["actions"][0, 0])


def libero(x=0.0, prompt="stack"):
    return {"observation/state": np.array([x, 0, 0, 3, 0, 0, 0.04, -0.04]), "prompt": prompt}


class Reaching(Policy):
    """For `JOINTS`: every joint goes on from where it is, 0.02 a step, the gripper closed."""

    def __call__(self, observation):
        super().__call__(observation)
        joints = observation["observation/joint_position"] + 0.02 * np.arange(1, 17)[:, None]
        return np.column_stack([joints, np.ones(16)])


def droid(joints):
    return {
        "observation/joint_position": np.zeros(7) + joints,
        "observation/gripper_position": np.array([0.7]),
        "prompt": "reach",
    }

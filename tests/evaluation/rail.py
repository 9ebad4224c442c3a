"""A task of a user, small enough to work out on paper: a point, 24 steps from its goal."""

import os
from pathlib import Path

import gymnasium
import numpy as np

GOAL = 24.0

PROFILE = """
version = 1
hz = 20
horizon = 12

[[groups]]
name = "x"
kind = "position"
columns = [0]
top_step = { length = 4.0 }
"""
INCREMENTS = PROFILE + 'mode = "increment"\n'
TARGETS = PROFILE + 'mode = "absolute"\nmax_jump = { length = 5.0 }\n'


class Rail(gymnasium.Env):
    """A step longer than 3.5 derails it."""

    action_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,))
    observation_space = action_space

    def __init__(self, absolute=False, settle=0, deadline=None):
        self.absolute, self.settle, self.deadline = absolute, settle, deadline

    def reset(self, *, seed=None, options=None):
        self.x, self.arrived, self.actions = 0.0, 0, []
        return np.array([self.x]), {"measured_state": [self.x]}

    def step(self, action):
        self.actions.append(float(action[0]))
        move = action[0] - self.x if self.absolute else action[0]
        self.x += move
        self.arrived += self.x >= GOAL - 1e-6
        derailed = abs(move) > 3.5
        info = {
            "success": self.arrived > self.settle and not derailed,
            "success_steps": self.settle,
            "measured_state": [self.x],
        }
        return np.array([self.x]), 0.0, derailed, len(self.actions) == self.deadline, info


def env():
    return Rail()


def absolute_env():
    return Rail(absolute=True)


def limited_env():
    return gymnasium.wrappers.OrderEnforcing(gymnasium.wrappers.TimeLimit(Rail(), 30))


def impatient_env():
    return Rail(deadline=30)


def chatty_env():
    os.write(1, b"simulator 1.0 starting\n")
    return Rail()


def steps(observation):
    return np.ones((24, 1))


def targets(observation):
    return observation + np.arange(1.0, 25)[:, None]


def policy():
    return steps


def absolute_policy():
    return targets


def trained_policy():
    step = float(Path("weights.txt").read_text())
    return lambda observation: np.full((24, 1), step)


def noisy_policy():
    return lambda observation: np.random.uniform(0.5, 1, (24, 1))


def unseeded_policy():
    return lambda observation: np.random.default_rng().uniform(0.5, 1, (24, 1))


def wide_policy():
    return lambda observation: np.ones((24, 3))


def broken_policy():
    return lambda observation: {}["image"]


def dying_policy():
    """Dies, as for lack of memory, off the positions that 1× replans at, while `fault` exists."""

    def plan(observation):
        if observation[0] % 12 and Path("fault").exists():
            os._exit(9)
        return steps(observation)

    return plan

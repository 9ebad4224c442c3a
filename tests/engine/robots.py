"""Arms that do not follow their targets perfectly."""

import math
from collections import deque

import numpy as np

from freespeed.motion.space import Space

FLAWS = ("lag", "sag", "top_speed", "noise")


class Arm:
    """`lag` is in seconds, `top_speed` in top steps a policy period, and `sag` and `noise` are
    steps. It sticks while `stuck`, and column 0 goes no further than `wall`.
    """

    def __init__(self, profile, pose, lag=0.0, sag=0.0, top_speed=math.inf, noise=0.0, seed=0):
        self.space, self.rng = Space(profile), np.random.default_rng(seed)
        self.lag, self.top_speed = lag, top_speed
        self.sag, self.noise = (size * self.space.target_mask for size in (sag, noise))
        self.stuck, self.wall = False, math.inf
        self.put(pose)

    @classmethod
    def random(cls, rng, profile, pose):
        """One with some flaws, each well inside what max_jump allows for."""
        top = min((g.top_step.length or g.top_step.per_axis) for g in profile.groups if g.moves)
        sizes = (rng.choice([0.05, 0.3]), top * rng.uniform(-1, 1), rng.choice([0.2, 1]), top / 50)
        flaws = {flaw: size for flaw, size in zip(FLAWS, sizes, strict=True) if rng.random() < 0.35}
        return cls(profile, pose, **flaws, seed=rng.integers(2**32))

    def put(self, pose):
        """Move it by hand. It stays there until it gets a command."""
        self.pose = self._goal = list(map(float, pose))

    def take(self, action):
        self._goal = self.space.moved(action, -self.sag) if self.sag.any() else list(action)

    def run(self, seconds):
        if self.stuck or self.pose == self._goal:
            return
        share = 1 - math.exp(-seconds / self.lag) if self.lag else 1.0
        if self.top_speed < math.inf:
            way = self.space.top_step.size(self.space.gap(self.pose, self._goal))
            share = min(share, self.top_speed * seconds * self.space.profile.hz / (way or 1))
        self.pose = self.space.between(self.pose, self._goal, share)
        self.pose[0] = min(self.pose[0], self.wall)

    def measure(self):
        if not self.noise.any():
            return self.pose
        return self.space.moved(self.pose, self.noise * self.rng.uniform(-1, 1, len(self.pose)))


class Servo:
    """A critically damped arm, in continuous time. Its columns are plain numbers.

    It trails a ramp by `lag` seconds. Increments set a goal from where it is, as robosuite's do,
    through the matrix `coupling`.
    """

    def __init__(self, pose, lag, increments=False, coupling=None, sag=0.0, noise=0.0):
        self.pose, self.lag, self.increments = np.array(pose, float), lag, increments
        self.coupling = np.eye(len(pose)) if coupling is None else np.array(coupling)
        self.speed, self.goal = np.zeros(len(pose)), self.pose.copy()
        self.sag, self.noise, self.rng = sag, noise, np.random.default_rng(99)
        self.stuck, self.poses = False, []

    def take(self, action):
        self.goal = self.pose + self.coupling @ action if self.increments else np.array(action)

    def run(self, seconds):
        if not self.stuck:
            rate, gap = 2 / self.lag, self.pose - self.goal
            push, decay = self.speed + rate * gap, math.exp(-rate * seconds)
            self.pose = self.goal + (gap + push * seconds) * decay
            self.speed = (self.speed - rate * push * seconds) * decay
        self.poses.append(self.pose)

    def measure(self):
        return (self.pose - self.sag + self.noise * self.rng.normal(size=len(self.pose))).tolist()


class Plant:
    """A `Servo` with the flaws of a real arm, and fingers. Times are in seconds.

    It ignores the last `friction` of the way to its goal. Column 0 goes no further than `wall`, and
    past `load` it pushes something that gives way slowly. With `fingers`, the last column takes
    that long from 0 to 1. Increments are added to its goal.
    """

    step, pushing_lag = 0.005, 0.6

    def __init__(self, pose, lag, **flaws):
        self.delay = self.friction = self.noise = self.fingers = 0.0
        self.top_speed = self.wall = self.load = math.inf
        self.lag, self.increments = lag, False
        assert flaws.keys() <= vars(self).keys()
        vars(self).update(flaws)
        self.pose, self.speed = list(map(float, pose)), [0.0] * len(pose)
        self.goal = self._told = list(self.pose)
        self._now, self._mail, self._dice = 0.0, deque(), np.random.default_rng(99)
        self._poses, self._goals = [], []

    @property
    def poses(self):
        """After each `run`."""
        return np.array(self._poses)

    @property
    def goals(self):
        """After each `take`."""
        return np.array(self._goals)

    def put(self, pose):
        """Move it by hand."""
        self._mail.clear()
        self.pose, self.goal, self._told = list(pose), list(pose), list(pose)

    def take(self, action):
        arm = (len(action) - bool(self.fingers)) * self.increments
        self._told = [x + self._told[c] * (c < arm) for c, x in enumerate(action)]
        self._mail.append((self._now + self.delay, self._told))
        self._goals.append(self._told)

    def run(self, seconds):
        count = math.ceil(seconds / self.step - 1e-9)
        for _ in range(count):
            while self._mail and self._mail[0][0] < self._now + self.step / 2:
                self.goal = self._mail.popleft()[1]
            self._now += seconds / count
            self._move(seconds / count)
        self._poses.append(list(self.pose))

    def measure(self):
        return (self.pose + self.noise * self._dice.normal(size=len(self.pose))).tolist()

    def _move(self, seconds):
        pose, top = self.pose, self.top_speed
        for column in range(len(pose) - bool(self.fingers)):
            rate = 2 / (self.pushing_lag if not column and pose[0] > self.load else self.lag)
            gap = pose[column] - self.goal[column]
            gap -= _within(gap, self.friction)
            push, decay = self.speed[column] + rate * gap, math.exp(-rate * seconds)
            pose[column] += _within((gap + push * seconds) * decay - gap, top * seconds)
            self.speed[column] = _within((self.speed[column] - rate * push * seconds) * decay, top)
        if pose[0] > self.wall:
            pose[0], self.speed[0] = self.wall, 0.0
        if self.fingers:
            pose[-1] += _within(self.goal[-1] - pose[-1], seconds / self.fingers)


def _within(value, bound):
    return max(-bound, min(bound, value))

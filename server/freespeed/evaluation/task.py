"""An environment and a policy: named, so that any process can make them, and made."""

import importlib
import os
import random
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from freespeed.engine.engine import Engine
from freespeed.engine.events import Remember
from freespeed.engine.learnt import Learnt
from freespeed.errors import FreeSpeedError, require
from freespeed.evaluation.cells import Cell
from freespeed.evaluation.episode import EpisodeResult, Policy, run_episode
from freespeed.evaluation.learning import WARM_UP_SEEDS
from freespeed.evaluation.random_factor import seeded_rule
from freespeed.motion.profile import Profile
from freespeed.motion.profile_files import ProfileLike, load_profile
from freespeed.sim.task import SUCCESS_STEPS

EMBEDDED_ENV = "freespeed.sim:make_env"
EMBEDDED_POLICY = "freespeed.sim:make_policy"
EMBEDDED_PROFILE = Path(__file__).parent.parent / "sim" / "profile.toml"
MAX_STEPS = 400


@dataclass(frozen=True)
class Task:
    """A policy in a simulator. By default it is the embedded task, which stacks a cube.

    Attributes:
        env: `module:factory`, for a function that makes a Gymnasium environment. The info of each
            step must hold "is_success" or "success".
        policy: `module:factory`, for a function that makes a callable from an observation to a
            chunk of shape (rows, columns).
        profile: What the columns mean: a built-in name, a TOML file or a `Profile`.
        max_steps: The budget at 1× and above; by default the environment's TimeLimit, or else 400.
        settle_steps: The steps that a success must last before the environment reports it; by
            default `info["success_steps"]`.
    """

    env: str = EMBEDDED_ENV
    policy: str = EMBEDDED_POLICY
    profile: ProfileLike = EMBEDDED_PROFILE
    max_steps: int | None = None
    settle_steps: int | None = None

    def __post_init__(self) -> None:
        if self.max_steps is not None and self.max_steps < 1:
            raise FreeSpeedError(f"max-steps must be 1 or more, not {self.max_steps}")
        if self.settle_steps is not None and self.settle_steps < 0:
            raise FreeSpeedError(f"settle-steps must be 0 or more, not {self.settle_steps}")


class Job(NamedTuple):
    """One episode to run."""

    profile: Profile
    cell: Cell
    seed: int
    learnt: Learnt = ()
    """What its engine knows of the robot beforehand. `Runner` fills it in from the warm-up."""


class Rig:
    """A task's environment and policy, made once and used for many episodes."""

    def __init__(self, task: Task) -> None:
        self.task, self.profile = task, load_profile(task.profile)
        gymnasium = require("gymnasium", "eval")
        self.factories = _find(task.env), _find(task.policy)
        with _blaming(f"making the environment {task.env}"):
            self.env = self.factories[0]()
        if not isinstance(self.env, gymnasium.Env):
            raise FreeSpeedError(
                f"{task.env} gave a {type(self.env).__name__}, not a Gymnasium environment"
            )
        shape = getattr(getattr(self.env, "action_space", None), "shape", None)
        if shape not in (None, (self.profile.width,)):
            raise FreeSpeedError(
                f"{task.env} takes actions of shape {shape}, and profile {self.profile.name} "
                f"has {self.profile.width} columns"
            )
        with _blaming(f"making the policy {task.policy}"):
            self.policy: Policy = self.factories[1]()
        if not callable(self.policy):
            raise FreeSpeedError(
                f"{task.policy} gave a {type(self.policy).__name__}, not a callable policy"
            )
        limit = _lift_time_limits(self.env, gymnasium)
        self.max_steps = task.max_steps or limit or MAX_STEPS
        embedded = task.env == EMBEDDED_ENV and task.settle_steps is None
        self.settle_steps = SUCCESS_STEPS if embedded else task.settle_steps

    def run(
        self,
        job: Job,
        policy: Policy | None = None,
        engine: Engine | None = None,
        began: float = 0.0,
    ) -> EpisodeResult:
        """One episode, with the task's policy and a new engine unless others are given."""
        profile, cell, seed, learnt = job
        # Pairs the noise of policies and environments that draw from the global generators.
        random.seed(seed)
        np.random.seed(seed)
        if torch := sys.modules.get("torch"):
            torch.manual_seed(seed)
        if engine is None:
            engine = Engine(profile, seeded_rule(cell.rule, profile, seed), cell.rates[0])
            engine.handle(began, Remember(learnt))
        policy, warms_up = self.policy if policy is None else policy, seed in WARM_UP_SEEDS
        which = f"warm-up episode {WARM_UP_SEEDS.index(seed) + 1}" if warms_up else "the episode"
        terms = (cell.rule, cell.rate, seed, cell.budget(self.max_steps), cell.latency)
        # No option names a warm-up's seed, so every fault in one says where it was.
        with _blaming(f"{which} of {cell.rule} at rate {cell.rate} with seed {seed}", warms_up):
            episode = run_episode(
                self.env, policy, profile, *terms, self.settle_steps, engine, began
            )
        return replace(episode, learnt=engine.learnt) if warms_up else episode


def _find(name: str) -> Any:
    module, _, attribute = name.partition(":")
    if not (module and attribute):
        raise FreeSpeedError(f"{name!r} is not module:factory, as in {EMBEDDED_ENV}")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        return reduce(getattr, attribute.split("."), importlib.import_module(module))
    except Exception as error:
        raise FreeSpeedError(f"cannot load {name}: {_one_line(error)}") from error


def _lift_time_limits(env: Any, gymnasium: Any) -> int | None:
    """Take away the TimeLimits, which would cut slow episodes short. Returns the lowest."""
    limits = []
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            limits.append(int(env._max_episode_steps))
            env._max_episode_steps = sys.maxsize
        env = env.env
    return min(limits, default=None)


@contextmanager
def _blaming(work: str, ours_too: bool = False) -> Iterator[None]:
    """Turn a fault in the user's code into one line that says where it was."""
    try:
        yield
    except FreeSpeedError as error:
        if ours_too:
            raise FreeSpeedError(f"{work} failed: {error}") from error
        raise
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        raise FreeSpeedError(
            f"{work} failed at {frame.filename}:{frame.lineno}: {_one_line(error)}"
        ) from error


def _one_line(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())

"""The embedded closed-loop task: a pick-and-stack scene and a small learned policy."""

from __future__ import annotations

from typing import TYPE_CHECKING

from freespeed.errors import require
from freespeed.sim.policy import StackPolicy

if TYPE_CHECKING:
    from freespeed.sim.env import StackEnv


def make_env() -> StackEnv:
    """The pick-and-stack Gymnasium environment. It needs the `sim` extra."""
    env: StackEnv = require("freespeed.sim.env", "sim").StackEnv()
    return env


def make_policy() -> StackPolicy:
    """The policy that ships with the task."""
    return StackPolicy()

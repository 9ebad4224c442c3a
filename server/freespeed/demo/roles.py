"""The policy and the simulated robot, each an ordinary client of a sidecar."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

from freespeed.errors import FreeSpeedError
from freespeed.sim.env import StackEnv
from freespeed.sim.policy import StackPolicy
from freespeed.sim.task import Observation, Vector
from freespeed_client import Command, DriverClient, PolicyClient

LATENCY = 100.0
"""The milliseconds that the policy takes for a reply, as a large one does."""
OWN_HOLDS = ("expired", "disconnected")
"""The reasons of the holds that a driver's client makes when no command comes."""


@contextmanager
def serving(
    policy: StackPolicy, client: PolicyClient, on_end: Callable[[], object]
) -> Iterator[None]:
    """Answer requests late, on a thread. A failure calls `on_end`, and is raised on leaving."""

    def infer(observation: Observation) -> Vector:
        time.sleep(LATENCY / 1000)
        try:
            return policy(observation)
        except KeyError:
            raise FreeSpeedError("the sidecar's driver is no longer the simulated robot") from None

    with ThreadPoolExecutor(1, "policy") as pool:
        served = pool.submit(client.serve, infer)
        served.add_done_callback(lambda _: on_end())
        try:
            yield
        finally:
            client.close()
            served.result()


def drive(
    env: StackEnv, driver: DriverClient, seed: int, waits: bool = False
) -> Iterator[tuple[Command, bool]]:
    """Set up a scene and execute commands in it. Yields each, and whether the stack now stands.

    Without an action the arm is told nothing, but the world goes on, unless it `waits` as in eval.
    """
    observation, info = env.reset(seed=seed)
    success = False
    while True:
        command = driver.step(state=info["measured_state"], observation=observation)
        if command.action is not None or not waits:
            still = np.append(np.zeros(6), observation["gripper"][1])
            observation, _, success, _, info = env.step(
                still if command.action is None else command.action
            )
        yield command, success

"""The policy and the simulated robot, each an ordinary client of a sidecar."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

from freespeed.errors import FreeSpeedError
from freespeed.sim.env import StackEnv
from freespeed.sim.policy import StackPolicy
from freespeed.sim.task import Observation, Vector
from freespeed_client import Command, DriverClient, PolicyClient


@contextmanager
def serving(
    policy: StackPolicy, client: PolicyClient, on_end: Callable[[], object]
) -> Iterator[None]:
    """Answer requests in the background. A failure calls `on_end`, and is raised on leaving."""

    def infer(observation: Observation) -> Vector:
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


def drive(env: StackEnv, driver: DriverClient, seed: int) -> Iterator[tuple[Command, bool]]:
    """Set up a scene and execute commands in it. Yields each, and whether the stack now stands."""
    observation, info = env.reset(seed=seed)
    while True:
        command = driver.step(state=info["measured_state"], observation=observation)
        # Without an action the arm is told nothing, but the world goes on.
        still = np.append(np.zeros(6), observation["gripper"][1])
        observation, _, success, _, info = env.step(
            still if command.action is None else command.action
        )
        yield command, success

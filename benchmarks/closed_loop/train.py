"""Regenerate the policies' weights: `python -m benchmarks.closed_loop.train [POLICY ...]`."""

import sys

import numpy as np
from tqdm import trange

from benchmarks.closed_loop import policies, tasks
from benchmarks.closed_loop.demonstrations import Demonstration, demonstrate
from benchmarks.closed_loop.policies import CHUNK_ROWS, Encoding
from freespeed.sim.fit import fit_flow
from freespeed_client import History

DEMONSTRATIONS = 160


def record(task: tasks.Task) -> list[Demonstration]:
    """The scripted demonstrations that succeed, on the seeds from 0."""
    attempts = (demonstrate(task, seed) for seed in trange(DEMONSTRATIONS, desc=task.scene))
    return [attempt for attempt in attempts if attempt.succeeded]


def fit(encoding: Encoding, demonstrations: list[Demonstration]) -> float:
    """Train on every window that holds no disturbance, write the weights and return the loss."""
    conditioning, chunks = [], []
    for demonstration in demonstrations:
        actions = np.pad(demonstration.actions, ((0, CHUNK_ROWS), (0, 0)), mode="edge")
        observations = demonstration.observations
        if encoding.history:
            history = History(encoding.history)
            observations = [history.add(each, step) for step, each in enumerate(observations)]
        for step, observation in enumerate(observations):
            window = slice(step, step + CHUNK_ROWS)
            if not any(demonstration.disturbed[window]):
                conditioning.append(encoding.features(observation))
                chunks.append(actions[window] - encoding.origin(observation))
    return fit_flow(
        conditioning,
        chunks,
        encoding.weights,
        seed=0,
        steps=16_000 if encoding.takes_joints else 10_000,
        conditioning_noise=0.03 if encoding.takes_joints else 0.08,
    )


def main() -> None:
    for make_task, encoding in [
        (tasks.can, policies.CAN),
        (tasks.can, policies.CAN2),
        (tasks.stack, policies.STACK),
        (tasks.stack_joints, policies.STACK_JOINTS),
    ]:
        if encoding.name not in (sys.argv[1:] or [encoding.name]):
            continue
        demonstrations = record(make_task())
        loss = fit(encoding, demonstrations)
        print(f"{encoding.name}: {len(demonstrations)} demonstrations, loss {loss:.4f}")


if __name__ == "__main__":
    main()

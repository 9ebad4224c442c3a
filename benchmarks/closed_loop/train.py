"""Regenerate the policies' weights: `python -m benchmarks.closed_loop.train`."""

import numpy as np
from tqdm import trange

from benchmarks.closed_loop import policies, tasks
from benchmarks.closed_loop.demonstrations import Demonstration, demonstrate
from benchmarks.closed_loop.policies import CHUNK_ROWS, Encoding
from freespeed.sim.fit import fit_flow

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
        for step, observation in enumerate(demonstration.observations):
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
        (tasks.stack, policies.STACK),
        (tasks.stack_joints, policies.STACK_JOINTS),
    ]:
        demonstrations = record(make_task())
        loss = fit(encoding, demonstrations)
        print(f"{encoding.name}: {len(demonstrations)} demonstrations, loss {loss:.4f}")


if __name__ == "__main__":
    main()

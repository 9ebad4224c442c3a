"""Regenerate the weights: `python -m benchmarks.closed_loop.meta_world.train [TASK ...]`."""

import sys
from itertools import pairwise

import numpy as np
import torch
from metaworld.policies import ENV_POLICY_MAP
from torch.nn.functional import mse_loss, silu
from tqdm import trange

from benchmarks.closed_loop.meta_world import NAMES
from benchmarks.closed_loop.meta_world.policies import CHUNK_ROWS, WEIGHTS
from benchmarks.closed_loop.meta_world.tasks import Task
from freespeed.sim.flow import Floats, time_features

DEMONSTRATIONS = 100
MAX_STEPS = 260
STEPS_AFTER_SUCCESS = 10
MOVE_UNIT = 0.01
"""The metres that the target moves for an action of 1 in the suite's units."""
ROW_SCALE = np.array([0.006, 0.006, 0.006, 0.7], np.float32)
UPDATES, BATCH, WIDTH, LEARNING_RATE = 3000, 192, 160, 4e-3
LAST_TIME = 0.85
"""Of the flow. Sampling never asks the network about a time after 0.8."""


def demonstrate(task: Task, seed: int) -> tuple[Floats, Floats] | None:
    """The observations and actions of the suite's own script, with some noise. None if it fails."""
    observation, _ = task.reset(seed=seed)
    script, rng = ENV_POLICY_MAP[f"{task.name}-v3"](), np.random.default_rng(seed)
    speed, move, noise = rng.uniform(0.85, 1), np.zeros(3), np.zeros(3)
    observations, actions, last_step = [], [], None
    for step in range(MAX_STEPS):
        wanted = script.get_action(task.suite_observation.copy())
        noise = 0.8 * noise + 0.04 * rng.normal(size=3)
        move += 0.8 * (speed * np.clip(wanted[:3], -1, 1) + noise - move)
        observations.append(observation)
        observation, _, success, _, _ = task.step(
            np.append(task.target + MOVE_UNIT * move, wanted[3])
        )
        actions.append(np.append(task.target, np.clip(wanted[3], -1, 1)))
        if success and last_step is None:
            last_step = step + STEPS_AFTER_SUCCESS
        if step == last_step:
            break
    return None if last_step is None else (np.array(observations), np.array(actions, np.float32))


def chunks_of(observations: Floats, actions: Floats) -> Floats:
    """For each step, the rows that follow it, as the network gives them."""
    ahead = np.arange(len(actions))[:, None] + np.arange(CHUNK_ROWS)
    rows = actions[ahead.clip(max=len(actions) - 1)]
    rows[..., :3] = np.diff(rows[..., :3], axis=1, prepend=observations[:, None, :3])
    return rows.reshape(len(actions), -1)


def fit(name: str, observations: Floats, chunks: Floats) -> float:
    """Train the network that `Policy` runs, write its weights and return the last loss."""
    arrays = {
        "xm": observations.mean(axis=0),
        "xs": np.maximum(observations.std(axis=0), 0.01),
        "ym": chunks.mean(axis=0),
        "ys": np.tile(ROW_SCALE, CHUNK_ROWS),
    }
    inputs = torch.tensor((observations - arrays["xm"]) / arrays["xs"])
    targets = torch.tensor((chunks - arrays["ym"]) / arrays["ys"])

    torch.manual_seed(0)
    time_size = time_features(np.zeros(1, np.float32)).size
    sizes = [inputs.shape[1] + targets.shape[1] + time_size, WIDTH, WIDTH, WIDTH, targets.shape[1]]
    layers = torch.nn.ModuleList(torch.nn.Linear(*pair) for pair in pairwise(sizes))
    first, *residual, last = layers
    optimiser = torch.optim.AdamW(layers.parameters(), weight_decay=1e-4, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, LEARNING_RATE, total_steps=UPDATES, pct_start=0.03
    )
    for _ in range(UPDATES):
        picked = torch.randint(len(inputs), (BATCH,))
        clean, time = targets[picked], torch.rand(BATCH, 1) * LAST_TIME
        noisy = time * clean + (1 - time) * torch.randn_like(clean)
        features = torch.from_numpy(time_features(time[:, 0].numpy()))
        values = silu(first(torch.cat([inputs[picked], noisy * time, features], dim=1)))
        for layer in residual:
            values = values + silu(layer(values))
        loss = mse_loss(last(values), clean)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()

    for index, layer in enumerate(layers):
        arrays[f"w{index}"] = layer.weight.detach().half().numpy()
        arrays[f"b{index}"] = layer.bias.detach().half().numpy()
    np.savez_compressed(WEIGHTS / f"{name}.npz", **arrays)
    return float(loss.item())


def main() -> None:
    torch.set_num_threads(1)
    for name in sys.argv[1:] or NAMES:
        task = Task(name)
        attempts = (demonstrate(task, seed) for seed in trange(DEMONSTRATIONS, desc=name))
        demonstrations = [attempt for attempt in attempts if attempt]
        observations = np.concatenate([seen for seen, _ in demonstrations])
        chunks = np.concatenate([chunks_of(*demonstration) for demonstration in demonstrations])
        loss = fit(name, observations, chunks)
        print(f"{name}: {len(demonstrations)} scripted demonstrations, loss {loss:.4f}")


if __name__ == "__main__":
    main()

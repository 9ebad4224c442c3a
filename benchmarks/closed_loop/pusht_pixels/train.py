"""Regenerate the weights: `python -m benchmarks.closed_loop.pusht_pixels.train`.

The encoder is trained first, to predict the chunk, with an auxiliary loss that draws eight of its
keypoints to the block's corners. It is then frozen, and the flow is trained on its keypoints.
"""

import sys

import numpy as np
import torch
from torch import nn
from tqdm import trange

from benchmarks.closed_loop.pusht import SIDE
from benchmarks.closed_loop.pusht_pixels import demonstrations, policy
from benchmarks.closed_loop.pusht_pixels.demonstrations import Steps
from freespeed.sim.fit import fit_flow

ENCODER_UPDATES, BATCH, LEARNING_RATE = 12_000, 32, 4e-3
HEAD_UPDATES = 40_000
CHUNK_UNIT, CORNER_UNIT = 100.0, 10.0
"""The errors, on the table, that count as 1 in the encoder's loss."""


def fit_encoder(steps: Steps) -> float:
    """Write the encoder's weights, and return the corners' mean error at the end of training."""
    torch.manual_seed(0)
    layers, channels = [], 3
    for layer in policy.CONVOLUTIONS:
        layers.append(nn.Conv2d(channels, *layer))
        channels = layer.channels
    encoder = nn.Sequential(*[module for layer in layers for module in (layer, nn.ReLU())][:-1])
    encoder.to(memory_format=torch.channels_last)
    # The regressor only shapes the keypoints. It would average the demonstrators' choices.
    regressor = nn.Sequential(
        nn.Linear(2 * channels + 2, 256),
        nn.SiLU(),
        nn.Linear(256, 256),
        nn.SiLU(),
        nn.Linear(256, 2 * policy.CHUNK_ROWS),
    )
    optimiser = torch.optim.AdamW([*encoder.parameters(), *regressor.parameters()], fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, LEARNING_RATE, total_steps=ENCODER_UPDATES, pct_start=0.05
    )
    cells, rng, errors = torch.from_numpy(policy.CELLS), np.random.default_rng(0), []
    for _ in trange(ENCODER_UPDATES, desc="encoder"):
        picked = rng.integers(len(steps.pixels), size=BATCH)
        pusher, corners, chunks = (
            torch.from_numpy(each[picked]) for each in (steps.pusher, steps.corners, steps.chunks)
        )
        frames = torch.from_numpy(policy.darkness(steps.pixels[picked])).permute(0, 3, 1, 2)
        with torch.autocast("cpu", torch.bfloat16):
            heat = encoder(frames)
        # Shares below this are too small to matter, and as denormal numbers they are very slow.
        heat = heat.float().flatten(2)
        keypoints = (heat - heat.amax(2, keepdim=True).detach()).clamp(min=-30).softmax(2) @ cells
        places = torch.cat([pusher, keypoints.flatten(1)], dim=1)
        predicted = regressor((places - SIDE / 2) / CHUNK_UNIT).view_as(chunks)
        error = (keypoints[:, : corners.shape[1]] - corners).norm(dim=2).mean()
        loss = nn.functional.l1_loss(predicted, chunks / CHUNK_UNIT) + error / CORNER_UNIT
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(encoder.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        errors.append(error.item())

    arrays = {
        f"{name}_{index}": values.detach().half().contiguous().numpy()
        for index, layer in enumerate(layers)
        for name, values in layer.named_parameters()
    }
    np.savez_compressed(policy.ENCODER_WEIGHTS, **arrays)
    return float(np.mean(errors[-100:]))


def fit_head(steps: Steps) -> float:
    """Write the flow's weights, for the keypoints of the stored encoder, and return the loss."""
    keypoints = map(policy.Encoder(), steps.pixels)
    conditioning = list(map(policy.features, keypoints, steps.pusher))
    return fit_flow(
        conditioning,
        steps.chunks,
        policy.HEAD_WEIGHTS,
        seed=0,
        steps=HEAD_UPDATES,
        conditioning_noise=0.1,
        kept_vectors=0,
    )


def main() -> None:
    if not demonstrations.FILE.is_file():
        sys.exit(f"FREESPEED_TEST_DATA names no folder with {demonstrations.FILE.name}")
    torch.set_num_threads(1)
    steps = demonstrations.load()
    print(f"encoder: the corners are off by {fit_encoder(steps):.1f} of the table's {SIDE}")
    print(f"head: loss {fit_head(steps):.4f}")


if __name__ == "__main__":
    main()

"""Train the network that `FlowPolicy` runs. This is the only module that needs torch."""

from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from freespeed.errors import FreeSpeedError
from freespeed.sim.flow import Floats, time_features


def _scale(deviation: Floats) -> Floats:
    """Leave a column that hardly varies unscaled, so that its jitter is not magnified."""
    return np.where(deviation > 1e-4, deviation, 1).astype(np.float32)


def fit_flow(
    conditioning: ArrayLike,
    chunks: ArrayLike,
    path: str | Path,
    *,
    seed: int,
    steps: int,
    width: int = 256,
    depth: int = 4,
    batch: int = 256,
    learning_rate: float = 2e-3,
    conditioning_noise: float = 0.01,
    kept_vectors: int = 8000,
) -> float:
    """Fit N × T × D `chunks` given N × k `conditioning`, and write the policy to `path` (.npz).

    `conditioning_noise` is added to the inputs while training, in standard deviations. At most
    `kept_vectors` conditioning vectors are stored, for measuring distribution shift.
    Returns the mean loss over the last 100 steps.
    """
    vectors = np.asarray(conditioning, dtype=np.float32)
    rows = np.asarray(chunks, dtype=np.float32)
    if vectors.ndim != 2 or rows.ndim != 3 or len(vectors) != len(rows):
        raise FreeSpeedError(
            f"training needs N × k conditioning and N × T × D chunks, "
            f"not {vectors.shape} and {rows.shape}"
        )
    mean, scale = vectors.mean(axis=0), _scale(vectors.std(axis=0))
    chunk_mean = rows.mean(axis=0)
    chunk_scale = _scale(rows.std(axis=(0, 1)))
    vectors = (vectors - mean) / scale
    inputs = torch.from_numpy(vectors)
    targets = torch.from_numpy((rows - chunk_mean) / chunk_scale).flatten(1)

    torch.manual_seed(seed)
    time_size = time_features(np.zeros(1, dtype=np.float32)).size
    sizes = [inputs.shape[1] + targets.shape[1] + time_size, *[width] * depth, targets.shape[1]]
    layers = [torch.nn.Linear(*pair) for pair in pairwise(sizes)]
    network = torch.nn.Sequential(*[m for layer in layers for m in (layer, torch.nn.SiLU())][:-1])
    optimiser = torch.optim.AdamW(network.parameters(), learning_rate, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, learning_rate, total_steps=steps, pct_start=0.05
    )
    losses = []
    for _ in range(steps):
        picked = torch.randint(len(inputs), (batch,))
        given, clean = inputs[picked], targets[picked]
        given += conditioning_noise * torch.randn_like(given)
        # Times near 0 are drawn more often: there the network must rely on the conditioning.
        time = torch.rand(batch) ** 2
        noisy = torch.lerp(torch.randn_like(clean), clean, time[:, None])
        features = torch.from_numpy(time_features(time.numpy()))
        predicted = network(torch.cat([given, noisy, features], dim=1))
        loss = torch.nn.functional.mse_loss(predicted, clean)
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        schedule.step()
        losses.append(loss.item())

    kept = np.random.default_rng(seed).permutation(len(vectors))[:kept_vectors]
    arrays: dict[str, Any] = {
        "conditioning_mean": mean,
        "conditioning_scale": scale,
        "chunk_mean": chunk_mean,
        "chunk_scale": chunk_scale,
        "training_conditioning": vectors[kept].astype(np.float16),
    }
    for index, layer in enumerate(layers):
        arrays[f"weight_{index}"] = layer.weight.detach().half().numpy()
        arrays[f"bias_{index}"] = layer.bias.detach().numpy()
    np.savez_compressed(path, **arrays)
    return float(np.mean(losses[-100:]))

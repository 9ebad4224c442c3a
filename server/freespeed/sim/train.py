"""Regenerate the embedded policy's weights: `python -m freespeed.sim.train`."""

from pathlib import Path

import typer

from freespeed.errors import require
from freespeed.sim import make_env
from freespeed.sim.policy import WEIGHTS, features


def train(output: Path = WEIGHTS, episodes: int = 1200, steps: int = 20_000, seed: int = 0) -> None:
    """Record scripted demonstrations and fit the pick-and-stack policy to them."""
    fit_flow = require("freespeed.sim.fit", "train").fit_flow
    demonstrate = require("freespeed.sim.demonstrator", "train").demonstrate
    env = make_env()
    conditioning, chunks = [], []
    # Scenes are numbered from a million, clear of the seeds that evaluations use.
    first = 1_000_000 + seed * episodes
    for scene in range(first, first + episodes):
        for observation, chunk in demonstrate(env, scene):
            conditioning.append(features(observation))
            chunks.append(chunk)
    typer.echo(f"Recorded {len(chunks)} chunks in {episodes} episodes. Training...")
    loss = fit_flow(conditioning, chunks, output, seed=seed, steps=steps)
    typer.echo(f"Wrote {output}; final loss {loss:.4f}.")


if __name__ == "__main__":
    typer.run(train)

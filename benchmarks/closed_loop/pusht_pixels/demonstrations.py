"""People's demonstrations of PushT, from Diffusion Policy (Chi et al.), with rendered frames.

They are not part of this project: `pusht-demonstrations.npz` lies in the folder
FREESPEED_TEST_DATA. It holds `state` (pusher x, y; block x, y, angle), `action` and `episode_ends`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from benchmarks.closed_loop import pusht
from benchmarks.closed_loop.pusht_pixels.policy import CHUNK_ROWS
from freespeed.sim.flow import Floats

FILE = pusht.DATA / "pusht-demonstrations.npz"


class Steps(NamedTuple):
    """Every step of every demonstration."""

    pixels: NDArray[np.uint8]
    pusher: Floats
    corners: Floats
    """N × 8 × 2, of the block."""
    chunks: Floats
    """N × 16 × 2: the targets from this step on, as offsets from the pusher."""


def load() -> Steps:
    with np.load(FILE, allow_pickle=False) as stored:
        states, actions, ends = stored["state"], stored["action"], stored["episode_ends"]
    task = pusht.with_pixels()
    task.reset(seed=0)
    scene, frames, corners = task.unwrapped, [], []
    for state in tqdm(states.tolist(), "rendering"):
        # The simulator sets the angle after the position, and the block turns about its centre of
        # mass, which moves it. With the angle already right, it stays where it was recorded.
        scene.block.angle = state[4]
        scene._set_state(state)
        frames.append(scene.get_obs()["pixels"])
        corners.append(scene.get_keypoints(scene._block_shapes))
    steps = np.arange(len(states))
    last = ends[np.searchsorted(ends, steps, side="right")] - 1
    ahead = np.minimum(steps[:, None] + np.arange(CHUNK_ROWS), last[:, None])
    pusher = states[:, :2].astype(np.float32)
    chunks = (actions[ahead] - pusher[:, None]).astype(np.float32)
    return Steps(np.array(frames), pusher, np.array(corners, np.float32), chunks)

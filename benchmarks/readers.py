"""The time and memory of each reader on a usual data set, and on one ten times its size.

Run `python -m benchmarks.readers`. It writes about 1 GB to a temporary folder.
"""

import gc
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from freespeed import load_profile
from freespeed.data.episodes import Choice, read_episodes
from tests.data import writers

STEPS = 600
EPISODES = (1, 50, 500)
IMAGE_BYTES = 3000


def _aloha(folder: Path, episodes: list[np.ndarray]) -> Path:
    for number, rows in enumerate(episodes):
        writers.aloha(folder / f"episode_{number}.hdf5", rows)
    return folder


def _npz(folder: Path, episodes: list[np.ndarray]) -> Path:
    ends = np.cumsum([len(rows) for rows in episodes])
    np.savez_compressed(folder / "a.npz", action=np.concatenate(episodes), episode_ends=ends)
    return folder / "a.npz"


def _csv(folder: Path, episodes: list[np.ndarray]) -> Path:
    times = np.tile(np.arange(STEPS) / 30, len(episodes))
    return writers.table(folder / "a.csv", ["t", *writers.NAMES], times, np.concatenate(episodes))


def _zarr(name: str, folder: Path, episodes: list[np.ndarray]) -> Path:
    rows, lengths = np.concatenate(episodes), [len(rows) for rows in episodes]
    return writers.replay_buffer(folder / name, lengths, action=rows, state=writers.trailing(rows))


def _bag(storage: str, folder: Path, episodes: list[np.ndarray]) -> Path:
    messages = writers.teleoperation(np.concatenate(episodes), IMAGE_BYTES)
    return writers.bag(folder / "bag", storage, messages)


FORMATS: dict[str, Callable[[Path, list[np.ndarray]], Path]] = {
    "LeRobot 2.1": lambda folder, episodes: writers.lerobot(folder, "v2.1", episodes),
    "LeRobot 3.0, images inside": lambda folder, episodes: writers.lerobot(
        folder, "v3.0", episodes, image_bytes=IMAGE_BYTES
    ),
    "HDF5, a file an episode": _aloha,
    "HDF5, one file": lambda folder, episodes: writers.robomimic(folder / "a.h5", episodes),
    ".npz": _npz,
    "CSV": _csv,
    "zarr, a folder": partial(_zarr, "a.zarr"),
    "zarr, a zip": partial(_zarr, "a.zarr.zip"),
    "ROS 2 bag, MCAP": partial(_bag, "MCAP"),
    "ROS 2 bag, SQLite": partial(_bag, "SQLITE3"),
}


def _measure(path: Path, steps: int) -> str:
    profile, times = load_profile("so101"), []

    def read() -> None:
        assert sum(len(each.rows) for each in read_episodes(path, profile, Choice())) == steps

    for _ in range(3):
        start = time.process_time()
        read()
        times.append(time.process_time() - start)
    pa.set_memory_pool(pool := pa.proxy_memory_pool(usual := pa.default_memory_pool()))
    tracemalloc.start()
    read()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    gc.collect()  # Nothing may outlive its pool.
    pa.set_memory_pool(usual)
    peak += pool.max_memory()
    return f"{1000 * min(times):.0f}, {peak / 2**20:.1f}"


def main() -> None:
    """Print milliseconds of CPU, the best of three, and the peak MiB of Python and of pyarrow."""
    print("| Episodes |", " | ".join(map(str, EPISODES)), "|\n|" + "---|" * (1 + len(EPISODES)))
    for name, write in FORMATS.items():
        cells = []
        for count in EPISODES:
            with tempfile.TemporaryDirectory() as folder:
                path = write(Path(folder), [writers.so101(0, STEPS)] * count)
                cells.append(_measure(path, count * STEPS))
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()

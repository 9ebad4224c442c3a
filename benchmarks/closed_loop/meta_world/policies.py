"""The frozen policies of the Meta-World tasks, named as in `policies:BY_NAME.door-open`."""

from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from numpy.typing import NDArray

from benchmarks.closed_loop.meta_world import NAMES
from freespeed.sim.flow import Floats, time_features

WEIGHTS = Path(__file__).parent.parent / "weights" / "meta_world"
CHUNK_ROWS = 24
COLUMNS = 4
EULER_STEPS = 5


class Policy:
    """Predicts 24 targets from one frame, by flow matching. Its only state is its sampling noise.

    The network gives each row's move from the row before, the first one's from the hand. Its file
    holds four layers (`w0`, `b0`, ...), and the mean and the scale of the observations (`xm`, `xs`)
    and of the rows (`ym`, `ys`).
    """

    def __init__(self, name: str) -> None:
        with np.load(WEIGHTS / f"{name}.npz", allow_pickle=False) as stored:
            self._arrays: dict[str, Floats] = {k: stored[k].astype(np.float32) for k in stored}
        self._layers = [(self._arrays[f"w{i}"], self._arrays[f"b{i}"]) for i in range(4)]
        times = (np.arange(EULER_STEPS) / EULER_STEPS).astype(np.float32)
        self._times = list(zip(times, time_features(times), strict=True))
        self.reset(0)

    def reset(self, seed: int | None) -> None:
        self._rng = np.random.default_rng(seed)

    def __call__(self, observation: Floats) -> NDArray[np.float64]:
        arrays = self._arrays
        state = (observation - arrays["xm"]) / arrays["xs"]
        chunk = self._rng.normal(size=CHUNK_ROWS * COLUMNS).astype(np.float32)
        for done, (time, features) in enumerate(self._times):
            clean = self._predict(np.concatenate([state, chunk * time, features]))
            chunk += (clean - chunk) / (EULER_STEPS - done)
        rows = (chunk * arrays["ys"] + arrays["ym"]).reshape(-1, COLUMNS).astype(np.float64)
        targets = observation[:3] + rows[:, :3].cumsum(axis=0)
        return np.column_stack([targets, rows[:, 3].clip(-1, 1)])

    def _predict(self, values: Floats) -> Floats:
        (weight, bias), *residual, last = self._layers
        values = _silu(weight @ values + bias)
        for weight, bias in residual:
            values = values + _silu(weight @ values + bias)
        weight, bias = last
        return weight @ values + bias


def _silu(values: Floats) -> Floats:
    with np.errstate(over="ignore"):  # An infinite divisor gives the right limit, 0.
        return values / (1 + np.exp(-values))


BY_NAME = SimpleNamespace(**{name: partial(Policy, name) for name in NAMES})
"""A factory for each task's policy."""

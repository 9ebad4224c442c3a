"""A step of LeRobot's own loop with the plugin, beside the policy alone. Needs all of LeRobot."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from lerobot.configs import FeatureType, PolicyFeature, PreTrainedConfig
from lerobot.inference import SyncInferenceEngine
from lerobot.policies import get_policy_class, make_policy_config, make_pre_post_processors

from benchmarks.overhead.bench import Bench, timed
from benchmarks.overhead.inputs import OBSERVATION
from benchmarks.overhead.table import Row, compare
from freespeed.lerobot.configuration_freespeed import FreeSpeedConfig

_REPEATS, _TURNS, _HORIZON = 5, 4, 50
_STATE = {"observation.state": np.zeros(6, np.float32)}
_SIZES = {
    "small": {**_STATE, "observation.environment_state": np.zeros(2, np.float32)},
    "300 kB": {
        **_STATE,
        "observation.images.front": OBSERVATION["observation/image"],
        "observation.images.wrist": OBSERVATION["observation/wrist_image"],
    },
}


def _feature(key: str, value: np.ndarray) -> PolicyFeature:
    if "images" in key:
        return PolicyFeature(FeatureType.VISUAL, (3, *value.shape[:2]))
    return PolicyFeature(FeatureType.STATE if key in _STATE else FeatureType.ENV, value.shape)


def _save_act(folder: Path, observation: dict[str, np.ndarray]) -> None:
    """Small and untrained. Its targets stay within a degree or so of 0."""
    inputs = {key: _feature(key, value) for key, value in observation.items()}
    config = make_policy_config(
        "act",
        input_features=inputs,
        output_features={"action": PolicyFeature(FeatureType.ACTION, (6,))},
        chunk_size=_HORIZON,
        n_action_steps=_HORIZON,
        dim_model=32,
        dim_feedforward=64,
        pretrained_backbone_weights=None,
        device="cpu",
    )
    unit = {"mean": torch.zeros(1), "std": torch.ones(1)}
    processors = make_pre_post_processors(
        config, dataset_stats=dict.fromkeys([*inputs, "action"], unit)
    )
    for part in (get_policy_class("act")(config), *processors):
        part.save_pretrained(folder)


def _engine(config: PreTrainedConfig) -> SyncInferenceEngine:
    path = config.pretrained_path
    policy = get_policy_class(config.type).from_pretrained(path, config=config)
    processors = make_pre_post_processors(config, path)
    return SyncInferenceEngine(policy, *processors, {}, [], "", "cpu", "")


def _steps(engine: SyncInferenceEngine, observation: object) -> list[float]:
    engine.reset()
    return [timed(engine.get_action, observation) for _ in range(2 * _HORIZON)]


def step(bench: Bench) -> Iterator[Row]:
    """The median is a step within a chunk. The mean includes inference."""
    torch.set_num_threads(1)
    for size, observation in _SIZES.items():
        _save_act(folder := bench.folder / size, observation)
        ours = FreeSpeedConfig(pretrained_path=folder, profile="so101", listen=None)
        configs = (ours, PreTrainedConfig.from_pretrained(folder))
        sides = [partial(_steps, _engine(config), observation) for config in configs]
        runs = bench.pooled(_REPEATS, _TURNS, *sides)
        name = f"A step with the LeRobot plugin, {size} observation"
        yield compare(f"{name}, median", *np.median(runs, 2), "µs")
        yield compare(f"{name}, mean", *np.mean(runs, 2), "µs")

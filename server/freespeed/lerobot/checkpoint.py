"""The user's policy and its processors, as a function from observations to chunks in real units."""

from collections import deque
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from lerobot.configs import PreTrainedConfig
from lerobot.policies import make_policy
from lerobot.processor import (
    NormalizerProcessorStep,
    policy_output_to_transition,
    transition_to_policy_action,
)
from lerobot.utils.constants import ACTION, OBS_STATE

from freespeed.errors import FreeSpeedError
from freespeed.lerobot.frames import Frames
from freespeed.lerobot.profiles import Features, Statistics
from freespeed.motion.profile_fields import MAX_ROWS
from freespeed.motion.space import Array
from freespeed_client.history import MAX_SPAN


class Checkpoint:
    """A policy that LeRobot can serve gives a whole chunk. Any other is read from its own queue."""

    def __init__(self, config: PreTrainedConfig) -> None:
        self._config = config
        # The checkpoint has its features, so the factory needs none from an environment.
        self.policy = make_policy(config, env_cfg=SimpleNamespace(features={})).eval()
        self.processors: tuple[Any, Any] = (None, None)
        self.episode, self._predicted_episode = 1, 0
        """Raise it to have the policy reset before its next chunk, on the thread that predicts."""
        self.past = 0
        """How many source steps it looks back."""
        self.remembers = False
        """Whether it must see every one of them, once and in order."""
        try:
            spec = self.policy.chunk_inference_spec()
            self._whole, self.horizon = spec.current_observation_only, spec.execution_steps
        except (ValueError, NotImplementedError):
            self._whole = False
        if not self._whole:
            self.horizon = self._queue().maxlen or MAX_ROWS
            self.remembers = config.n_obs_steps == 1
            self.past = min(self.horizon, MAX_SPAN) if self.remembers else config.n_obs_steps - 1

    def features(self) -> Features:
        """What it says of itself. The statistics come with the processors."""
        config, state = self._config, self._config.robot_state_feature
        return Features(
            width=config.action_feature.shape[0],
            horizon=self.horizon,
            names=getattr(config, "action_feature_names", None) or (),
            state_width=state.shape[0] if state else 0,
            actions=self._statistics(ACTION),
            states=self._statistics(OBS_STATE),
        )

    def predict(self, frames: Frames) -> Array:
        """A chunk for each robot of the batch."""
        policy, (before, after), config = self.policy, self.processors, self._config
        if (episode := self.episode) != self._predicted_episode:
            for part in (policy, before, after):
                part.reset()
            self._predicted_episode = episode
        device = torch.device(config.device).type
        with torch.inference_mode(), torch.autocast(device, enabled=config.use_amp):
            *earlier, batch = frames.batches(policy.count_queued_actions())
            if self._whole:
                chunks = after(_actions(policy.predict_action_chunk(before(dict(batch)))))
            else:
                for frame in earlier:  # While it has actions queued, it only takes note.
                    policy.select_action(before(dict(frame)))
                policy.drop_queued_actions()
                first = _actions(policy.select_action(before(dict(batch))))
                chunks = torch.stack([after(row) for row in (first, *self._queue())], 1)
        return np.asarray(chunks.cpu().double())

    def _queue(self) -> deque[Any]:
        for name in self.policy._action_queue_attrs:
            queue = getattr(self.policy, name, None)
            queue = queue.get(ACTION) if isinstance(queue, dict) else queue
            if isinstance(queue, deque):
                return queue
        advice = ""
        if getattr(self._config, "temporal_ensemble_coeff", None) is not None:
            advice = (
                ": turn its temporal ensembling off with --policy.overrides="
                "'[--temporal_ensemble_coeff=null, --n_action_steps=50]'"
            )
        raise FreeSpeedError(f"this {self._config.type} policy has no chunks to retime{advice}")

    def _statistics(self, key: str) -> Statistics:
        steps = (s for s in self.processors[0].steps if isinstance(s, NormalizerProcessorStep))
        found: dict[str, Any] = next((step.stats[key] for step in steps if key in step.stats), {})
        return {name: np.asarray(values, float) for name, values in found.items()}


def _actions(output: object) -> Any:
    return transition_to_policy_action(policy_output_to_transition(output))

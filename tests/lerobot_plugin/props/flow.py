"""A flow policy with no weights, on LeRobot's own real-time chunking.

It turns the first joint by STEP a row, and the second up or down, as its noise decides.
"""

import os
import time
from collections import deque
from dataclasses import dataclass

import torch
from lerobot.configs import PreTrainedConfig
from lerobot.policies import PreTrainedPolicy, RTCConfig
from lerobot.policies.rtc.modeling_rtc import RTCProcessor
from lerobot.processor import PolicyActionProcessorStep, ProcessorStepRegistry

from . import note

STEP, PADDED = 0.5, 8


@ProcessorStepRegistry.register("drop_padding")
class DropPadding(PolicyActionProcessorStep):
    def action(self, action):
        return action[..., :6]

    def transform_features(self, features):
        return features


@PreTrainedConfig.register_subclass("flow")
@dataclass
class FlowConfig(PreTrainedConfig):
    chunk_size: int = 50
    n_action_steps: int = 20
    seconds: float = 0.0
    memory: bool = False
    """Whether it counts every step, into the third joint."""
    action_feature_names: list[str] | None = None
    rtc_config: RTCConfig | None = None
    rtc_training_max_delay: int = 0

    def __post_init__(self):
        super().__post_init__()
        self.normalization_mapping, self.use_visual_memory = {}, self.memory

    observation_delta_indices = action_delta_indices = reward_delta_indices = None
    get_optimizer_preset = get_scheduler_preset = validate_features = lambda _: None


class FlowPolicy(PreTrainedPolicy):
    config_class, name = FlowConfig, "flow"
    forward = get_optim_params = None

    def __init__(self, config, **_):
        super().__init__(config)
        self.unused = torch.nn.Parameter(torch.zeros(1))
        self.reset()

    def reset(self):
        self._action_queue, self._steps = deque(maxlen=self.config.n_action_steps), 0

    def supports_rtc(self):
        return True

    def select_action(self, batch):
        self._steps += self.config.memory
        if not self._action_queue:
            chunk = self.predict_action_chunk(batch)[:, : self.config.n_action_steps]
            self._action_queue.extend(chunk.transpose(0, 1))
        return self._action_queue.popleft()

    def predict_action_chunk(self, batch, inference_delay=0, prev_chunk_left_over=None):
        config, state, rest = self.config, batch["observation.state"], prev_chunk_left_over
        time.sleep(config.seconds)
        if config.rtc_config and "PROPS_LOG" in os.environ:
            first = None if rest is None else rest[0].tolist()
            note({"state": state[0].tolist(), "delay": inference_delay, "first": first})
        ramp = STEP * torch.arange(1, config.chunk_size + 1)
        ahead = torch.nn.functional.pad(state, (0, PADDED - 6))[:, None].repeat(1, len(ramp), 1)
        ahead[..., 0] += ramp
        ahead[..., 2] += 0.01 * self._steps
        aside = torch.zeros_like(ahead)
        aside[..., 1] = ramp
        rtc = config.rtc_config and RTCProcessor(config.rtc_config, trained_mode_supported=True)
        x = ahead + torch.randn_like(ahead)
        for t in torch.linspace(1, 0.1, 10).tolist():

            def velocity(x, t=t):
                side = ((x - ahead) * aside)[:, :10].sum((1, 2), keepdim=True).sign()
                return (x - ahead - side * aside) / t

            guided = rtc and config.rtc_config.mode == "guided"
            v = rtc.denoise_step(x, rest, inference_delay, t, velocity) if guided else velocity(x)
            x = (x - 0.1 * v).detach()
        return x

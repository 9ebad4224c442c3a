"""Writes a small untrained ACT checkpoint to the folder given. Needs a full LeRobot install."""

import sys

import torch
from lerobot.configs import FeatureType, PolicyFeature
from lerobot.policies import make_pre_post_processors
from lerobot.policies.act.configuration_act import ACTConfig
from lerobot.policies.act.modeling_act import ACTPolicy

config = ACTConfig(
    input_features={
        "observation.state": PolicyFeature(FeatureType.STATE, (2,)),
        "observation.images.front": PolicyFeature(FeatureType.VISUAL, (3, 480, 640)),
    },
    output_features={"action": PolicyFeature(FeatureType.ACTION, (3,))},
    chunk_size=20,
    n_action_steps=20,
    dim_model=32,
    n_heads=2,
    dim_feedforward=64,
    n_encoder_layers=1,
    use_vae=False,
    pretrained_backbone_weights=None,
    device="cpu",
)
shapes = {"observation.state": (2,), "observation.images.front": (3, 1, 1), "action": (3,)}
stats = {
    key: {"mean": torch.zeros(shape), "std": torch.ones(shape)} for key, shape in shapes.items()
}
torch.manual_seed(0)
for part in (ACTPolicy(config), *make_pre_post_processors(config, dataset_stats=stats)):
    part.save_pretrained(sys.argv[1])

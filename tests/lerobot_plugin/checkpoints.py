"""Small checkpoints, saved by LeRobot itself."""

import torch
from lerobot.configs import FeatureType, PolicyFeature
from lerobot.policies import get_policy_class, make_policy_config
from lerobot.processor import (
    AbsoluteActionsProcessorStep,
    RelativeActionsProcessorStep,
    make_default_policy_processor_steps,
    make_policy_processor_pipelines,
)

from tests.lerobot_plugin.props.flow import DropPadding

ACT = {
    "chunk_size": 20,
    "n_action_steps": 10,
    "dim_model": 32,
    "n_heads": 2,
    "dim_feedforward": 64,
    "n_encoder_layers": 1,
    "use_vae": False,
    "pretrained_backbone_weights": None,
}
DIFFUSION = {
    "horizon": 16,
    "n_action_steps": 8,
    "down_dims": (16, 32),
    "diffusion_step_embed_dim": 16,
    "num_inference_steps": 3,
}
SO101 = {"mean": 20.0, "std": 30.0, "min": 0.0, "max": 100.0}
PUSHT = {"mean": 250.0, "std": 100.0, "min": 10.0, "max": 500.0}
_KINDS = {"observation.environment_state": FeatureType.ENV, "observation.state": FeatureType.STATE}


def save(folder, kind, inputs, states, actions, relative=False, train=None, **options):
    """`states` and `actions` are the statistics of every column of those features."""
    shape = inputs["observation.state"]
    config = make_policy_config(
        kind,
        input_features={
            key: PolicyFeature(_KINDS.get(key, FeatureType.VISUAL), size)
            for key, size in inputs.items()
        },
        output_features={"action": PolicyFeature(FeatureType.ACTION, shape)},
        device="cpu",
        **options,
    )
    sizes = {key: size if key in _KINDS else (3, 1, 1) for key, size in inputs.items()}
    stats = {
        key: {
            name: torch.full(size, x)
            for name, x in (actions if key == "action" else states).items()
        }
        for key, size in {**sizes, "action": shape}.items()
    }
    steps = make_default_policy_processor_steps(config, stats)
    anchor = RelativeActionsProcessorStep(enabled=relative)
    absolute = AbsoluteActionsProcessorStep(enabled=relative, relative_step=anchor)
    processors = make_policy_processor_pipelines(
        [steps.rename_observations, steps.add_batch_dim, steps.to_device, anchor, steps.normalize],
        [*[DropPadding()] * (kind == "flow"), steps.unnormalize, absolute, steps.to_cpu],
    )
    torch.manual_seed(0)
    policy = get_policy_class(kind)(config)
    if train:
        train(policy)
    for part in (policy, *processors):
        part.save_pretrained(folder)
    return folder


def circling(policy):
    """Teach a PushT policy to go blindly round the middle of the table, in normalised units."""
    model, backbone = policy.model, policy.model.backbone
    model.encoder_img_feat_input_proj.weight.data.zero_()
    del model.backbone
    model.backbone = lambda images: {"feature_map": torch.zeros(len(images), 512, 3, 3)}
    optimizer = torch.optim.Adam(policy.parameters(), 3e-3)
    turn = torch.polar(torch.tensor(1.0), 0.08 * torch.arange(1, ACT["chunk_size"] + 1))
    for _ in range(300):
        state = 4 * torch.rand(64, 2) - 2
        rows = torch.view_as_complex(state)[:, None] * turn * 0.99 ** torch.arange(len(turn))
        batch = {
            "observation.state": state,
            "observation.image": torch.zeros(64, 1),
            "action": torch.view_as_real(rows),
            "action_is_pad": torch.zeros(rows.shape, dtype=torch.bool),
        }
        optimizer.zero_grad()
        policy(batch)[0].backward()
        optimizer.step()
    model.backbone = backbone


def pusht_act(folder):
    inputs = {"observation.state": (2,), "observation.image": (3, 96, 96)}
    return save(folder, "act", inputs, PUSHT, PUSHT, train=circling, **ACT)


def so101_act(folder, **options):
    """Untrained, with actions that are relative to the state, and so lie near it."""
    inputs = {"observation.state": (6,), "observation.images.front": (3, 32, 32)}
    offsets = {"mean": 0.5, "std": 1.0}
    return save(folder, "act", inputs, SO101, offsets, relative=True, **{**ACT, **options})


def so101_diffusion(folder):
    """The same, but it draws noise and looks one step back."""
    inputs = {"observation.state": (6,), "observation.environment_state": (2,)}
    states, offsets = {"min": 0.0, "max": 20.0}, {"min": -0.5, "max": 0.7}
    return save(folder, "diffusion", inputs, states, offsets, relative=True, **DIFFUSION)


def so101_flow(folder, **options):
    return save(folder, "flow", {"observation.state": (6,)}, SO101, SO101, **options)

"""The plugin beside the policy alone, each in a loop like LeRobot's."""

import copy
import re
import shlex
import sys
from unittest import mock

import numpy as np
import pytest

from freespeed.errors import FreeSpeedError
from tests.lerobot_plugin import common  # noqa: F401  Skips this file without LeRobot.
from tests.support import ROOT

# isort: split
import draccus
import torch
from lerobot.configs import PreTrainedConfig
from lerobot.policies import get_policy_class, make_policy_config, make_pre_post_processors
from lerobot.processor import bind_relative_anchor
from peft import LoraConfig

from freespeed.lerobot.configuration_freespeed import FreeSpeedConfig
from freespeed.lerobot.frames import Frames
from tests.lerobot_plugin import checkpoints


class Loop:
    """Arms that go half of the way to their targets, and whose arrays are reused."""

    def __init__(self, config, robots=1):
        path = config.pretrained_path
        self.policy = get_policy_class(config.type).from_pretrained(path, config=config)
        self.processors = self._before, self._after = make_pre_post_processors(config, path)
        bind_relative_anchor(self.policy, self._before)
        self.state = torch.zeros(robots, 6)
        self.reset()

    def reset(self):
        torch.manual_seed(1)
        self.state[:] = 5.0 + torch.arange(len(self.state))[:, None]
        for part in (self.policy, self._before, self._after):
            part.reset()

    def run(self, steps):
        actions = []
        for _ in range(steps):
            seen = {
                "observation.state": self.state,
                "observation.environment_state": self.state[:, :2],
                "observation.images.front": torch.zeros(len(self.state), 3, 32, 32),
                "task": "turn",
            }
            if self.policy.name != "freespeed":  # It keeps what it is given, with no copy.
                seen = copy.deepcopy(seen)
            with torch.inference_mode():
                actions.append(self._after(self.policy.select_action(self._before(seen))))
            self.state += (actions[-1] - self.state) / 2
        return torch.stack(actions).numpy()


def dialled(folder, robots=1, **options):
    options = {"profile": "so101", "listen": None, **options}
    return Loop(FreeSpeedConfig(pretrained_path=folder, **options), robots)


@pytest.mark.parametrize(
    ("make", "options", "robots"),
    [
        (checkpoints.so101_act, {}, 1),
        (checkpoints.so101_diffusion, {}, 1),
        (checkpoints.so101_diffusion, {}, 3),
        (checkpoints.so101_flow, {}, 2),
        (checkpoints.so101_flow, {"memory": True}, 1),
    ],
)
def test_at_1x_it_gives_what_the_policy_gives_alone(tmp_path, make, options, robots):
    folder, runs = make(tmp_path, **options), []
    for build in (dialled, lambda f, n: Loop(PreTrainedConfig.from_pretrained(f), n)):
        loop = build(folder, robots)
        first = loop.run(45)
        loop.reset()
        runs.append((first, loop.run(25)))
    for ours, theirs in zip(*runs, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    assert len(np.unique(runs[0][0][:, 0, 0])) > 20


def test_a_peft_adapter_is_loaded(tmp_path):
    base = Loop(PreTrainedConfig.from_pretrained(checkpoints.so101_act(tmp_path / "base")))
    plain = base.run(5)
    lora = LoraConfig(target_modules=["action_head"], init_lora_weights=False)
    adapted = base.policy.wrap_with_peft(lora)
    for part in (adapted, adapted.config, *base.processors):
        part.save_pretrained(tmp_path / "adapter")
    base.reset()
    np.testing.assert_array_equal(ours := dialled(tmp_path / "adapter").run(5), base.run(5))
    assert not np.allclose(ours, plain)


def test_a_policy_whose_libero_processors_would_be_lost_is_refused(tmp_path, monkeypatch):
    make_policy_config("xvla", device="cpu").save_pretrained(tmp_path)
    monkeypatch.setattr(sys, "argv", ["lerobot-eval", "--env.type=libero"])
    with pytest.raises(FreeSpeedError, match="xvla cannot run under the dial in libero"):
        FreeSpeedConfig(pretrained_path=tmp_path)


def test_real_units_are_retimed_and_limited(tmp_path):
    """In normalised units, the profile's limit of 6 degrees a step would never bind."""
    inputs = {"observation.state": (6,), "observation.images.front": (3, 32, 32)}
    offsets = {"mean": 20.0, "std": 0.1}
    folder = checkpoints.save(
        tmp_path, "act", inputs, checkpoints.SO101, offsets, relative=True, **checkpoints.ACT
    )
    alone = Loop(PreTrainedConfig.from_pretrained(folder)).run(10)
    ours = dialled(folder).run(15)
    assert alone[0, 0, 0] > 5 + 19
    assert 5 < np.diff(ours[:, 0, 0], prepend=5).max() <= 6
    assert ours[:, 0, 0].max() >= alone[-1, 0, 0]


def test_a_policy_that_looks_back_sees_each_robot_one_source_step_ago():
    frames = Frames(2)
    for tick in range(12):
        positions = [0.25 * tick, 1.0 * tick, 3.0 * tick]
        frames.note(positions, {"where": torch.tensor(positions), "task": "turn"})
    seen = [batch["where"].tolist() for batch in frames.batches(9)]
    assert seen == [[0.75, 9, 31], [1.75, 10, 32], [2.75, 11, 33]]
    assert len(frames.batches(1)) == 2


def test_after_a_pause_it_is_not_shown_where_the_arm_was_before(tmp_path):
    loop = dialled(checkpoints.so101_diffusion(tmp_path))
    model = loop.policy.model.diffusion
    model.generate_actions = mock.Mock(wraps=model.generate_actions)
    loop.run(5)
    loop.policy.dial.retimer.pause()
    loop.run(10)
    loop.state += 20
    loop.policy.dial.retimer.resume()
    assert loop.run(1)[0, 0, 0] > 20
    assert torch.equal(*model.generate_actions.call_args.args[0]["observation.state"][0])


def test_a_new_task_is_planned_at_once(tmp_path):
    loop = dialled(checkpoints.so101_flow(tmp_path))
    loop.run(3)
    loop.policy.drop_queued_actions()
    loop.run(1)
    assert loop.policy.dial.retimer.status().source_position <= 1


def test_temporal_ensembling_is_refused_with_flags_that_work(tmp_path):
    options = {"temporal_ensemble_coeff": 0.01, "n_action_steps": 1, "chunk_size": 50}
    folder = checkpoints.so101_act(tmp_path, **options)
    with pytest.raises(FreeSpeedError, match="no chunks to retime") as raised:
        dialled(folder)
    advice = re.search(r"--policy\.(overrides=.*)", str(raised.value))[1]
    assert advice in (ROOT / "docs/lerobot.md").read_text()
    flags = [f"--pretrained_path={folder}", "--profile=so101", "--listen=null"]
    loop = Loop(draccus.parse(FreeSpeedConfig, args=[*flags, *shlex.split(f"--{advice}")]))
    assert loop.policy.dial.retimer.profile.horizon == 50
    assert loop.run(3).shape == (3, 1, 6)


def test_what_it_cannot_do_is_refused(tmp_path):
    with pytest.raises(FreeSpeedError, match="pretrained_path"):
        FreeSpeedConfig()
    with pytest.raises(FreeSpeedError, match=r"cannot read .*missing"):
        FreeSpeedConfig(pretrained_path=tmp_path / "missing")
    act = checkpoints.so101_act(tmp_path / "relative")
    with pytest.raises(FreeSpeedError, match="chunk size is the upper bound"):
        FreeSpeedConfig(pretrained_path=act, overrides=["--n_action_steps=99"])
    remembering = checkpoints.so101_flow(tmp_path / "memory", memory=True)
    with pytest.raises(FreeSpeedError, match="remembers every step"):
        dialled(remembering, overlap=True)
    with pytest.raises(FreeSpeedError, match="remembers every step"):
        dialled(remembering, 2).run(1)
    with pytest.raises(FreeSpeedError, match="shape of so101, but no statistics"):
        dialled(act, profile=None)


def test_lerobot_can_order_the_joints_by_the_checkpoints_names(tmp_path):
    names = [f"{joint}.pos" for joint in "abcde"] + ["gripper.pos"]
    folder = checkpoints.so101_flow(tmp_path, action_feature_names=names)
    assert FreeSpeedConfig(pretrained_path=folder).action_feature_names == names

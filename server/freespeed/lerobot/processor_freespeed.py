"""The checkpoint's processors run inside the policy, so that real units are retimed."""

from typing import Any

from lerobot.policies import make_pre_post_processors
from lerobot.processor import make_policy_processor_pipelines

from freespeed.errors import FreeSpeedError
from freespeed.lerobot.configuration_freespeed import FreeSpeedConfig


def make_freespeed_pre_post_processors_from_pretrained(
    config: FreeSpeedConfig, pretrained_path: object, revision: str | None, **options: Any
) -> Any:
    """Hand them to the policy, and give LeRobot two that change nothing."""
    if config.policy is None:
        raise FreeSpeedError("make the policy before its processors")
    config.policy.start(
        make_pre_post_processors(config.checkpoint, pretrained_path, revision, **options)
    )
    return make_policy_processor_pipelines([], [])

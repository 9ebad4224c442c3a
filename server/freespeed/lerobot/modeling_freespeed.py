"""The policy that LeRobot's loop calls, once a step."""

from typing import Any, NoReturn

import torch
from lerobot.policies import PreTrainedPolicy
from lerobot.utils.constants import OBS_PREFIX, OBS_STATE

from freespeed.errors import FreeSpeedError
from freespeed.lerobot.checkpoint import Checkpoint
from freespeed.lerobot.commands import frame_with
from freespeed.lerobot.configuration_freespeed import FreeSpeedConfig
from freespeed.lerobot.dial import Dial
from freespeed.lerobot.evaluations import follow_evaluation
from freespeed.lerobot.frames import Batch, Frames
from freespeed.lerobot.profiles import choose_profile, state_columns
from freespeed.lerobot.rollouts import obey_pauses
from freespeed.service.logs import log


class FreeSpeedPolicy(PreTrainedPolicy):
    """Takes observations and gives actions in the robot's own units."""

    config_class = FreeSpeedConfig
    name = "freespeed"

    def __init__(self, config: FreeSpeedConfig) -> None:
        super().__init__(config)
        config.checkpoint.device = config.device  # lerobot-rollout has a --device of its own.
        self._checkpoint = Checkpoint(config.checkpoint)
        self.model = self._checkpoint.policy  # As a submodule, it follows `to` and `eval`.
        self._frames = Frames(self._checkpoint.past)
        self._dial: Dial | None = None
        config.policy = self

    @classmethod
    def from_pretrained(
        cls, pretrained_name_or_path: object, *, config: FreeSpeedConfig, **_: object
    ) -> "FreeSpeedPolicy":
        return cls(config)

    @property
    def dial(self) -> Dial:
        """Its `retimer` steers from code."""
        if self._dial is None:
            raise FreeSpeedError("call make_pre_post_processors before using the policy")
        return self._dial

    def start(self, processors: tuple[Any, Any]) -> None:
        """Take the checkpoint's processors, choose the profile by them, and open the ports."""
        config, checkpoint = self.config, self._checkpoint
        checkpoint.processors = processors
        features, rollout = checkpoint.features(), frame_with("RolloutConfig")
        fps = rollout.f_locals["cfg"].fps if rollout else None
        profile = choose_profile(config.profile, features, fps)
        self._state_columns = state_columns(config.state_columns, profile, features)
        self._check_memory(config.overlap)
        evaluation = frame_with("EvalPipelineConfig")
        usual_log = evaluation and evaluation.f_locals["cfg"].output_dir / "episodes.jsonl"
        self._dial = Dial(
            checkpoint.predict,
            profile,
            simulated=config.simulated,
            overlap=config.overlap,
            rate=float(config.rate),
            rule=config.rule,
            max_rate=float(config.max_rate),
            listen=config.listen or False,
            metrics=config.metrics,
            record=config.record,
            episodes=config.episodes or usual_log,
        )
        self._dial.retimer.log.policy = str(config.pretrained_path)
        if rollout:
            from lerobot.rollout.strategies import RolloutStrategy

            obey_pauses(RolloutStrategy, self._dial.paused, rollout.f_locals["shutdown_event"])
        if evaluation:
            follow_evaluation(evaluation.f_globals, evaluation.f_locals["cfg"], self._dial)
        log.info("under the dial", profile=profile.name, hz=profile.hz, horizon=profile.horizon)

    def select_action(self, batch: Batch) -> Any:
        seen = (v for key, v in batch.items() if key.startswith(OBS_PREFIX) and torch.is_tensor(v))
        robots = self.dial.robots(len(next(seen)))
        self._check_memory(len(robots) > 1)
        if all(robot.held for robot in robots):  # The arm may have been moved by hand since.
            self._frames = Frames(self._checkpoint.past)
        self._frames.note([robot.position for robot in robots], batch)
        states = None
        if self._state_columns:
            states = batch[OBS_STATE].cpu().double().numpy()[:, self._state_columns]
        return torch.from_numpy(self.dial.step(self._frames, states, len(robots))).float()

    def reset(self) -> None:
        self.dial.reset()
        self._checkpoint.episode += 1
        self._frames = Frames(self._checkpoint.past)

    def drop_queued_actions(self) -> None:
        self.dial.drop_chunks()

    def predict_action_chunk(self, *_: object, **__: object) -> NoReturn:
        raise FreeSpeedError(
            "the dial gives one action a step: use --inference.type=sync, "
            "and --policy.overlap=true to predict while the robot moves"
        )

    chunk_inference_spec = predict_action_chunk

    def get_optim_params(self, *_: object) -> Any:
        return self.config.get_optimizer_preset()

    forward = get_optim_params

    def _check_memory(self, out_of_step: bool) -> None:
        if out_of_step and self._checkpoint.remembers:
            raise FreeSpeedError(
                f"this {self.config.checkpoint.type} policy remembers every step, so it runs only "
                "with --eval.batch_size=1 and without --policy.overlap"
            )

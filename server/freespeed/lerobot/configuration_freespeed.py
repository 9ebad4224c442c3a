"""`--policy.type=freespeed`, and its flags."""

import sys
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NoReturn

from lerobot.configs import PreTrainedConfig, parser

from freespeed.errors import FreeSpeedError
from freespeed.lerobot.commands import check_flags, print_errors_plainly
from freespeed.motion.rates import MAX_RATE
from freespeed.retimer import DEFAULT_METRICS
from freespeed.units import parse_rate
from freespeed_client import DEFAULT_ADDRESS

# LeRobot picks their LIBERO processors by the class of the policy's config, which ours hides.
_OWN_LIBERO_PROCESSORS = ("xvla", "cosmos3")
# Every policy's config has these, but only the checkpoint's own are used.
_UNUSED = {"n_obs_steps", "input_features", "output_features", "use_peft"}


def _under_eval() -> bool:
    return Path(sys.argv[0]).stem in ("lerobot-eval", "lerobot_eval")


@PreTrainedConfig.register_subclass("freespeed")
@dataclass
class FreeSpeedConfig(PreTrainedConfig):
    """Runs the checkpoint at --policy.pretrained_path under FreeSpeed's dial."""

    # The rate at the start, from 0.2 to 4, as in 2, 2x or 0.5; 0 is paused.
    rate: float | str = 1.0
    # A built-in profile or a TOML file. By default, the only one that fits the checkpoint.
    profile: str | None = None
    # How a rate becomes commands.
    rule: str = "guarded"
    # Refuse any rate above this.
    max_rate: float | str = MAX_RATE
    # Predict on a thread while a real robot moves on.
    overlap: bool = False
    # The columns of observation.state that measure the action's columns.
    state_columns: list[int] = field(default_factory=list)
    # The checkpoint's own flags, as in '[--n_action_steps=20]'.
    overrides: list[str] = field(default_factory=list)
    # The operator's port; null for none.
    listen: str | None = DEFAULT_ADDRESS
    # The port for Prometheus; null for none.
    metrics: str | None = DEFAULT_METRICS
    # A file for the episode log. By default, one in the output folder of lerobot-eval.
    episodes: str | None = None
    # A file for a flight recording, of the first robot of a batch.
    record: str | None = None
    # Whether a step waits out a pause. By default, only in lerobot-eval.
    simulated: bool = field(default_factory=_under_eval)
    # By default, as in the checkpoint.
    device: str | None = None
    # By default, as in the checkpoint.
    use_amp: bool | None = None

    def __post_init__(self) -> None:
        if not self.pretrained_path:
            raise FreeSpeedError("name the checkpoint with --policy.pretrained_path")
        self.rate, self.max_rate = parse_rate(str(self.rate)), parse_rate(str(self.max_rate))
        self.checkpoint = checkpoint = self._read_checkpoint()
        simulator = parser.get_type_arg("env") or parser.get_type_arg("robot.env") or ""
        if checkpoint.type in _OWN_LIBERO_PROCESSORS and simulator.startswith("libero"):
            raise FreeSpeedError(f"{checkpoint.type} cannot run under the dial in {simulator}")
        self.device, self.use_amp = checkpoint.device, checkpoint.use_amp
        self.input_features = checkpoint.input_features
        self.output_features = checkpoint.output_features
        # LeRobot orders a robot's joints by the first, and leaves out cameras by the second.
        self.action_feature_names = getattr(checkpoint, "action_feature_names", None)
        self.empty_cameras = getattr(checkpoint, "empty_cameras", 0)
        self.policy: Any = None
        """The policy that was made from this, which takes the checkpoint's processors."""

    def _read_checkpoint(self) -> Any:
        own = {"device": self.device, "use_amp": self.use_amp}
        flags = [f"--{name}={str(x).lower()}" for name, x in own.items() if x is not None]
        try:
            return PreTrainedConfig.from_pretrained(
                self.pretrained_path,
                revision=self.pretrained_revision,
                trust_remote_code=self.trust_remote_code,
                cli_overrides=[*self.overrides, *flags],
            )
        except Exception as error:  # LeRobot's parser would hide the text of a ValueError.
            cause = f"{error} {error.__cause__ or ''}".strip()
            raise FreeSpeedError(f"cannot read {self.pretrained_path}: {cause}") from error

    @property
    def observation_delta_indices(self) -> None:
        return None

    action_delta_indices = reward_delta_indices = observation_delta_indices

    def validate_features(self) -> None:
        self.checkpoint.validate_features()

    def get_optimizer_preset(self) -> NoReturn:
        raise FreeSpeedError("the dial has nothing to train: train the checkpoint without it")

    get_scheduler_preset = get_optimizer_preset


# LeRobot loads this module before it parses its flags, and would refuse these without a hint.
if parser.get_type_arg("policy") == "freespeed":
    _OWN = {"type", "discover_packages_path", *(each.name for each in fields(FreeSpeedConfig))}
    check_flags(sys.argv[1:], _OWN - _UNUSED)
    print_errors_plainly()

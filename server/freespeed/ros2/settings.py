"""The node's parameters. `docs/ros2.md` describes each."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from freespeed.errors import FreeSpeedError
from freespeed.motion.profile_fields import NotNegative, Number, Positive

Action = Literal["gripper_command", "parallel_gripper", "franka_hand"]
Kind = Literal["forward", "trajectory", "twist", "twist_unstamped", "pose", "none", Action]
Axis = Literal["linear.x", "linear.y", "linear.z", "angular.x", "angular.y", "angular.z"]
Name = Annotated[str, Meta(min_length=1)]
Pair = Annotated[str, Meta(pattern="^[^=]+=[^=]+$")]
Pixels = Annotated[int, Meta(ge=1, le=4096)]

_OF_ROS = ("use_sim_time", "start_type_description_service")


class SettingsError(FreeSpeedError):
    """A parameter is wrong, or does not fit the profile."""


class _Table(Struct, frozen=True, forbid_unknown_fields=True):
    """A misspelt name is refused: it could have been a scale or a limit."""


class GroupSettings(_Table, frozen=True):
    """Where one group of the profile goes."""

    controller: Kind | None = None
    topic: Name | None = None
    joints: tuple[Name, ...] | None = None
    order: tuple[Name, ...] | None = None
    axes: tuple[Axis, ...] | None = None
    scale: Number | None = None
    offset: Number = 0.0
    range: tuple[Number, Number] | None = None
    effort: NotNegative = 0.0
    pose: Name | None = None

    def __post_init__(self) -> None:
        if self.scale == 0:
            raise ValueError("scale must not be 0")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("range must be [low, high]")


class PoseSettings(_Table, frozen=True):
    """Where an end effector's pose comes from."""

    frame: Name
    topic: Name | None = None
    link: Name | None = None

    def __post_init__(self) -> None:
        if bool(self.topic) == bool(self.link):
            raise ValueError("give either a topic, or a link for tf")


class SpeedScaling(_Table, frozen=True):
    """A topic that feeds a limit."""

    topic: Name
    type: Literal["Float64", "SpeedScalingFactor"] = "Float64"
    limit: Name = "speed_scaling"
    scale: Positive = 1.0
    lease: NotNegative = 0.5


class Settings(_Table, frozen=True):
    """All of them."""

    hz: Positive | None = None
    prompt: str = ""
    groups: dict[str, GroupSettings] = {}
    joint_topics: Annotated[tuple[Name, ...], Meta(min_length=1)] | None = None
    poses: dict[str, PoseSettings] = {}
    twist_frame: str = ""
    states: tuple[Pair, ...] | None = None
    cameras: tuple[Pair, ...] = ()
    image_size: tuple[Pixels, Pixels] | None = None
    channels_first: bool = False
    joint_state_timeout: Positive = 0.2
    camera_timeout: Positive = 0.5
    use_stamps: bool = True
    speed_scaling: SpeedScaling | None = None

    def __post_init__(self) -> None:
        keys = [pair.split("=")[0].strip() for pair in (*(self.states or ()), *self.cameras)]
        if twice := {key for key in keys if [*keys, "prompt"].count(key) > 1}:
            raise ValueError(f"the observation would have {', '.join(sorted(twice))} twice")


def read_settings(parameters: Mapping[str, Any]) -> Settings:
    """The settings in a node's parameters, whose names are spelt `outer.inner`."""
    tree: dict[str, Any] = {}
    for name, value in parameters.items():
        first, _, rest = name.partition(".")
        if first in _OF_ROS:
            continue
        # A group's own name may have dots in it.
        *tables, field = filter(None, (first, *rest.rpartition(".")[::2]))
        table = tree
        for key in tables:
            table = table.setdefault(key, {}) if isinstance(table, dict) else table
        if not isinstance(table, dict) or field in table:
            raise SettingsError(f"parameter {name}: one name has both a value and parameters")
        table[field] = value
    try:
        return msgspec.convert(tree, Settings)
    except msgspec.ValidationError as error:
        raise SettingsError(f"bad parameter: {error}".replace("`$.", "`")) from None


def by_key(pairs: tuple[str, ...]) -> dict[str, str]:
    """Texts of the form KEY=VALUE, as a dictionary."""
    return {key.strip(): value.strip() for key, value in (pair.split("=") for pair in pairs)}

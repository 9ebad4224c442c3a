"""What the name of a column or a field says that it is for."""

import re
from typing import Literal

from freespeed.motion.names import plain

Role = Literal["time", "episode", "index", "hold", "note", "period", "clock"]
_ROLES: dict[Role, str] = {
    "time": r"((wall|sim|unix|epoch|ros|host|elapsed|header|field_header)_?)?"
    r"(t|ts|times?|time_?stamps?|stamp|seconds?|secs?|elapsed|date_?time)(_(s|secs?|ms|us|ns))?",
    "episode": r"run|(episode|ep|demo|trajectory|traj)(_?(index|idx|id|number))?",
    "index": r"|unnamed_0|index_level_0|index|idx|id|sequence|seq"
    r"|(frame|step|time_?step|row|tick|sample)(_?(index|idx|id|number))?",
    "hold": r"hold",
    "note": r"rate|stride|limited_by|task_index|seed"
    r"|(next_)?(rewards?|dones?|(is_)?success|terminated|truncated)|returns?",
    "period": r"(dt|delta_?t(ime)?|time_?delta|period|interval)(_(s|secs?|ms|us|ns))?",
    "clock": r"(.*_)?(time|(time)?stamp|clock|monotonic|duration|latency|millis|micros|nanos"
    r"|(milli|micro|nano)sec(ond)?s?|ms|ns)(_.*)?|(wall|sys|up|run|mono)(time|clock)|t_mono",
}
TIME_ROLES: tuple[Role, ...] = ("time", "period", "clock")

ACTIONS = ("action", "actions")
STATES = ("observation_state", "observations_qpos", "obs_state", "state", "qpos", "measured")
_MEASURED = r"obs|observed|measured|actual|feedback"
_OBSERVED = rf"{_MEASURED}|observations?|states?|qpos"
_COMMANDED = r"cmds?|command(s|ed)?|targets?|desired|setpoint|ctrl|act"


def role_of(key: str) -> Role | None:
    """What a column of that name is for, if it cannot be an action."""
    name = plain(key)
    return next((role for role, names in _ROLES.items() if re.fullmatch(names, name)), None)


def is_measured(key: str) -> bool:
    """Whether it is named as what the robot did: `obs_x`, `actual_q_0` or `/joint_states`."""
    names = rf"({_OBSERVED})([_\d].*)?|.*_({_MEASURED})(_?\d+)?"
    return bool(re.fullmatch(names, plain(key))) or key.endswith("/joint_states")


def is_commanded(key: str) -> bool:
    """Whether it is named as what the robot was told: `target_q_0` or `x_cmd`."""
    return bool(re.fullmatch(rf"(.*_)?({_COMMANDED})([_\d].*)?", plain(key)))


def subject(name: str) -> str:
    """What a command and its measured state have in common: `q0` of `target_q_0`."""
    sides = rf"(?<![a-z])(actions?|{_COMMANDED}|{_OBSERVED})(?![a-z])"
    return re.sub(r"_(?=\d)", "", plain(re.sub(sides, "", plain(name))))

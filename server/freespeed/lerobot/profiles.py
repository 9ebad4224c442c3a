"""The profile for a checkpoint: the one that the user names, or the only one that fits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from freespeed.adapters.lerobot_names import check_feature
from freespeed.errors import FreeSpeedError
from freespeed.motion.names import NamesError, families
from freespeed.motion.profile import Profile
from freespeed.motion.profile_files import built_in_profiles, load_profile, validate_profile
from freespeed.motion.space import Array, Space

_ASK = "give --policy.profile=NAME or FILE; `freespeed profiles --from DATASET` drafts one"
_LEAST_SPREAD, _MOST_SPREAD = 0.5, 50.0
"""The widest standard deviation of an arm's targets, in top steps. Another unit lies outside."""

Statistics = Mapping[str, Array]
"""LeRobot's `mean`, `std`, `min` and `max` of each column, or some of them."""


@dataclass(frozen=True)
class Features:
    """What a checkpoint says of its actions and its state."""

    width: int
    horizon: int
    names: Sequence[str] = ()
    state_width: int = 0
    actions: Statistics = field(default_factory=dict)
    states: Statistics = field(default_factory=dict)


def choose_profile(given: str | None, features: Features, fps: float | None = None) -> Profile:
    """With the checkpoint's horizon, for a loop that takes `fps` rows a second."""
    profile = load_profile(given) if given else _only_fit(features)
    if profile.width != features.width:
        raise FreeSpeedError(
            f"the checkpoint's actions have {features.width} columns; "
            f"profile {profile.name} has {profile.width}"
        )
    try:
        check_feature(profile.column_names, profile.gripper_columns, features.names, action=True)
    except NamesError as error:
        raise FreeSpeedError(
            f"the checkpoint's actions are not in the order of profile {profile.name}: {error}"
        ) from None
    if fps and fps > profile.hz:
        raise FreeSpeedError(
            f"--fps is {fps:g}, but the limits of profile {profile.name} are for steps at "
            f"{profile.hz:g} Hz: give --fps={profile.hz:g}, or a --policy.profile with hz = {fps:g}"
        )
    changes = {"horizon": features.horizon, "hz": fps or profile.hz}
    return validate_profile({**profile.fields(), **changes}, profile.name)


def state_columns(given: Sequence[int], profile: Profile, features: Features) -> list[int]:
    """Where `observation.state` has the measured state; empty if it is not known to have it."""
    have, want = features.state_width, profile.width
    if given and (len(given) != want or not all(0 <= column < have for column in given)):
        raise FreeSpeedError(
            f"--policy.state_columns must be {want} of the {have} columns of observation.state, "
            "counted from 0"
        )
    # Beside increments, a state of the same width may as well be joints.
    if given or not any(group.targets for group in profile.groups):
        return list(given)
    if have != want:
        raise FreeSpeedError(
            f"profile {profile.name} has targets, so it needs a measured state of {want} columns; "
            f"observation.state has {have}: say which with --policy.state_columns=[0,1,...]"
        )
    return list(range(want))


def _only_fit(features: Features) -> Profile:
    wide = [p for p in map(load_profile, built_in_profiles()) if p.width == features.width]
    named = [p for p in wide if families(p.column_names, features.names)]
    fits = named or wide
    if len(fits) != 1:
        found = f"could be any of {', '.join(p.name for p in fits)}" if fits else "fit no profile"
        raise FreeSpeedError(f"the checkpoint's {features.width} columns {found}: {_ASK}")
    if doubt := _doubt(fits[0], features):
        raise FreeSpeedError(f"the checkpoint has the shape of {fits[0].name}, but {doubt}: {_ASK}")
    return fits[0]


def _doubt(profile: Profile, features: Features) -> str | None:
    """Why the training data may not be in the profile's modes and units."""
    space, actions, states = Space(profile), features.actions, features.states
    if space.still or features.state_width != features.width:
        return "nothing shows what its actions mean"
    if not ({"mean", "std", "min", "max"} <= set(actions) and {"mean", "std"} <= set(states)):
        return "no statistics that show its units"
    spread, targets = actions["std"], space.targets
    apart = np.abs(actions["mean"] - states["mean"]) + np.abs(spread - states["std"])
    if apart[targets].max() > spread[targets].max() / 2:
        return "its actions are no targets for its state"
    if not _LEAST_SPREAD <= space.top_step.size(spread.tolist()) <= _MOST_SPREAD:
        return "its actions seem to be in another unit"
    if (actions["min"] < space.low).any() or (actions["max"] > space.high).any():
        return "its actions leave that profile's bounds"
    for group in profile.groups:
        low, high = (actions[end][group.columns[0]] for end in ("min", "max"))
        if group.thresholds and not low < min(group.thresholds) <= max(group.thresholds) < high:
            return f"its {group.name} does not cross that profile's thresholds"
    return None

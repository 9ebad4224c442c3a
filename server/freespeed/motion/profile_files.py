"""Finding and reading profiles: built-in names and TOML files."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import tomli

from freespeed.errors import FreeSpeedError
from freespeed.motion.profile import Profile
from freespeed.motion.profile_mistakes import describe
from freespeed.motion.retired import without_retired
from freespeed.motion.robot import Robot
from freespeed.motion.tracking import settles

ProfileLike = Profile | str | os.PathLike[str]

_BUILT_IN = Path(__file__).parent / "profiles"
_MAX_BYTES = 1 << 20


class ProfileError(FreeSpeedError, ValueError):
    """A profile that cannot be found or holds a mistake."""


@cache
def built_in_profiles() -> dict[str, Path]:
    """The file of each built-in profile, by name."""
    return dict(sorted((path.stem, path) for path in _BUILT_IN.glob("*.toml")))


def load_profile(profile: ProfileLike, *, horizon: int | None = None) -> Profile:
    """The built-in profile of that name, or the TOML file at that path.

    Args:
        profile: A built-in name, the path of a TOML file, or a `Profile`.
        horizon: How many rows of a chunk are executed. It replaces every horizon in the profile.

    Raises:
        ProfileError: The file cannot be read or has a mistake, which the message names.
    """
    if isinstance(profile, str) and profile in built_in_profiles():
        profile = _built_in(profile)
    elif not isinstance(profile, Profile):
        profile = _read(Path(profile))
    if horizon is None:
        return profile
    fields = {**profile.fields(), "horizon": horizon}
    for side in ("fast", "slow"):
        fields["tuning"].get(side, {}).pop("horizon", None)
    return validate_profile(fields, profile.name)


def validate_profile(fields: Mapping[str, Any], source: str) -> Profile:
    """A profile from its fields; an error names `source`, the field and the valid choices."""
    tuning = fields.get("tuning")
    if isinstance(tuning, Mapping) and isinstance(fast := tuning.get("fast"), Mapping):
        fast = without_retired(fast, f"profile {source}: tuning.fast")
        fields = {**fields, "tuning": {**tuning, "fast": fast}}
    try:
        profile = msgspec.convert(fields, Profile)
    except msgspec.ValidationError as error:
        raise ProfileError(f"profile {source}: {describe(fields, error)}") from None
    try:
        with np.errstate(all="ignore"):
            if profile.response:
                (model := Robot(profile, lags=True).parts[0]).check(profile.hz)
                if not settles(model):
                    raise ValueError("it is unstable: commands that made up for it would grow")
    except np.linalg.LinAlgError:
        raise ProfileError(f"profile {source}: response: no robot can behave so") from None
    except ValueError as error:
        raise ProfileError(f"profile {source}: response: {error}") from None
    return profile


@cache
def _built_in(name: str) -> Profile:
    return _read(built_in_profiles()[name])


def _read(path: Path) -> Profile:
    if not path.is_file():
        raise ProfileError(
            f"no profile {str(path)!r}: give a TOML file or one of {', '.join(built_in_profiles())}"
        )
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise ProfileError(f"profile {path} is larger than 1 MiB")
        fields = tomli.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise ProfileError(f"profile {path} is not UTF-8 text: save it as UTF-8") from None
    except (OSError, RecursionError, tomli.TOMLDecodeError) as error:
        raise ProfileError(f"profile {path} cannot be read as TOML: {error}") from None
    return validate_profile({"name": path.stem, **fields}, str(path))

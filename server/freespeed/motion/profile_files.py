"""Finding and reading profiles: built-in names and TOML files."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import tomli

from freespeed.errors import FreeSpeedError
from freespeed.motion.profile import Profile
from freespeed.motion.profile_mistakes import describe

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
    """The built-in profile of that name, or the TOML file at that path."""
    if isinstance(profile, str) and profile in built_in_profiles():
        profile = _built_in(profile)
    elif not isinstance(profile, Profile):
        profile = _read(Path(profile))
    if horizon is None:
        return profile
    return validate_profile({**profile.fields(), "horizon": horizon}, profile.name)


def validate_profile(fields: Mapping[str, Any], source: str) -> Profile:
    """A profile from its fields; an error names `source`, the field and the valid choices."""
    try:
        return msgspec.convert(fields, Profile)
    except msgspec.ValidationError:
        raise ProfileError(f"profile {source}: {describe(fields)}") from None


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

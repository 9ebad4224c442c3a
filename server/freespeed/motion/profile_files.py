"""Finding and reading profiles: built-in names and TOML files."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import tomli
from pydantic import BaseModel, ValidationError

from freespeed.errors import FreeSpeedError
from freespeed.motion.profile import Bounds, Group, Limit, Profile, Tuning

ProfileLike = Profile | str | os.PathLike[str]

_BUILT_IN = Path(__file__).parent / "profiles"
_MAX_BYTES = 1 << 20
_TABLES: dict[str, type[BaseModel]] = {
    "groups": Group,
    "tuning": Tuning,
    "bounds": Bounds,
    **dict.fromkeys(("top_step", "max_step", "max_change", "max_jump"), Limit),
}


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
    return validate_profile({**profile.model_dump(), "horizon": horizon}, profile.name)


def validate_profile(fields: Mapping[str, Any], source: str) -> Profile:
    """A profile from its fields; an error names `source`, the field and the valid choices."""
    try:
        return Profile.model_validate(fields)
    except ValidationError as error:
        # A misspelt field also leaves the right one missing: the misspelling is the cause.
        mistake = min(error.errors(), key=lambda e: e["type"] != "extra_forbidden")
        raise ProfileError(f"profile {source}: {_describe(mistake)}") from None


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


def _describe(mistake: Mapping[str, Any]) -> str:
    # Pydantic adds the branches of a union to the location; they are no field names.
    parts = [
        p for p in mistake["loc"] if not str(p).startswith(("constrained-", "tuple[", "float"))
    ]
    field = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in parts).lstrip(".")
    message = mistake["msg"].removeprefix("Value error, ")
    if mistake["type"] == "extra_forbidden":
        message = f"unknown field; use one of {', '.join(_table_of(parts[:-1]).model_fields)}"
    elif mistake["type"] == "model_type":
        message = f"must be a table with the fields {', '.join(_table_of(parts).model_fields)}"
    elif field == "version":
        message = "must be 1, the only format that this release reads"
    elif mistake["type"] not in ("value_error", "missing"):
        message += f", not {mistake['input']!r:.60}"
    return f"{field}: {message}" if field else str(message)


def _table_of(location: list[Any]) -> type[BaseModel]:
    return next((_TABLES[part] for part in reversed(location) if part in _TABLES), Profile)

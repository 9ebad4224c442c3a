"""Choosing a source's columns of actions, and those of the measured state."""

import re
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import NamedTuple

from freespeed.data.store import DataError, Field, role_of
from freespeed.motion.names import NamesError, check_order, families, listed, plain
from freespeed.motion.profile import Profile

_ACTIONS = ("action", "actions")
_STATES = ("observation_state", "observations_qpos", "obs_state", "state", "qpos", "measured")


class Column(NamedTuple):
    """One column of a field."""

    key: str
    place: int
    name: str
    """Empty if it has none."""

    def __str__(self) -> str:
        return self.name or f"{self.key}[{self.place}]"


class Selection(NamedTuple):
    """The columns to read, in the profile's order."""

    actions: list[Column]
    states: list[Column]
    """Empty unless the source has a measured state of the same columns."""
    among: list[Column]
    """Those that the actions were chosen from; empty if the user chose them."""


def select(
    fields: dict[str, Field], profile: Profile | None, key: str | None, columns: str | None
) -> Selection:
    """What `--key` and `--columns` ask for, or else the only sensible choice."""
    own = {plain(name) for name in profile.column_names} if profile else set()
    usable = {k: f for k, f in fields.items() if f.width > 1 or not role_of(k) or plain(k) in own}
    if not usable:
        raise DataError("it has no columns of plain numbers that could be actions")
    if key:
        among = [column for each in key.split(",") for column in _asked(usable, each.strip())]
    elif columns and all(field.width == 1 for field in fields.values()):
        among = _columns(fields, list(fields))
    else:
        among = _likely(usable, profile)
    actions = _picked(among, columns) if columns else _arranged(among, profile)
    if wrong := [column for column in actions if column.key not in usable]:
        raise DataError(f"{listed(wrong)} is a column of time, an index or a note: not an action")
    if profile and len(actions) != profile.width:
        raise DataError(
            f"--columns gives {len(actions)}, but profile {profile.name} has {profile.width}"
        )
    return Selection(actions, _states(usable, actions, among), [] if columns else among)


def _columns(fields: dict[str, Field], keys: Sequence[str]) -> list[Column]:
    return [
        Column(key, place, name)
        for key in keys
        for width, names in [fields[key]]
        for place, name in enumerate(names or ([key] if width == 1 else [""] * width))
    ]


def _under(fields: dict[str, Field], key: str) -> list[Column]:
    """The field with that key, or the single columns whose names begin with it."""
    if exact := [k for k in fields if k == key] or [k for k in fields if plain(k) == plain(key)]:
        (first, *_) = columns = _columns(fields, exact[:1])
        return [first._replace(name="")] if len(columns) == 1 and key in _ACTIONS else columns
    begins = re.compile(rf"{re.escape(plain(key))}(_|(?=\d))(.+)")
    rests = {k: m[2] for k, f in fields.items() if f.width == 1 and (m := begins.match(plain(k)))}
    if all(map(str.isdecimal, rests.values())):
        return _columns(fields, sorted(rests, key=lambda k: int(rests[k])))
    return _columns(fields, list(rests))


def _asked(fields: dict[str, Field], key: str) -> list[Column]:
    if not (found := _under(fields, key)):
        raise DataError(f"it has no key {key!r}; it has {_keys(fields)}")
    return found


def _keys(fields: dict[str, Field]) -> str:
    by_width = sorted(fields.items(), key=lambda item: item[1].width == 1)
    return listed([key if f.width == 1 else f"{key} ({f.width})" for key, f in by_width], 40)


def _likely(fields: dict[str, Field], profile: Profile | None) -> list[Column]:
    """The columns among which the actions must be."""
    vectors = [key for key, field in fields.items() if field.width > 1]
    states = {column.key for key in _STATES for column in _under(fields, key)}
    singles = _columns(fields, [key for key in fields if key not in (*vectors, *states)])
    actions = next(filter(None, (_under(fields, key) for key in _ACTIONS)), [])
    if actions and not (profile and not vectors and len(actions) < len(singles) == profile.width):
        return actions
    if len(fields) == 1 or not vectors:
        return singles or _columns(fields, list(fields))
    if profile and families(profile.column_names, [column.name for column in singles]):
        return singles
    if len(vectors) == 1 and not singles:
        return _columns(fields, vectors)
    raise DataError(f"choose its actions with --key, from: {_keys(fields)}")


def _arranged(among: list[Column], profile: Profile | None) -> list[Column]:
    """By name if the profile's names are there, and else by position."""
    if profile is None:
        return among
    wanted, given = profile.column_names, [column.name for column in among]
    all_actions = among[0].name != among[0].key or plain(among[0].key).startswith(_ACTIONS)
    try:
        found = families(wanted, given)
        if len(found) > 1:
            choices = listed([f"{prefix}{plain(wanted[0])}" for prefix in found])
            raise NamesError(f"it has the profile's columns more than once, from {choices} on")
        if found and not (all_actions and len(among) > profile.width):
            return [among[place] for place in next(iter(found.values()))]
        if any(given):
            check_order(wanted, profile.gripper_columns, [str(column) for column in among])
        elif len(among) != profile.width:
            raise NamesError(f"its actions have width {len(among)}, not {profile.width}")
    except NamesError as error:
        raise ColumnsError(f"for profile {profile.name}, {error}", among) from None
    return among


class ColumnsError(DataError):
    """Columns of actions that are not the profile's."""

    def __init__(self, message: str, among: list[Column]) -> None:
        super().__init__(message)
        self.among = among


def _picked(among: list[Column], columns: str) -> list[Column]:
    picked: list[Column] = []
    for item in (item.strip() for item in columns.split(",")):
        found = [column for column in among if item and fnmatchcase(column.name, item)]
        found = [column for column in among if item and column.name == item] or found
        if not found and (span := re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", item)):
            last = int(span[2] or span[1])
            found = among[int(span[1]) : last + 1] if last < len(among) else []
        if not found:
            raise DataError(
                f"it has no column {item!r}; 0 to {len(among) - 1} are {listed(among, 64)}"
            )
        picked += found
    if len(set(picked)) < len(picked):
        raise DataError("--columns gives a column twice")
    return picked


def _states(fields: dict[str, Field], actions: list[Column], among: list[Column]) -> list[Column]:
    for key in _STATES:
        states = _under(fields, key)
        if not states or set(states) & set(actions):
            continue
        wanted = [re.sub("^actions?_", "", plain(column.name)) for column in actions]
        with suppress(NamesError):
            if all(wanted) and (found := families(wanted, [state.name for state in states])):
                return [states[place] for place in next(iter(found.values()))]
        if len(states) == len(among):
            return [states[among.index(column)] for column in actions]
    return []

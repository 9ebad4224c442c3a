"""Choosing a source's columns of actions."""

import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from freespeed.data.roles import (
    ACTIONS,
    GUESSED_ROLES,
    STATES,
    is_commanded,
    is_measured,
    role_of,
    subject,
)
from freespeed.data.store import DataError, Field, Store
from freespeed.motion.names import NamesError, check_order, families, listed, plain
from freespeed.motion.profile import Profile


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
    among: list[Column]
    """Those that the actions were chosen from."""


def select(
    store: Store, profile: Profile | None, key: str | None, columns: str | None
) -> Selection:
    """What `--key` and `--columns` ask for, or else the only sensible choice."""
    fields = store.fields
    own = {plain(name) for name in profile.column_names} if profile else set()
    usable = {k: f for k, f in fields.items() if f.width > 1 or not role_of(k) or plain(k) in own}
    if not usable:
        raise DataError("it has no columns of plain numbers that could be actions")
    if key:
        among = [column for each in key.split(",") for column in asked(usable, each.strip())]
    elif store.actions:
        among = columns_of(fields, store.actions)
    elif columns and all(field.width == 1 for field in fields.values()):
        among = columns_of(fields, list(fields))
    else:
        among = _likely(usable, profile, own)
    actions = picked(among, columns) if columns else _arranged(among, profile)
    if not (key or columns or store.actions):
        _check_commanded(actions, among, own)
    if wrong := [c for c in actions if c.key not in usable and role_of(c.key) not in GUESSED_ROLES]:
        raise DataError(f"{listed(wrong)} is a column of time, an index or a note: not an action")
    if profile and len(actions) != profile.width:
        raise DataError(
            f"--columns gives {len(actions)}, but profile {profile.name} has {profile.width}"
        )
    return Selection(actions, among)


def _check_commanded(actions: list[Column], among: list[Column], own: set[str]) -> None:
    """Refuse a guess at the actions if the names say that it may be what was measured."""
    keys = _matching(is_measured, actions)
    if observed := [key for key in keys if plain(key) not in own]:
        raise DataError(
            f"{listed(observed)}: named as observations, not as actions; "
            "choose its actions with --columns or --key"
        )
    others = _matching(is_commanded, [column for column in among if column not in actions])
    if len(others) >= max(2, len(actions) - 2) and not _matching(is_commanded, actions):
        raise DataError(
            f"its actions could be {listed(actions)} or {listed(others)}: choose with --columns"
        )


def _matching(is_named: Callable[[str], bool], columns: list[Column]) -> list[str]:
    return [*dict.fromkeys(c.key for c in columns if is_named(c.key))]


def columns_of(fields: dict[str, Field], keys: Sequence[str]) -> list[Column]:
    """All of the fields with those keys."""
    return [
        Column(key, place, name)
        for key in keys
        for width, names in [fields[key]]
        for place, name in enumerate(names or ([key] if width == 1 else [""] * width))
    ]


def under(fields: dict[str, Field], key: str) -> list[Column]:
    """The field with that key, or the single columns whose names begin with it."""
    if exact := [k for k in fields if k == key] or [k for k in fields if plain(k) == plain(key)]:
        (first, *_) = columns = columns_of(fields, exact[:1])
        return [first._replace(name="")] if len(columns) == 1 and key in ACTIONS else columns
    begins = re.compile(rf"{re.escape(plain(key))}(_|(?=\d))(.+)")
    rests = {k: m[2] for k, f in fields.items() if f.width == 1 and (m := begins.match(plain(k)))}
    if all(map(str.isdecimal, rests.values())):
        return columns_of(fields, sorted(rests, key=lambda k: int(rests[k])))
    return columns_of(fields, list(rests))


def asked(fields: dict[str, Field], key: str) -> list[Column]:
    """Those `under` a key that the user gave."""
    if not (found := under(fields, key)):
        raise DataError(f"it has no key {key!r}; it has {keys_of(fields)}")
    return found


def keys_of(fields: dict[str, Field]) -> str:
    """For a message."""
    by_width = sorted(fields.items(), key=lambda item: item[1].width == 1)
    return listed([key if f.width == 1 else f"{key} ({f.width})" for key, f in by_width], 40)


def _likely(fields: dict[str, Field], profile: Profile | None, own: set[str]) -> list[Column]:
    """The columns among which the actions must be."""
    vectors = [key for key, field in fields.items() if field.width > 1]
    states = {column.key for key in STATES for column in under(fields, key)}
    singles = columns_of(fields, [key for key in fields if key not in (*vectors, *states)])
    actions = next(filter(None, (under(fields, key) for key in ACTIONS)), [])
    if actions and not (profile and not vectors and len(actions) < len(singles) == profile.width):
        return actions
    if paired := _paired(fields):
        rest = [c for c in singles if plain(c.key) in own or not is_measured(c.key)]
        named = profile and families(profile.column_names, [column.name for column in rest])
        return rest if named else columns_of(fields, paired)
    if len(fields) == 1 or not vectors:
        return singles or columns_of(fields, list(fields))
    if profile and families(profile.column_names, [column.name for column in singles]):
        return singles
    if len(vectors) == 1 and not singles:
        return columns_of(fields, vectors)
    raise DataError(f"choose its actions with --key, from: {keys_of(fields)}")


def _paired(fields: dict[str, Field]) -> list[str]:
    """The commands in a controller's log, which has a measured state beside each, and a gripper."""
    measured = {subject(key) for key in fields if is_measured(key)}
    commands = [key for key in fields if is_commanded(key)]
    grippers = [
        k for k in fields if plain(k) == "gripper" or (k in commands and "grip" in plain(k))
    ]
    arms = [key for key in commands if subject(key) in measured and key not in grippers]
    # A UR logs the targets of its joints beside those of their speeds, currents and more.
    arms = [key for key in arms if re.fullmatch(r"q\d*", subject(key))] or arms
    return arms + grippers if len(columns_of(fields, arms)) > 1 else []


def _arranged(among: list[Column], profile: Profile | None) -> list[Column]:
    """By name if the profile's names are there, and else by position."""
    if profile is None:
        return among
    wanted, given = profile.column_names, [column.name for column in among]
    all_actions = among[0].name != among[0].key or plain(among[0].key).startswith(ACTIONS)
    try:
        found = families(wanted, given)
        if len(found) > 1:
            choices = listed([f"{prefix}{plain(wanted[0])}" for prefix in found])
            raise NamesError(f"it has the profile's columns more than once, from {choices} on")
        if found and not (all_actions and len(among) > profile.width):
            return [among[place] for place in next(iter(found.values()))]
        if any(given):
            check_places(profile, list(map(str, among)))
        elif len(among) != profile.width:
            raise NamesError(f"its actions have width {len(among)}, not {profile.width}")
    except NamesError as error:
        raise ColumnsError(f"for profile {profile.name}, {error}", among) from None
    return among


def check_places(profile: Profile, names: Sequence[str]) -> None:
    """Refuse names that do not let their columns be taken as the profile's, by position."""
    check_order(profile.column_names, profile.gripper_columns, names, _known(profile))


def _known(profile: Profile) -> list[str]:
    """For each column, what its group tells of it, in the words that a header would use."""
    known = {}
    for group in profile.groups:
        kind = group.kind if group.kind in ("rotation", "gripper", "hand") else ""
        axes = "xyz" if group.kind == "position" or group.form == "rotvec" else ""
        axes = (group.order or "") if group.form == "quaternion" else axes
        for place, column in enumerate(group.columns):
            axis = axes[place] if not group.names and len(axes) == len(group.columns) else ""
            known[column] = f"{group.arm} {kind} {axis}"
    return [known[column] for column in range(profile.width)]


class ColumnsError(DataError):
    """Columns of actions that are not the profile's."""

    def __init__(self, message: str, among: list[Column]) -> None:
        super().__init__(message)
        self.among = among


def picked(among: list[Column], columns: str) -> list[Column]:
    """Those that a list of names, patterns and numbers gives."""
    chosen: list[Column] = []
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
        chosen += found
    if len(set(chosen)) < len(chosen):
        raise DataError("--columns gives a column twice")
    return chosen

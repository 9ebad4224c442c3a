"""Choosing a source's columns of actions."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from freespeed.data.roles import ACTIONS, STATES, is_commanded, is_measured, role_of, subject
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


def candidates(
    store: Store, profile: Profile | None, key: str | None, columns: str | None
) -> list[Column]:
    """The columns among which the actions are: those of `--key`, or the only sensible ones."""
    fields, own = store.fields, _own_names(profile)
    usable = {k: f for k, f in fields.items() if f.width > 1 or not role_of(k) or plain(k) in own}
    if not usable:
        raise DataError("it has no columns of plain numbers that could be actions")
    if key:
        return [column for each in key.split(",") for column in asked(usable, each.strip())]
    if store.actions or (columns and all(field.width == 1 for field in fields.values())):
        return columns_of(fields, store.actions or list(fields))
    return _likely(usable, profile, own)


def chosen(among: list[Column], profile: Profile | None, columns: str) -> list[Column]:
    """The actions that `--columns` gives."""
    actions, own = picked(among, columns), _own_names(profile)
    singles = (c for c in actions if c.name == c.key and plain(c.key) not in own)
    # A name that only has to do with time could be an action's after all, if the user says so.
    if wrong := [c for c in singles if role_of(c.key) not in (None, "period", "clock")]:
        raise DataError(f"{listed(wrong)} is a column of time, an index or a note: not an action")
    if profile and len(actions) != profile.width:
        raise DataError(
            f"--columns gives {len(actions)}, but profile {profile.name} has {profile.width}"
        )
    return actions


def _own_names(profile: Profile | None) -> set[str]:
    return {plain(name) for name in profile.column_names} if profile else set()


def check_commanded(actions: list[Column], among: list[Column], profile: Profile | None) -> None:
    """Refuse a guess at the actions if the names say that it may be what was measured."""
    keys, own = keys_in(actions), _own_names(profile)
    if observed := [key for key in keys if is_measured(key) and plain(key) not in own]:
        raise DataError(
            f"{listed(observed)}: named as observations, not as actions; "
            "choose its actions with --columns or --key"
        )
    others = [*filter(is_commanded, keys_in([each for each in among if each not in actions]))]
    if len(others) >= max(2, len(actions) - 2) and not any(map(is_commanded, keys)):
        raise DataError(
            f"its actions could be {listed(actions)} or {listed(others)}: choose with --columns"
        )


def keys_in(columns: Sequence[Column | None]) -> list[str]:
    """Those of the fields that the columns are from."""
    return [*dict.fromkeys(column.key for column in columns if column)]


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


def arranged(among: list[Column], profile: Profile) -> list[Column]:
    """By name if the profile's names are there, and else by position. Raises a `NamesError`."""
    wanted, given = profile.column_names, [column.name for column in among]
    all_actions = among[0].name != among[0].key or plain(among[0].key).startswith(ACTIONS)
    if len(found := families(wanted, given)) > 1:
        choices = listed([f"{prefix}{plain(wanted[0])}" for prefix in found])
        raise NamesError(f"it has the profile's columns more than once, from {choices} on")
    if found and not (all_actions and len(among) > profile.width):
        return [among[place] for place in next(iter(found.values()))]
    if any(given):
        check_places(profile, list(map(str, among)))
    elif len(among) != profile.width:
        raise NamesError(f"its actions have width {len(among)}, not {profile.width}")
    return among


def check_places(profile: Profile, names: Sequence[str]) -> None:
    """Refuse names that do not let their columns be taken as the profile's, by position."""
    known = [""] * profile.width  # What each column's group tells of it, in a header's words.
    for group in profile.groups:
        kind = group.kind if group.kind in ("rotation", "gripper", "hand") else ""
        axes = "xyz" if group.kind == "position" or group.form == "rotvec" else ""
        axes = (group.order or "") if group.form == "quaternion" else axes
        for place, column in enumerate(group.columns):
            axis = axes[place] if not group.names and len(axes) == len(group.columns) else ""
            known[column] = f"{group.arm} {kind} {axis}"
    check_order(profile.column_names, profile.gripper_columns, names, known)


def picked(among: list[Column], columns: str) -> list[Column]:
    """Those that a list of names, patterns and numbers gives."""
    taken: list[Column] = []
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
        taken += found
    if len(set(taken)) < len(taken):
        raise DataError("--columns gives a column twice")
    return taken

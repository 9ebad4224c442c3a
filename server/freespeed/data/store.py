"""What every format's reader gives: the columns that a source has, and a way to read some."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from freespeed.errors import FreeSpeedError
from freespeed.motion.names import plain
from freespeed.motion.space import Array

MAX_BYTES = 256 << 20
"""For text, and for each array that is read whole."""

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
GUESSED_ROLES: tuple[Role, ...] = ("period", "clock")
"""Those whose names could be an action's after all, if the user says so."""


class DataError(FreeSpeedError, ValueError):
    """A source that cannot be read as rows of actions."""


class Field(NamedTuple):
    """Numbers that a source holds for each step, under one key."""

    width: int = 1
    names: Sequence[str] = ()
    """Those of a vector's columns, if the source has them."""


class Part(NamedTuple):
    """Rows that are read at once."""

    read: Callable[[Sequence[str]], Mapping[str, Array]]
    """The fields with those keys, with their columns on the last axis."""
    episode: int | None = None
    """Its number, if the part is known to be one episode."""


class Store(NamedTuple):
    """An open source."""

    fields: dict[str, Field]
    parts: list[Part]
    hz: float | None = None
    """The rate that it declares."""


def role_of(key: str) -> Role | None:
    """What a column of that name is for, if it cannot be an action."""
    name = plain(key)
    return next((role for role, names in _ROLES.items() if re.fullmatch(names, name)), None)


def as_columns(values: ArrayLike) -> Array:
    """Floats, with an axis for the columns."""
    array = np.asarray(values, np.float64)
    return array[:, None] if array.ndim == 1 else array


def numbered(labels: Iterable[object]) -> Array:
    """A column in which each label is a number, counted in the order in which they appear."""
    numbers: dict[object, int] = {}
    return as_columns([numbers.setdefault(label, len(numbers)) for label in labels])


def episode_numbers(labels: Iterable[object]) -> Array:
    """A column of the number in each label, if each has its own; else they are counted from 0.

    A count that could be taken for the number in a label has a half added, to mark it as unclear.
    """
    texts = [str(label).strip() for label in labels]
    same = {text: _as_number(text) for text in set(texts)}
    numbers = {label: _number_in(label) for label in same.values()}
    found = {number for number in numbers.values() if number is not None}
    if len(found) == len(numbers):
        return as_columns(np.array([numbers[same[text]] for text in texts]))
    unclear = any(number <= len(numbers) for number in found)
    return numbered(same[text] for text in texts) + unclear / 2


def _as_number(text: str) -> float | str:
    with suppress(ValueError):
        if abs(number := float(text.replace(",", "."))) < 2**53 and "_" not in text:
            return number
    return text


def _number_in(label: float | str) -> float | None:
    if not isinstance(label, str):
        return label
    digits = re.findall(r"\d+", label)
    return float(digits[-1]) if digits and len(digits[-1]) < 16 else None


def check_size(what: str, size: int) -> None:
    """Refuse what is too large, before it is read."""
    if size > MAX_BYTES:
        raise DataError(f"{what} is larger than {MAX_BYTES >> 20} MiB")


def last_number(name: str | Path) -> int | None:
    """The 12 in demo_12 or episode_12.hdf5."""
    match = re.search(r"\d{1,18}$", Path(name).stem)
    return int(match[0]) if match else None

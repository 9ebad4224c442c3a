"""What every format's reader gives: the columns that a source has, and a way to read some."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from freespeed.errors import FreeSpeedError
from freespeed.motion.space import Array

MAX_BYTES = 256 << 20
"""For text, and for each array that is read whole."""
_NUMBER_IN_LABEL = re.compile(r"^-?\d{1,15}(?:[.,]\d*)?(?:e[-+]?\d\d?)?$|\d+", re.I | re.A)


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
    measure: Callable[[Sequence[str], Mapping[str, Array]], Mapping[str, Array]] | None = None
    """Where each field has its own clock: those with these keys, at the rows that were `read`."""


class Store(NamedTuple):
    """An open source."""

    fields: dict[str, Field]
    parts: list[Part]
    hz: float | None = None
    """The rate that it declares."""
    actions: Sequence[str] = ()
    """The keys of its actions, where the format settles them."""


def as_columns(values: ArrayLike) -> Array:
    """Floats, with an axis for the columns."""
    array = np.asarray(values, np.float64)
    return array[:, None] if array.ndim == 1 else array


def episode_numbers(labels: Iterable[object]) -> Array:
    """A column of the number in each label, if each has its own; else they are counted from 0.

    A count that could be taken for the number in a label has a half added, to mark it as unclear.
    """
    texts = [str(label).strip() for label in labels]
    found = {text: _NUMBER_IN_LABEL.findall(text) for text in dict.fromkeys(texts)}
    numbers = {text: float(each[-1].replace(",", ".")) for text, each in found.items() if each}
    # Two spellings of one plain number are one label.
    same = {text: numbers[text] if each == [text] else text for text, each in found.items()}
    counts = {label: count for count, label in enumerate(dict.fromkeys(same.values()))}
    if len(numbers) < len(found) or len(set(numbers.values())) < len(counts):
        unclear = any(number <= len(found) for number in numbers.values())
        numbers = {text: counts[label] + unclear / 2 for text, label in same.items()}
    return as_columns([numbers[text] for text in texts])


@contextmanager
def reading(kind: str) -> Iterator[None]:
    """Around a library's work on a file. Each has errors of its own, and so has each codec."""
    try:
        yield
    except DataError:
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise DataError(f"it cannot be read as {kind} ({cause})") from None


def check_size(what: str, size: int) -> None:
    """Refuse what is too large, before it is read."""
    if size > MAX_BYTES:
        raise DataError(f"{what} is larger than {MAX_BYTES >> 20} MiB")


def last_number(name: str | Path) -> int | None:
    """The 12 in demo_12 or episode_12.hdf5."""
    match = re.search(r"\d{1,18}$", Path(name).stem)
    return int(match[0]) if match else None

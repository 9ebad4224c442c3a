"""Recordings as tables: CSV as people and spreadsheets save it, or .npy."""

import csv
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

import numpy as np

from freespeed.errors import FreeSpeedError
from freespeed.motion.profile import Profile
from freespeed.motion.space import Array

MAX_BYTES = 256 << 20

_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.I | re.A)
# A comment is blank, but a row that starts with a spreadsheet's #N/A or #DIV/0! is a mistake.
_BLANK = re.compile(r"\s*($|#(?!N/A|[A-Z/0]+[!?]))")
_Line = tuple[int, list[str]]


class TableError(FreeSpeedError, ValueError):
    """A file that cannot be read as rows of the profile."""


def read_table(path: Path, profile: Profile) -> Array:
    """The numbers in a CSV or .npy file. An error names the line and the column."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise TableError(f"it is larger than {MAX_BYTES >> 20} MiB")
        if path.suffix.lower() == ".npy":
            return _read_npy(path)
        return _read_text(path.read_text(encoding="utf-8-sig").splitlines(), profile)
    except UnicodeDecodeError:
        raise TableError(f"{path} is not UTF-8 text: save it as CSV UTF-8, or as .npy") from None
    except OSError as error:
        raise TableError(f"cannot read {path}: {error.strerror}") from None
    except (TableError, csv.Error) as error:
        raise TableError(f"{path}: {error}") from None


def write_table(file: TextIO, names: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write CSV with a header. A name that a spreadsheet would run as a formula stays text."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow([f"'{name}" if name.lstrip()[:1] in "=+-@" else name for name in names])
    writer.writerows(rows)


def _read_npy(path: Path) -> Array:
    try:
        rows: Array = np.lib.format.open_memmap(path, "r").astype(np.float64, casting="same_kind")
    except (TypeError, ValueError) as error:
        raise TableError(f"it is not a .npy file of plain numbers ({error})") from None
    return np.asarray(rows)


def _read_text(text: list[str], profile: Profile) -> Array:
    lines = _split(text)
    width = profile.width
    first = next((i for i, (_, cells) in enumerate(lines) if not _is_title(cells, width)), None)
    if first is None:
        raise TableError("it has no rows of numbers")
    header, data = lines[first - 1][1] if first else [], lines[first:]
    if not header and _is_numbering(data[0], width):
        data = data[1:]
    # A spreadsheet pads a table with empty columns on both sides.
    left = min((next(i for i, cell in enumerate(cells) if cell) for _, cells in data), default=0)
    if all(len(cells) - left < width for _, cells in data):
        left = 0
    rows = [_numbers(number, cells[left:], left, profile) for number, cells in data]
    _check_decimal_marks(data)
    _check_header(header[left:], profile)
    return np.array(rows)


def _split(text: list[str]) -> list[_Line]:
    """The numbered lines that hold anything, as cells. The last rows tell the delimiter."""
    kept = [(n, line) for n, line in enumerate(text, 1) if not _BLANK.match(line)]
    sample = [line.strip(" ") for _, line in kept if any(map(str.isdigit, line))][-9:]
    delimiter = next(
        (d for d in ";\t," if 2 * sum(d in line for line in sample) > len(sample)), " "
    )
    lines = []
    for number, line in kept:
        cells = next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True))
        cells = [cell.strip().replace("−", "-") for cell in cells]
        if any(cells):
            lines.append((number, cells))
    return lines


def _is_title(cells: list[str], width: int) -> bool:
    """Whether a line above the numbers is a title or a header, and not a row with a mistake."""
    filled = [cell for cell in cells if cell]
    numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in filled)
    return not _NUMBER.fullmatch(filled[0]) and 2 * numbers < width


def _is_numbering(line: _Line, width: int) -> bool:
    """Whether the first line is the header 0, 1, 2, ... that pandas gives to unnamed columns."""
    if line[1] != [str(column) for column in range(width)]:
        return False
    if width < 4:
        raise TableError(
            f"line {line[0]} could be a header or a row: delete it, or put column names above it"
        )
    return True


def _numbers(line: int, cells: list[str], left: int, profile: Profile) -> list[float]:
    while len(cells) > profile.width and not cells[-1]:
        cells.pop()
    if len(cells) != profile.width:
        raise TableError(
            f"line {line} has {len(cells)} columns, but profile {profile.name} has {profile.width}"
        )
    row = []
    for column, cell in enumerate(cells, left + 1):
        value = float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else math.nan
        if not math.isfinite(value):
            problem = f"{cell!r:.40} is not a finite number" if cell else "the cell is empty"
            raise TableError(f"line {line}, column {column}: {problem}")
        row.append(value)
    return row


def _check_decimal_marks(data: list[_Line]) -> None:
    point, comma = (
        next(((line, cell) for line, cells in data for cell in cells if mark in cell), None)
        for mark in ".,"
    )
    if point and comma:
        raise TableError(
            f"line {point[0]} has {point[1]} and line {comma[0]} has {comma[1]}: "
            "use one decimal mark, and no thousands separator"
        )


def _check_header(names: list[str], profile: Profile) -> None:
    """Columns go by position, so refuse a header that shows them to be in another order."""
    if len(names) < profile.width:
        return
    grippers = {c for group in profile.groups if group.kind == "gripper" for c in group.columns}
    named = {column for column, name in enumerate(names) if "grip" in name.lower()}
    if grippers and named and not named & grippers:
        raise TableError(
            f"the header has a gripper in column {min(named) + 1}, but profile {profile.name} has "
            f"it in column {min(grippers) + 1}: columns are read in the profile's order"
        )

"""CSV, as people and spreadsheets save it."""

import csv
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median_high

import numpy as np

from freespeed.data.store import (
    TIME_ROLES,
    DataError,
    Field,
    Part,
    Store,
    as_columns,
    check_size,
    episode_numbers,
    numbered,
    role_of,
)
from freespeed.motion.space import Array

_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.I | re.A)
_MEANT_AS_NUMBER = re.compile(rf"\W*\d[\W\d]*|{_NUMBER.pattern}", re.I)
_PLAIN_NUMBERS = re.compile(r"[-+\d.eE\s]*", re.A)
# A row that starts with a spreadsheet's #N/A or #DIV/0! is a mistake, and no comment.
_COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?])")
_SAMPLE = 9
_Line = tuple[int, Sequence[str]]


def open_text(path: Path) -> Store:
    """A table. Without a header, it is one field of as many columns as it has."""
    check_size("it", path.stat().st_size)
    try:
        table = _Table(path.read_text(encoding="utf-8-sig").replace("−", "-").split("\n"))
    except UnicodeDecodeError:
        raise DataError("it is not UTF-8 text: save it as CSV UTF-8, or as .npy") from None
    except csv.Error as error:
        raise DataError(str(error)) from None
    fields = {key: Field(len(columns)) for key, columns in table.columns.items()}
    return Store(fields, [Part(table.read)])


class _Table:
    """Lines of cells. Only the columns that are read have to hold numbers."""

    def __init__(self, text: list[str]) -> None:
        delimiter = _delimiter(text)
        lines = _split(["" if _COMMENT.match(line) else line for line in text], delimiter)
        usual = median_high([_count_numbers(cells) for _, cells in _spread(lines)] or [0])
        first = next((i for i, (_, row) in enumerate(lines) if not _is_title(row, usual)), None)
        if first is None or not usual:
            raise DataError("it has no rows of numbers")
        titles, self._data = [cells for _, cells in lines[:first]], lines[first:]
        width = median_high([len(_trimmed(cells)) for _, cells in _spread(self._data)])
        header = _header(titles, width, exact=delimiter == " ")
        if not header:  # NumPy writes it as a comment.
            above = [line.lstrip("# ") for line in text[: self._data[0][0] - 1] if line.strip()]
            header = _header([cells for _, cells in _split(above[-1:], delimiter)], width, True)
        if not header and _is_numbering(self._data[0], width):
            header, self._data = _trimmed(self._data[0][1]), self._data[1:]
            header = [] if header[0] == "0" else header
        if not self._data:
            raise DataError("it has no rows of numbers")
        self._check_lengths(width := len(header) or width, "the header" if header else "the rest")
        self._marks: dict[str, tuple[int, str]] = {}
        self.columns = self._name(header, width)
        """Those of each field."""

    def read(self, keys: Sequence[str]) -> Mapping[str, Array]:
        """The fields with those keys, less the rows that are marked as holds."""
        lines = self._data
        for key in filter(lambda key: role_of(key) == "hold", keys):
            (column,) = self.columns[key]
            lines = [line for line in lines if not line[1][column].strip()]
        fields = {key: self._field(key, lines) for key in keys}
        self._check_decimal_marks()
        return fields

    def _check_lengths(self, width: int, other: str) -> None:
        for number, cells in self._data:
            if len(cells) != width and not len(_trimmed(cells)) <= width <= len(cells):
                count = len(_trimmed(cells))
                raise DataError(f"line {number} has {count} columns, but {other} has {width}")

    def _name(self, header: list[str], width: int) -> dict[str, list[int]]:
        # A spreadsheet pads a table with empty columns.
        filled = [c for c in range(width) if any(row[c].strip() for _, row in self._data)]
        if not header:
            return {"actions": list(range(filled[0], width))}
        columns: dict[str, list[int]] = {}
        for column, name in enumerate(header):
            if not name and column > filled[0] and column in filled:
                name = f"column {column + 1}"
            numbers = any(_MEANT_AS_NUMBER.fullmatch(row[column].strip()) for _, row in self._data)
            if numbers or (name and role_of(name)):
                while name in columns:  # It reads the same, and so can be found to be ambiguous.
                    name += " "
                columns[name] = [column]
        return columns

    def _field(self, key: str, lines: list[_Line]) -> Array:
        role, columns = role_of(key), self.columns[key]
        cells = [row[columns[0]].strip() for _, row in lines] if role else []
        if role == "hold":
            return numbered(cells)
        if role == "episode":
            return episode_numbers(cells)
        if role in ("time", "clock") and cells and re.match(r"\d{4}-\d\d-\d\d", cells[0]):
            with suppress(ValueError):
                moments = np.array([re.sub(r"Z|[-+]\d\d:\d\d$", "", c) for c in cells], "M8[us]")
                return as_columns((moments - moments[0]) / np.timedelta64(1, "s"))
        try:
            return np.column_stack([self._numbers(column, lines) for column in columns])
        except DataError as error:
            way_out = "; --hz states the rate without this column" if role in TIME_ROLES else ""
            raise DataError(f"{error}{way_out}") from None

    def _numbers(self, column: int, lines: list[_Line]) -> Array:
        cells = [row[column] for _, row in lines]
        joined = "\0".join(cells)
        for mark in (mark for mark in ".," if mark in joined and mark not in self._marks):
            self._marks[mark] = next((n, row[column]) for n, row in lines if mark in row[column])
        if "," in joined:
            cells = joined.replace(",", ".").split("\0")
        with suppress(ValueError):
            values = np.array(cells, np.float64)
            if _PLAIN_NUMBERS.fullmatch("".join(cells)) and np.isfinite(values).all():
                return values
        number, cell = next((n, row[column].strip()) for n, row in lines if _is_bad(row[column]))
        problem = f"{cell!r:.40} is not a finite number" if cell else "the cell is empty"
        raise DataError(f"line {number}, column {column + 1}: {problem}")

    def _check_decimal_marks(self) -> None:
        if len(self._marks) > 1:
            point, comma = self._marks["."], self._marks[","]
            raise DataError(
                f"line {point[0]} has {point[1]} and line {comma[0]} has {comma[1]}: "
                "use one decimal mark, and no thousands separator"
            )


def _delimiter(text: list[str]) -> str:
    """The last rows tell it. What stands in quotes does not count."""
    sample: list[str] = []
    for line in reversed(text):
        if any(map(str.isdigit, line)) and not _COMMENT.match(line):
            sample.append(re.sub(r'"[^"]*"', "", line).strip(" "))
            if len(sample) == _SAMPLE:
                break
    return next((d for d in ";\t," if 2 * sum(d in line for line in sample) > len(sample)), " ")


def _split(text: list[str], delimiter: str) -> list[_Line]:
    """The numbered lines that hold anything, as cells."""
    lines = (line.strip(" ") for line in text)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    # As tuples, the rows are not searched by the garbage collector again and again.
    return [(reader.line_num, tuple(row)) for row in reader if any(map(str.strip, row))]


def _spread(lines: list[_Line]) -> list[_Line]:
    """A few lines with numbers, from all over the table."""
    sample = lines[:: max(1, len(lines) // (10 * _SAMPLE))]
    return [line for line in sample if _count_numbers(line[1])]


def _trimmed(cells: Sequence[str]) -> list[str]:
    trimmed = [cell.strip() for cell in cells]
    while trimmed and not trimmed[-1]:
        trimmed.pop()
    return trimmed


def _count_numbers(cells: Sequence[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell.strip())) for cell in cells)


def _is_bad(cell: str) -> bool:
    number = _NUMBER.fullmatch(cell.strip(" \t\r\n\f\v"))
    return not (number and math.isfinite(float(number[0].replace(",", "."))))


def _is_title(cells: Sequence[str], usual: int) -> bool:
    """Whether a line above the numbers is a title or a header, and not a row with a mistake."""
    first = next(cell for cell in cells if cell.strip())
    return not _count_numbers([first]) and 2 * _count_numbers(cells) < usual


def _header(titles: list[Sequence[str]], width: int, exact: bool) -> list[str]:
    """The title line that names the columns. A line of units repeats itself, and names do not."""
    lines = [
        cells
        for cells in map(_trimmed, titles)
        if len(cells) == width or (not exact and 2 * sum(map(bool, cells)) > width)
    ]
    return max(reversed(lines), key=lambda row: (len(row) >= width, len(set(row))), default=[])


def _is_numbering(line: _Line, width: int) -> bool:
    """Whether the first line is the header 0, 1, 2, ... that pandas gives to unnamed columns."""
    cells = _trimmed(line[1])
    numbers = [cell for cell in cells if _NUMBER.fullmatch(cell)]
    if len(cells) != width or numbers != [str(column) for column in range(len(numbers))]:
        return False
    if len(numbers) == width < 4:
        raise DataError(
            f"line {line[0]} could be a header or a row: delete it, or put column names above it"
        )
    return len(numbers) >= 4 or (len(numbers) == width - 1 > 1 and not cells[0])

"""CSV, as people and spreadsheets save it. `csv` splits the cells, and NumPy reads the numbers."""

import csv
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import compress, zip_longest
from pathlib import Path
from statistics import median_high

import numpy as np

from freespeed.data.roles import TIME_ROLES, role_of
from freespeed.data.store import (
    DataError,
    Field,
    Part,
    Store,
    as_columns,
    check_size,
    episode_numbers,
)
from freespeed.motion.space import Array

_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.I | re.A)
_MEANT_AS_NUMBER = re.compile(rf"\W*\d[\W\d]*|{_NUMBER.pattern}", re.I)
# A row that starts with a spreadsheet's #N/A or #DIV/0! is a mistake, and no comment.
_COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?])")
_SAMPLE = 90
_Cells = Sequence[str]
_Columns = dict[int, _Cells]
"""By their place in the file, from 1."""


def open_text(path: Path) -> Store:
    """A table. Without a header, it is one field of as many columns as it has."""
    check_size("it", path.stat().st_size)
    try:
        header, rows = _table(path.read_text(encoding="utf-8-sig").replace("−", "-").split("\n"))
    except UnicodeDecodeError:
        raise DataError("it is not UTF-8 text: save it as CSV UTF-8, or as .npy") from None
    except csv.Error as error:
        raise DataError(str(error)) from None
    fields = _fields(header, dict(enumerate(zip_longest(*rows.values(), fillvalue=""), 1)))
    read = partial(_read, fields, list(rows))
    return Store({key: Field(len(columns)) for key, columns in fields.items()}, [Part(read)])


def _table(text: list[str]) -> tuple[_Cells, dict[int, _Cells]]:
    """The header, if there is one, and the rows under it by their line's number."""
    body = ["" if _COMMENT.match(line) else line for line in text]
    last = [re.sub(r'"[^"]*"', "", line).strip(" ") for line in body if re.search(r"\d", line)][-9:]
    delimiter = next((d for d in ";\t," if 2 * sum(d in line for line in last) > len(last)), " ")
    rows = _split(body, delimiter)
    sample = list(rows.values())[:: max(1, len(rows) // _SAMPLE)]
    usual = median_high([count for row in sample if (count := _count_numbers(row))] or [0])
    first = next((number for number, row in rows.items() if not _is_title(row, usual)), 0)
    titles = [rows.pop(number) for number in range(first) if number in rows]
    if not usual:
        raise DataError("it has no rows of numbers")
    width = median_high([len(_trimmed(row)) for row in sample if not _is_title(row, usual)])
    # NumPy writes the header as a comment.
    above = [line.lstrip("# ") for line in text[: first - 1] if line.strip()][-1:]
    header = _header(titles, width, exact=delimiter == " ")
    header = header or _header(list(_split(above, delimiter).values()), width, exact=True)
    if not header and _is_numbering(first, _trimmed(rows[first]), width):
        header = _trimmed(rows.pop(first))
        header = [] if header[0] == "0" else header
    width, other = (len(header), "the header") if header else (width, "the rest")
    for number, row in rows.items():
        if len(row) != width and not (count := len(_trimmed(row))) <= width <= len(row):
            raise DataError(f"line {number} has {count} columns, but {other} has {width}")
    return header, rows


def _split(text: list[str], delimiter: str) -> dict[int, _Cells]:
    lines = (line.strip(" ") for line in text)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    # As tuples, the rows are not searched by the garbage collector again and again.
    rows = ((reader.line_num, tuple(row)) for row in reader if any(map(str.strip, row)))
    return dict(rows)


def _trimmed(cells: _Cells) -> list[str]:
    trimmed = [cell.strip() for cell in cells]
    while trimmed and not trimmed[-1]:
        trimmed.pop()
    return trimmed


def _count_numbers(cells: _Cells) -> int:
    return sum(bool(_NUMBER.fullmatch(cell.strip())) for cell in cells)


def _is_title(cells: _Cells, usual: int) -> bool:
    """Whether a line above the numbers is a title or a header, and not a row with a mistake."""
    first = next(cell for cell in cells if cell.strip())
    return not _count_numbers([first]) and 2 * _count_numbers(cells) < usual


def _header(titles: list[_Cells], width: int, exact: bool) -> list[str]:
    """The title line that names the columns. A line of units repeats itself, and names do not."""
    lines = [
        cells
        for cells in map(_trimmed, titles)
        if len(cells) == width or (not exact and 2 * sum(map(bool, cells)) > width)
    ]
    return max(reversed(lines), key=lambda row: (len(row) >= width, len(set(row))), default=[])


def _is_numbering(line: int, cells: _Cells, width: int) -> bool:
    """Whether the first line is the header 0, 1, 2, ... that pandas gives to unnamed columns."""
    numbers = [cell for cell in cells if _NUMBER.fullmatch(cell)]
    if len(cells) != width or numbers != [str(column) for column in range(len(numbers))]:
        return False
    if len(numbers) == width < 4:
        raise DataError(
            f"line {line} could be a header or a row: delete it, or put column names above it"
        )
    return len(numbers) >= 4 or (len(numbers) == width - 1 > 1 and not cells[0])


def _fields(header: _Cells, columns: _Columns) -> dict[str, _Columns]:
    # A spreadsheet pads a table with empty columns.
    if not (filled := [place for place, cells in columns.items() if any(map(str.strip, cells))]):
        raise DataError("it has no rows of numbers")
    if not header:
        return {"actions": {place: columns[place] for place in range(filled[0], filled[-1] + 1)}}
    fields: dict[str, _Columns] = {}
    for place, name in enumerate(header, 1):
        name = name or (f"column {place}" if place in filled[1:] else "")
        numbers = any(_MEANT_AS_NUMBER.fullmatch(cell.strip()) for cell in columns[place])
        if numbers or (name and role_of(name)):
            while name in fields:  # It reads the same, and so can be found to be ambiguous.
                name += " "
            fields[name] = {place: columns[place]}
    return fields


def _read(
    fields: dict[str, _Columns], lines: list[int], keys: Sequence[str]
) -> Mapping[str, Array]:
    """Less the rows that are marked as holds. Only these columns have to hold numbers."""
    holds = [cells for key in keys if role_of(key) == "hold" for cells in fields[key].values()]
    kept = [not cell.strip() for cell in holds[0]] if holds else [True] * len(lines)
    lines, marks = list(compress(lines, kept)), dict[str, str]()

    def column(key: str, place: int) -> Array:
        role, cells = role_of(key), list(compress(fields[key][place], kept))
        if role == "episode":
            return episode_numbers(cells)
        if role in TIME_ROLES and cells and re.match(r"\s*\d{4}-\d\d-\d\d", cells[0]):
            with suppress(ValueError):
                local = [re.sub(r"Z|[-+]\d\d:\d\d$", "", cell.strip()) for cell in cells]
                moments = np.array(local, "M8[us]")
                return as_columns((moments - moments[0]) / np.timedelta64(1, "s"))
        if (values := _numbers(cells)) is None:
            line, cell = next(e for e in zip(lines, cells, strict=True) if _numbers(e[1:]) is None)
            problem = (
                f"{cell.strip()!r:.40} is not a finite number"
                if cell.strip()
                else "the cell is empty"
            )
            way_out = "; --hz states the rate without this column" if role in TIME_ROLES else ""
            raise DataError(f"line {line}, column {place}: {problem}{way_out}")
        for mark in (mark for mark in ".," if mark not in marks and mark in "".join(cells)):
            row = next(row for row, cell in enumerate(cells) if mark in cell)
            marks[mark] = f"line {lines[row]} has {cells[row]}"
        if len(marks) > 1:
            both = " and ".join(marks.values())
            raise DataError(f"{both}: use one decimal mark, and no thousands separator")
        return values

    wanted = (key for key in keys if role_of(key) != "hold")
    return {key: np.hstack([column(key, place) for place in fields[key]]) for key in wanted}


def _numbers(cells: _Cells) -> Array | None:
    """None unless all are finite numbers. NumPy would also take 1_000, and any script's digits."""
    text = "\0".join(cells).replace(",", ".")
    with suppress(ValueError):
        values = as_columns(text.split("\0") if cells else [])
        if (
            text.isascii()
            and "_" not in text
            and len(values) == len(cells)
            and np.isfinite(values).all()
        ):
            return values
    return None

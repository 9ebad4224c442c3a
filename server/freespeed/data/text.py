"""CSV. pyarrow parses it, once it is known where the table begins and what parts its cells."""

import csv
import re
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median_high

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from freespeed.data.arrow import as_array, moving
from freespeed.data.roles import TIME_ROLES, role_of
from freespeed.data.store import DataError, Field, Part, Store, check_size, reading
from freespeed.motion.space import Array

_FINITE = r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?"
_NUMBER = re.compile(rf"{_FINITE}|[-+]?(nan|inf|infinity)", re.I)
_MEANT_AS_NUMBER = rf"(?i)^([^\pL_]*\pN[^\pL_]*|{_NUMBER.pattern})$"
# Blank, or a comment. A spreadsheet's #N/A or #DIV/0! is a mistake, and no comment.
_NO_ROW = re.compile(r'([\s,;]|"")*$|\s*#(?!N/A|[A-Z/0]+[!?])')
_QUOTED = re.compile(r'"[^"]*"')
_SUMMARY = r"(?i)^\s*((grand )?totals?|sum|mean|average):?\s*$"
_THOUSANDS = r"^[-+]?(\d+|[1-9]\d{0,2}[.,]\d{3})$"
_HEAD = 200
"""The rows in which the header and the width are looked for."""


def open_store(path: Path) -> Store:
    """A table. Without a header, it is one field of as many columns as it has."""
    check_size("it", path.stat().st_size)
    try:
        text = path.read_text(encoding="utf-8-sig").replace("−", "-").split("\n")
    except UnicodeDecodeError:
        raise DataError("it is not UTF-8 text: save it as CSV UTF-8, or as .npy") from None
    lines = ["" if _NO_ROW.match(line) else line.strip(" ") for line in text]
    last = [_QUOTED.sub("", line) for line in islice(filter(None, reversed(lines)), 9)]
    delimiter = next((d for d in ";\t," if 2 * sum(d in line for line in last) > len(last)), " ")
    with reading("CSV"):
        first, header, width = _layout(text, lines, delimiter)
        table = _parsed(lines, first, delimiter, width, "the header" if header else "the rest")
    filled = [place for place in range(1, table.num_columns) if _has(table[place], ".")]
    fields = {} if header else {"actions": range(filled[0], filled[-1] + 1)}
    for place, name in enumerate(header, 1):
        name = name or (f"column {place}" if place in filled[1:] else "")
        if (name and role_of(name)) or _has(table[place], _MEANT_AS_NUMBER):
            while name in fields:  # It reads the same, and so can be found to be ambiguous.
                name += " "
            fields[name] = range(place, place + 1)
    widths = {key: Field(len(places)) for key, places in fields.items()}
    return Store(widths, [Part(partial(_read, table, delimiter, fields))])


def _parsed(lines: list[str], first: int, delimiter: str, width: int, other: str) -> pa.Table:
    """The cells below the `first` lines, as text. Column 0 has the number of each row's line."""
    rows = (f"{at}{delimiter}{line}\n" for at, line in enumerate(lines, 1) if line and at > first)
    table, uneven = _table(re.sub(f"{delimiter} +", delimiter, "".join(rows)), delimiter, width)
    if uneven:  # A spreadsheet pads its rows with empty cells.
        rows = (r.text.removesuffix(delimiter * (r.actual_columns - 1 - width)) for r in uneven)
        padded, uneven = _table("\n".join(rows), delimiter, width)
        table = pa.concat_tables([table, padded]).sort_by("line")
    if uneven:
        line, count = uneven[0].text.split(delimiter)[0], uneven[0].actual_columns - 1
        raise DataError(f"line {line} has {count} columns, but {other} has {width}")
    numbers, *cells = table.columns
    if _has(cells[-1][-1:], rf"\n\d+{delimiter}.*\n$"):
        raise DataError(f"line {numbers[-1]} opens a quote that is never closed")
    if any(_has(column[-1:], _SUMMARY) and not _has(column[:-1], _SUMMARY) for column in cells):
        raise DataError(f"line {numbers[-1]} sums up the others, and is no step: delete it")
    return pa.table([numbers, *map(pc.utf8_trim_whitespace, cells)], table.column_names)


def _table(text: str, delimiter: str, width: int) -> tuple[pa.Table, list[arrow_csv.InvalidRow]]:
    """The rows that have a line's number and `width` cells, and the others."""
    types = {"line": pa.int64()} | {str(place): pa.string() for place in range(width)}
    uneven: list[arrow_csv.InvalidRow] = []

    def note(row: arrow_csv.InvalidRow) -> str:
        uneven.append(row)
        return "skip"

    table = arrow_csv.read_csv(
        pa.py_buffer(text.encode()),
        arrow_csv.ReadOptions(column_names=list(types), use_threads=False),
        arrow_csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=True, invalid_row_handler=note
        ),
        arrow_csv.ConvertOptions(column_types=types),
    )
    return table, uneven


def _layout(text: list[str], lines: list[str], delimiter: str) -> tuple[int, list[str], int]:
    """How many lines lie above the numbers, the header among them if any, and the table's width."""
    head = _split(lines, delimiter)
    counts = {at: sum(bool(_NUMBER.fullmatch(cell)) for cell in row) for at, row in head.items()}
    if not (usual := median_high([*filter(None, counts.values())] or [0])):
        raise DataError("it has no rows of numbers")
    # A row with a mistake still begins with a number, or has half of the usual ones.
    rows = [
        at
        for at, row in head.items()
        if _NUMBER.fullmatch(next(filter(None, row), "")) or 2 * counts[at] >= usual
    ]
    first, width = rows[0], median_high(len(head[at]) for at in rows)
    # NumPy writes the header as a comment. A line of units repeats itself, and names do not.
    above = [line.lstrip("# ") for line in text[:first] if line.strip()][-1:]
    titles = [row for at, row in head.items() if at < first]
    titles = [
        row
        for row in titles
        if len(row) == width or (delimiter != " " and 2 * sum(map(bool, row)) > width)
    ] or [row for row in _split(above, delimiter).values() if len(row) == width]
    header = max(reversed(titles), key=lambda row: (len(row) >= width, len(set(row))), default=[])
    if not header and _is_numbering(head[first], width):
        if counts[first] == width < 4:
            raise DataError(
                f"line {first + 1} could be a header or a row: delete it, or put names above it"
            )
        first, header = first + 1, [] if head[first][0] == "0" else head[first]
    return first, header, len(header) or width


def _split(lines: list[str], delimiter: str) -> dict[int, list[str]]:
    """The first rows, by how many lines lie above each, without the empty cells at their ends."""
    reader, rows, above = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), {}, 0
    for row in reader:
        if cells := "\0".join(map(str.strip, row)).rstrip("\0"):
            rows[above] = cells.split("\0")
        above = reader.line_num
        if len(rows) == _HEAD:
            break
    return rows


def _is_numbering(cells: list[str], width: int) -> bool:
    """Whether a row may be the header 0, 1, 2, ... that pandas gives to unnamed columns."""
    numbers = [cell for cell in cells if _NUMBER.fullmatch(cell)]
    enough = len(numbers) >= 4 or len(numbers) == width or (width > 2 and cells[1:] == numbers)
    return enough and len(cells) == width and numbers == [str(n) for n in range(len(numbers))]


def _first(cells: pa.ChunkedArray, pattern: str, matches: bool = True) -> int:
    """The first row that `matches` the pattern, or that does not; -1 if there is none."""
    return int(pc.index(pc.match_substring_regex(cells, pattern), matches).as_py())


def _has(cells: pa.ChunkedArray, pattern: str) -> bool:
    """Looks no further than the block of the first match."""
    return any(_first(block, pattern) >= 0 for block in cells.chunks)


def _read(
    table: pa.Table, delimiter: str, fields: dict[str, range], keys: Sequence[str]
) -> Mapping[str, Array]:
    """Only these columns have to hold numbers, and only in rows that are not marked as holds."""
    table = moving(table, [fields[key][0] for key in keys if role_of(key) == "hold"])
    numbers: list[int] = []

    def column(key: str, place: int) -> Array:
        role, cells = role_of(key), table[place]
        if role == "episode" or (role in TIME_ROLES and _has(cells[:1], r"^\d{4}-\d\d-\d\d")):
            with reading(f"dates, in column {place}"):
                return as_array(key, cells)
        if (row := _first(cells, f"^{_FINITE}$", False)) >= 0:
            cell = cells[row].as_py()
            problem = f"{cell!r:.40} is not a finite number" if cell else "the cell is empty"
            way_out = "; --hz states the rate without this column" if role in TIME_ROLES else ""
            raise DataError(f"line {table[0][row]}, column {place}: {problem}{way_out}")
        numbers.append(place)
        return as_array(key, pc.replace_substring(cells, ",", ".").cast(pa.float64()))

    wanted = (key for key in keys if role_of(key) != "hold")
    found = {key: np.hstack([column(key, place) for place in fields[key]]) for key in wanted}
    _check_marks(table[0], [table[place] for place in numbers], delimiter)
    return found


def _check_marks(lines: pa.ChunkedArray, columns: list[pa.ChunkedArray], delimiter: str) -> None:
    """Refuse two decimal marks, or one that could part thousands: 1,400 in a column with 980."""
    marks = {
        mark: f"line {lines[row]} has {cells[row]}"
        for mark in ".,"
        for cells in reversed(columns)
        if (row := _first(cells, f"[{mark}]")) >= 0
    }
    mixed = any(_has(cells, r"^[-+]?\d{1,3}$") and _has(cells, "[.,]") for cells in columns)
    doubt = mixed and ("," in marks or delimiter != ",")
    if len(marks) > 1 or (doubt and all(_first(c, _THOUSANDS, False) < 0 for c in columns)):
        both = " and ".join(marks.values())
        raise DataError(f"{both}: use one decimal mark, and no thousands separator")

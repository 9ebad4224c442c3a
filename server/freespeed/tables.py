"""Writing tables."""

import csv
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TextIO


def write_table(file: TextIO, names: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write CSV with a header. Text that a spreadsheet would run as a formula stays text."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerows(map(_as_text, row) for row in chain([names], rows))


def _as_text(cell: object) -> object:
    formula = isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@"))
    return f"'{cell}" if formula else cell

"""Writing tables."""

import csv
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TextIO

_NEGATIVE = re.compile(r"-\d+(\.\d+)?(e[-+]\d+)?")


def write_table(file: TextIO, names: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write CSV with a header. Text that a spreadsheet would run as a formula stays text."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerows(map(_as_text, row) for row in chain([names], rows))


def _as_text(cell: object) -> object:
    if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")):
        return cell if _NEGATIVE.fullmatch(cell) else f"'{cell}"
    return cell

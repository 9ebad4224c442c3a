"""Writing tables."""

import csv
from collections.abc import Iterable, Sequence
from typing import TextIO


def write_table(file: TextIO, names: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write CSV with a header. A name that a spreadsheet would run as a formula stays text."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow([f"'{name}" if name.lstrip()[:1] in "=+-@" else name for name in names])
    writer.writerows(rows)

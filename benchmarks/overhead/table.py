"""The rows of the result."""

import math
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

HEADER = "| Measure | Ours | Baseline | Ratio |\n|---|---|---|---|"

_PER_UNIT = {"µs": 1e-6, "ms": 1e-3, "s": 1, "KiB": 2**10, "MiB": 2**20, "%": 0.01, "×": 1}


class Row(NamedTuple):
    """One line of the table."""

    measure: str
    ours: str
    baseline: str = ""
    ratio: str = ""

    def __str__(self) -> str:
        return f"| {' | '.join(self)} |"


def spread(values: Sequence[float], unit: str) -> str:
    """The median, with the lowest and the highest. `values` are in seconds, bytes or shares."""
    middle, low, high = (pick(values) / _PER_UNIT[unit] for pick in (median, min, max))
    digits = 0 if middle >= 100 else 1 if middle >= 10 else 2
    gap = "" if unit in "×%" else " "
    return f"{middle:.{digits}f}{gap}{unit} ({low:.{digits}f} to {high:.{digits}f})"


def compare(measure: str, ours: Sequence[float], baseline: Sequence[float], unit: str) -> Row:
    """Paired runs, with a ratio for each pair."""
    ratios = [a / b if b else math.inf for a, b in zip(ours, baseline, strict=True)]
    return Row(measure, spread(ours, unit), spread(baseline, unit), spread(ratios, "×"))

"""When a gripper opens or closes."""

from collections.abc import Sequence

Level = int | None
"""Which side of its thresholds a gripper is on; None before anything is known."""


def levels(values: Sequence[float], thresholds: Sequence[float], before: Level) -> list[Level]:
    """The level after each value.

    With one threshold (binary), the level is the sign of the difference, so a value exactly on it
    is a level of its own. With two (continuous), a value between them keeps the level.
    """
    low, high = thresholds[0], thresholds[-1]
    found: list[Level] = []
    for value in values:
        if value > high:
            before = 1
        elif value < low:
            before = -1
        elif low == high or before is None:
            before = 0
        found.append(before)
    return found


def changes(found: Sequence[Level], before: Level) -> list[int]:
    """The indices at which `found` differs from the level before."""
    indices = []
    for index, level in enumerate(found):
        if level != before and before is not None:
            indices.append(index)
        before = level
    return indices

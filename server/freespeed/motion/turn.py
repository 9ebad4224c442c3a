"""A group of columns that composes as rotations do, and not column by column."""

from collections.abc import Callable, Sequence
from operator import itemgetter

from freespeed.motion import rotation
from freespeed.motion.profile import Group
from freespeed.motion.rotation import Form, Quaternion


def radians(group: Group, hz: float) -> float:
    """How far a value of 1.0 in a rotation group turns in one policy period."""
    return (group.unit or 1.0) / (hz if group.mode == "velocity" else 1.0)


class Turn:
    """Reads and writes one rotation group's part of a row."""

    def __init__(self, group: Group, hz: float) -> None:
        assert group.form is not None
        self.group = group
        self.columns = list(group.columns)
        self.read: Callable[[Sequence[float]], Sequence[float]] = itemgetter(*group.columns)
        self.form = Form(group.form, group.order, radians(group, hz))

    def decode(self, row: Sequence[float]) -> Quaternion:
        """The rotation in this group's columns of `row`."""
        return self.form.decode(self.read(row))

    def write(self, row: list[float], q: Quaternion, near: Sequence[float] | None = None) -> None:
        """Put `q` into this group's columns of `row`, spelt as in the row `near`."""
        values = self.form.encode(q, None if near is None else self.read(near))
        for index, column in enumerate(self.columns):
            row[column] = values[index]

    def then(self, first: Quaternion, second: Quaternion) -> Quaternion:
        """`first` followed by the increment `second`, in this group's frame."""
        if self.group.frame == "body":
            return rotation.multiply(first, second)
        return rotation.multiply(second, first)

    def part(self, row: Sequence[float], fraction: float) -> Quaternion:
        """That fraction of the increment in `row`, about the same axis."""
        if self.form.name == "rotvec":
            return rotation.exp(self.read(row), self.form.unit * fraction)
        return rotation.exp(rotation.log(self.decode(row)), fraction)

    def gap(self, start: Sequence[float], end: Sequence[float]) -> list[float]:
        """The rotation vector, in radians about the fixed axes, from one target to another."""
        back = rotation.inverse(self.decode(start))
        return rotation.log(rotation.multiply(self.decode(end), back))

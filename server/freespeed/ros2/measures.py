"""The numbers that can be read from the robot's joints and poses. Imports no ROS."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from freespeed.motion.rotation import WIDTHS, Form, Quaternion

FORMS = {
    name: Form(name, order, 1.0)
    for name, order in {"rotvec": None, "euler": "xyz", "quaternion": "xyzw", "6d": "rows"}.items()
}
"""How an observation may spell a pose's orientation."""


class Pose(NamedTuple):
    """Metres, and a quaternion whose sign does not flip from one pose to the next."""

    position: tuple[float, float, float]
    orientation: Quaternion


class Measure(NamedTuple):
    """One number. ROS's value is the profile's times `scale`, plus `offset`."""

    name: str
    """That of a joint, or the `pose_key` of a pose."""
    scale: float = 1.0
    offset: float = 0.0
    pick: Callable[[Any], float] = float

    def read(self, measured: Mapping[str, Any]) -> float:
        """Its value, in the profile's unit."""
        return (self.pick(measured[self.name]) - self.offset) / self.scale


def pose_key(name: str) -> str:
    """What a pose is called among the joints."""
    return f"poses.{name}"


def coordinate(pose: str, axis: str, scale: float = 1.0, offset: float = 0.0) -> Measure:
    """The x, y or z of a pose."""
    index = "xyz".index(axis)
    return Measure(pose_key(pose), scale, offset, lambda seen: seen.position[index])


def orientation(pose: str, form: Form) -> list[Measure]:
    """The orientation of a pose, in that form."""

    def part(index: int) -> Measure:
        return Measure(pose_key(pose), pick=lambda seen: _spelt(form, seen.orientation)[index])

    return [part(index) for index in range(WIDTHS[form.name])]


def unflipped(q: Quaternion, last: Quaternion | None) -> Quaternion:
    """`q` at unit length, and on the side of `last`; at first, with its largest part positive."""
    side = sum(a * b for a, b in zip(q, last, strict=True)) if last else max(q, key=abs)
    w, x, y, z = (part / math.copysign(math.hypot(*q), side) for part in q)
    return w, x, y, z


def _spelt(form: Form, q: Quaternion) -> list[float]:
    """A tool that points down is half a turn away, where the shortest spelling would flip."""
    w, *vector = q
    if form.name == "quaternion":
        return list(q) if form.order == "wxyz" else [*vector, w]
    if form.name == "rotvec" and (length := math.hypot(*vector)):
        return [v / length * 2 * math.atan2(length, w) / form.unit for v in vector]
    return form.encode(q)

"""The four rotation forms, by way of unit quaternions (w, x, y, z).

Plain floats, because a tick handles one rotation at a time and numpy's overhead would dominate.
"""

import math
from collections.abc import Sequence
from itertools import product

Quaternion = tuple[float, float, float, float]
IDENTITY: Quaternion = (1.0, 0.0, 0.0, 0.0)

_FIXED_AXES = ["".join(o) for o in product("xyz", repeat=3) if o[0] != o[1] != o[2]]
WIDTHS = {"rotvec": 3, "euler": 3, "quaternion": 4, "6d": 6}
ORDERS: dict[str, Sequence[str | None]] = {
    "rotvec": [None],
    "euler": _FIXED_AXES + [order.upper() for order in _FIXED_AXES],
    "quaternion": ["xyzw", "wxyz"],
    "6d": ["rows", "columns"],
}


def multiply(p: Quaternion, q: Quaternion) -> Quaternion:
    """The rotation `q`, then `p` about the fixed axes."""
    a, b, c, d = p
    w, x, y, z = q
    return (
        a * w - b * x - c * y - d * z,
        a * x + b * w + c * z - d * y,
        a * y - b * z + c * w + d * x,
        a * z + b * y - c * x + d * w,
    )


def inverse(q: Quaternion) -> Quaternion:
    """The rotation that undoes `q`."""
    return (q[0], -q[1], -q[2], -q[3])


def exp(vector: Sequence[float], scale: float = 1.0) -> Quaternion:
    """The rotation whose rotation vector is `scale` × `vector`, in radians."""
    x, y, z = vector
    length = math.hypot(x, y, z)
    if length == 0:
        return IDENTITY
    half = 0.5 * scale * length
    k = math.sin(half) / length
    return (math.cos(half), k * x, k * y, k * z)


def log(q: Quaternion, scale: float = 1.0) -> list[float]:
    """`scale` × the rotation vector of `q`, the short way round."""
    w, x, y, z = q
    length = math.hypot(x, y, z)
    if length == 0:
        return [0.0, 0.0, 0.0]
    k = math.copysign(2 * scale * math.atan2(length, abs(w)) / length, w)
    return [k * x, k * y, k * z]


class Form:
    """How one group's columns spell a rotation. `unit` is the radians in 1.0."""

    def __init__(self, name: str, order: str | None, unit: float) -> None:
        self.name, self.order, self.unit = name, order or "", unit
        # Turns about moving axes are the same turns about fixed axes, in reverse.
        self._direction = -1 if self.order.isupper() else 1
        self._axes = ["xyz".find(axis) + 1 for axis in self.order.lower()[:: self._direction]]

    def decode(self, values: Sequence[float]) -> Quaternion:
        """The rotation that `values` spell; ValueError if they spell none."""
        if self.name == "rotvec":
            return exp(values, self.unit)
        if self.name == "euler":
            q = IDENTITY
            for axis, angle in zip(self._axes, values[:: self._direction], strict=True):
                half = 0.5 * angle * self.unit
                s = math.sin(half)
                q = multiply((math.cos(half), s * (axis == 1), s * (axis == 2), s * (axis == 3)), q)
            return q
        if self.name == "quaternion":
            w, x, y, z = _unit(values if self.order == "wxyz" else [values[3], *values[:3]])
            return (w, x, y, z)
        q = _from_columns(values[:3], values[3:])
        return q if self.order == "columns" else inverse(q)

    def encode(self, q: Quaternion, near: Sequence[float] | None = None) -> list[float]:
        """Spell `q`. Of its equivalent spellings, take the one in the convention of `near`."""
        if self.name == "rotvec":
            vector = log(q, 1 / self.unit)
            half_turn = math.pi / self.unit
            if near is None or math.hypot(*near) <= half_turn or not any(vector):
                return vector
            long_way = [v * (1 - 2 * half_turn / math.hypot(*vector)) for v in vector]
            return min(vector, long_way, key=lambda option: math.dist(option, near))
        if self.name == "euler":
            return self._encode_euler(q, near or (0.0, 0.0, 0.0))
        if self.name == "quaternion":
            values = list(q) if self.order == "wxyz" else [*q[1:], q[0]]
            side = q[0] if near is None else _dot(values, near)
            return values if side >= 0 else [-v for v in values]
        w, x, y, z = q if self.order == "columns" else inverse(q)
        return [
            *(1 - 2 * (y * y + z * z), 2 * (x * y + w * z), 2 * (x * z - w * y)),
            *(2 * (x * y - w * z), 1 - 2 * (x * x + z * z), 2 * (y * z + w * x)),
        ]

    def _encode_euler(self, q: Quaternion, near: Sequence[float]) -> list[float]:
        # The half-angle method of Bernardes and Viollet (2022), for any order of axes.
        wanted = [angle * self.unit for angle in near[:: self._direction]]
        i, j, last = self._axes
        k = 6 - i - j
        parity = (i - j) * (j - k) * (k - i) // 2
        a, b, c, d = q[0], q[i], q[j], q[k] * parity
        sign, shift = 1, 0.0
        if last != i:
            a, b, c, d = a - c, b + d, c + a, d - b
            sign, shift = parity, math.pi / 2
        tilt = 2 * math.atan2(math.hypot(c, d), math.hypot(a, b))
        total, difference = math.atan2(b, a), math.atan2(d, c)
        # In gimbal lock one of the two is free: keep the first angle where it was.
        if tilt < 1e-7:
            difference = total - wanted[0]
        elif tilt > math.pi - 1e-7:
            total = difference + wanted[0]
        first, third = total - difference, sign * (total + difference)
        branches = ((first, tilt - shift, third), (first + math.pi, -tilt - shift, third + math.pi))
        nearest = min(
            (
                [w + math.remainder(v - w, math.tau) for v, w in zip(branch, wanted, strict=True)]
                for branch in branches
            ),
            key=lambda option: math.dist(option, wanted),
        )
        return [
            (math.remainder(angle, math.tau) if abs(w) <= math.pi else angle) / self.unit
            for angle, w in zip(nearest, wanted, strict=True)
        ][:: self._direction]


def _dot(a: Sequence[float], b: Sequence[float]) -> float:
    return sum(x * y for x, y in zip(a, b, strict=True))


def _unit(values: Sequence[float]) -> list[float]:
    length = math.hypot(*values)
    if length < 1e-3:
        raise ValueError("has no direction")
    return [v / length for v in values]


def _from_columns(first: Sequence[float], second: Sequence[float]) -> Quaternion:
    u = _unit(first)
    along = _dot(u, second)
    v = _unit([s - along * e for s, e in zip(second, u, strict=True)])
    n = (u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0])
    # Each line is the quaternion times one of its own components; the largest is the most exact.
    lines = (
        (1 + u[0] + v[1] + n[2], v[2] - n[1], n[0] - u[2], u[1] - v[0]),
        (v[2] - n[1], 1 + u[0] - v[1] - n[2], u[1] + v[0], n[0] + u[2]),
        (n[0] - u[2], u[1] + v[0], 1 - u[0] + v[1] - n[2], v[2] + n[1]),
        (u[1] - v[0], n[0] + u[2], v[2] + n[1], 1 - u[0] - v[1] + n[2]),
    )
    w, x, y, z = _unit(lines[max(range(4), key=lambda i: lines[i][i])])
    return (w, x, y, z)

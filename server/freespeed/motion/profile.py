"""The profile format: what each column of an action means, and its limits."""

from collections import Counter
from typing import Annotated, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType

from freespeed.motion.fitted import Response, Tuning
from freespeed.motion.names import plain
from freespeed.motion.profile_fields import (
    MAX_MODELLED,
    MAX_NUMBERS,
    MAX_ROWS,
    MAX_TRAVEL_TIME,
    Column,
    Lag,
    NotNegative,
    Number,
    Positive,
    Table,
)
from freespeed.motion.rotation import ORDERS, WIDTHS

BRAKING_SECONDS = 0.5
"""Unless the profile says otherwise, a velocity takes this long between rest and top_step."""

_MODES_OF_LIMIT = {
    "max_jump": ("absolute", "offset"),
    "max_acceleration": ("velocity", "absolute", "offset"),
    "max_jerk": ("absolute", "offset"),
    "range": ("increment",),
}
_LIMITS = ("top_step", "max_step", "max_change", *_MODES_OF_LIMIT)
_FIELDS_OF_KIND = {
    "position": {*_LIMITS, "bounds", "lag", "delay", "top_speed"},
    "joints": {*_LIMITS, "bounds", "wrap", "lag", "delay", "top_speed"},
    "hand": {*_LIMITS, "bounds", "stroke", "travel_time"},
    "rotation": {*_LIMITS, "form", "order", "frame", "unit", "lag", "delay"},
    "gripper": {"gripper", "thresholds", "open", "cut", "bounds", "travel_time"},
    "opaque": {"bounds"},
}


class Limit(Table, frozen=True, omit_defaults=True):
    """A bound in the columns' own units: `{ per_axis = X }` or `{ length = X }`."""

    per_axis: Positive | tuple[Positive, ...] | None = None
    """The bound on each column: one number for all, or one for each."""
    length: Positive | None = None
    """The bound on the Euclidean length, or on the angle of a rotation."""

    def __post_init__(self) -> None:
        if (self.per_axis is None) == (self.length is None):
            raise ValueError("give exactly one of: per_axis, length")

    def times(self, factor: float) -> "Limit":
        """A limit of the same kind and proportions."""
        if isinstance(self.per_axis, tuple):
            return Limit(per_axis=tuple(bound * factor for bound in self.per_axis))
        return Limit(**{kind: bound * factor for kind, bound in self.fields().items()})


class Bounds(Table, frozen=True):
    """The range that absolute values must stay in: one number, or one for each column."""

    min: Number | tuple[Number, ...]
    """The lowest value."""
    max: Number | tuple[Number, ...]
    """The highest value."""


class Group(Table, frozen=True, omit_defaults=True):
    """Columns that mean one thing. Each column is in exactly one group."""

    name: Annotated[str, Meta(min_length=1)]
    """A name that no other group has."""
    kind: Literal["position", "rotation", "joints", "hand", "gripper", "opaque"]
    """What the columns are, which decides how they are retimed."""
    columns: Annotated[tuple[Column, ...], Meta(min_length=1)]
    """The group's columns, counted from 0."""
    names: tuple[Annotated[str, Meta(min_length=1, max_length=200)], ...] | None = None
    """The columns' names in data sets. The default is the group's name, as in `base_0`."""
    mode: Literal["increment", "velocity", "acceleration", "absolute", "offset"] | None = None
    """What a row means. Positions, rotations, joints and hands require it."""
    arm: str = "arm"
    """Groups with the same `arm` move as one, and are blocked as one."""
    top_step: Limit | None = None
    """The largest step that the policy takes at 1×, per policy period. Required."""
    max_step: Limit | None = None
    """The largest step that the robot accepts, per policy period. The default is `top_step`."""
    max_change: Limit | None = None
    """How much speeding up may change the step from one policy period to the next; for a velocity,
    how much it may change at all. The default is `top_step`."""
    max_jump: Limit | None = None
    """How far targets may be from the measured state. A chunk that starts or leaps further is
    refused. Targets require it."""
    max_acceleration: Limit | None = None
    """For targets, in units per second squared, with no default. For velocities, the change per
    second, by default twice `top_step`. For accelerations, which require it, the largest value."""
    max_jerk: Limit | None = None
    """The highest jerk of targets, in units per second cubed."""
    range: Limit | None = None
    """The largest increment that the controller takes in one command. A row past it is clipped."""
    lag: Lag | tuple[Lag, ...] | None = None
    """The seconds by which the robot trails a ramp, as a critically damped servo; 0 for none. A
    list gives each position or joint its own. Velocities take no lag."""
    delay: Lag | None = None
    """The seconds before the robot begins to follow. They are not part of the lag."""
    top_speed: NotNegative | tuple[NotNegative, ...] | None = None
    """The highest speed of each column, in its unit per second; 0 where it is unknown."""
    travel_time: Annotated[float, Meta(ge=0, le=MAX_TRAVEL_TIME)] | None = None
    """The seconds that the fingers take to close; 0.75 until learnt. A hand's is never learnt."""
    bounds: Bounds | None = None
    """A chunk with a target, gripper or opaque value outside these is refused."""
    wrap: NotNegative | tuple[NotNegative, ...] | None = None
    """One whole turn of targets that are angles, such as 360; 0 for a column that does not wrap."""
    stroke: Positive | None = None
    """A hand counts as a gripper that acts each time a finger has moved this far. Required."""
    form: Literal["rotvec", "euler", "quaternion", "6d"] | None = None
    """How it is written: a quaternion has 4 columns, `6d` has 6, and the others 3. Required."""
    order: str | None = None
    """For `euler`, three axes: `xyz` about the fixed ones, `XYZ` about the moving ones. For
    `quaternion`, `xyzw` or `wxyz`. For `6d`, the matrix's first two `rows` or `columns`."""
    frame: Literal["world", "body", "additive"] | None = None
    """How an increment, velocity or offset applies: multiplied on the left (`world`) or on the
    right (`body`), or added angle by angle (`additive`). Those modes require it."""
    unit: Positive | None = None
    """The radians in a value of 1.0, for `rotvec` and `euler`."""
    gripper: Literal["binary", "continuous"] | None = None
    """Whether the gripper only opens and closes, or takes values in between. Required."""
    thresholds: tuple[Number, ...] | None = None
    """Where it opens or closes: `[t]` if binary, `[low, high]` if continuous. Required."""
    open: Literal["low", "high"] | None = None
    """Which values mean open. With it, a release is guarded for less time than a grasp."""
    cut: Number | None = None
    """The value at which the driver itself turns a continuous gripper into open or closed. Any
    crossing of it is guarded, however small."""

    @property
    def moves(self) -> bool:
        """Whether the columns lie on the path, and so are retimed."""
        return self.kind not in ("gripper", "opaque") and self.mode != "acceleration"

    @property
    def turns(self) -> dict[int, float]:
        """One whole turn of each column that wraps."""
        each = zip(self.columns, self._each_column("wrap", self.wrap or 0.0), strict=True)
        return {column: turn for column, turn in each if turn}

    @property
    def targets(self) -> bool:
        """Whether the driver gets absolute targets in these columns."""
        return self.moves and self.mode in ("absolute", "offset")

    @property
    def step_columns(self) -> tuple[int, ...]:
        """Those that hold a step: of a rotation, only three."""
        return self.columns[:3] if self.kind == "rotation" else self.columns

    @property
    def top_steps(self) -> tuple[float, ...]:
        """How far a top step may go in each of them."""
        assert self.top_step is not None
        top = self.top_step.length or self.top_step.per_axis or 1.0
        return self._each_column("top_step", top)[: len(self.step_columns)]

    @property
    def lags(self) -> tuple[float, ...]:
        """That of each step column; none if the robot is taken to be where it was told to be."""
        lags = self._each_column("lag", self.lag or 0.0)[: len(self.step_columns)]
        return lags if any(lags) else ()

    @property
    def top_speeds(self) -> tuple[float, ...]:
        """That of each column, in its unit a second; 0 where none is known."""
        return self._each_column("top_speed", self.top_speed or 0.0)

    @property
    def takes_response(self) -> bool:
        """Whether its commands may lead the path. Fingers would squeeze harder by it."""
        return self.moves and self.kind != "hand" and self.mode != "velocity"

    @property
    def column_names(self) -> tuple[str, ...]:
        """Its `names`, or else its own name, numbered if it has several columns."""
        numbered = (f"{self.name}_{i}" for i in range(len(self.columns)))
        return self.names or ((self.name,) if len(self.columns) == 1 else tuple(numbered))

    @property
    def acceleration(self) -> Limit:
        """How much a velocity may change in a second."""
        assert self.top_step is not None
        return self.max_acceleration or self.top_step.times(1 / BRAKING_SECONDS)

    def __post_init__(self) -> None:
        foreign = set().union(*_FIELDS_OF_KIND.values()) - _FIELDS_OF_KIND[self.kind]
        for field in sorted(foreign):
            if getattr(self, field) is not None:
                valid = ", ".join(sorted(_FIELDS_OF_KIND[self.kind]))
                raise ValueError(f"{field} does not apply to a {self.kind} group; use: {valid}")
        if self.names is not None and len(self.names) != len(self.columns):
            raise ValueError(f"names has {len(self.names)} values for {len(self.columns)} columns")
        if self.moves:
            self._check_motion()
        elif self.mode == "acceleration" and self.kind in ("position", "rotation", "joints"):
            self._check_acceleration()
        elif self.mode not in (None, "absolute"):
            raise ValueError(f"mode of a {self.kind} group must be: absolute")
        if self.kind == "rotation" and self.moves:
            self._check_rotation()
        if self.kind == "gripper":
            self._check_gripper()
        if self.bounds:
            self._check_bounds(self.bounds)

    def _each_column(self, field: str, value: float | tuple[float, ...]) -> tuple[float, ...]:
        if not isinstance(value, tuple):
            return (value,) * len(self.columns)
        if len(value) != len(self.columns):
            raise ValueError(f"{field} has {len(value)} values for {len(self.columns)} columns")
        return value

    def _check_motion(self) -> None:
        if self.mode is None:
            raise ValueError(
                "mode is required: increment, velocity, acceleration, absolute or offset"
            )
        if self.kind == "hand" and not (self.targets and self.stroke):
            raise ValueError("a hand needs its stroke, and the mode absolute or offset")
        for field in ("top_step", "max_jump") if self.targets else ("top_step",):
            if getattr(self, field) is None:
                raise ValueError(f"{field} is required: {{ per_axis = X }} or {{ length = X }}")
        for field, modes in _MODES_OF_LIMIT.items():
            if getattr(self, field) and self.mode not in modes:
                raise ValueError(f"{field} applies only to the modes: {', '.join(modes)}")
        for field in _LIMITS:
            limit = getattr(self, field)
            if limit and limit.per_axis is not None:
                self._each_column(f"{field}.per_axis", limit.per_axis)
        if self.turns and not self.targets:
            raise ValueError("wrap applies only to the modes: absolute, offset")
        for field in ("lag", "delay", "top_speed"):
            if getattr(self, field) is not None and not self.takes_response:
                raise ValueError(f"{field} applies only to the modes: absolute, offset, increment")
            self._each_column(field, getattr(self, field) or 0.0)
        if isinstance(self.lag, tuple) and self.kind == "rotation":
            raise ValueError("lag of a rotation must be one number")

    def _check_acceleration(self) -> None:
        if self.max_acceleration is None:
            raise ValueError("max_acceleration is required: { per_axis = X } or { length = X }")
        if self.max_acceleration.per_axis is not None:
            self._each_column("max_acceleration.per_axis", self.max_acceleration.per_axis)
        for field in sorted(_FIELDS_OF_KIND[self.kind] - {"max_acceleration"}):
            if getattr(self, field) is not None:
                raise ValueError(f"{field} does not apply to the mode acceleration")

    def _check_rotation(self) -> None:
        if self.form is None:
            raise ValueError(f"form is required: {', '.join(WIDTHS)}")
        if len(self.columns) != WIDTHS[self.form]:
            raise ValueError(f"columns: the form {self.form} needs {WIDTHS[self.form]}")
        if self.order not in ORDERS[self.form]:
            valid = ", ".join(order or "none" for order in ORDERS[self.form])
            raise ValueError(f"order of the form {self.form} must be one of: {valid}")
        if self.frame is None and self.mode != "absolute":
            raise ValueError("frame is required: world, body or additive")
        if self.mode == "velocity" and self.form != "rotvec":
            raise ValueError("form of an angular velocity must be: rotvec")
        if self.order and self.order[0] == self.order[2] and self.mode == "increment":
            # Such angles are not small for a small rotation, so no limit on them would mean much.
            raise ValueError(
                "order of Euler increments must name three different axes, as xyz does"
            )
        if self.unit and WIDTHS[self.form] != 3:
            raise ValueError("unit applies only to the forms: rotvec, euler")
        if self.targets or WIDTHS[self.form] != 3:
            if self.frame == "additive" and (self.mode != "offset" or WIDTHS[self.form] != 3):
                raise ValueError("frame must be one of: world, body")
            for field in _LIMITS:
                limit = getattr(self, field)
                if limit and limit.length is None:
                    raise ValueError(f"{field} of this rotation must be an angle: {{ length = X }}")

    def _check_gripper(self) -> None:
        if self.gripper is None:
            raise ValueError("gripper is required: binary or continuous")
        levels = self.thresholds or ()
        if self.gripper == "binary" and len(levels) != 1:
            raise ValueError("thresholds of a binary gripper must be one value, such as [0.0]")
        if self.gripper == "continuous" and (len(levels) != 2 or levels[0] >= levels[1]):
            raise ValueError("thresholds of a continuous gripper must be [low, high]")
        if self.gripper == "binary" and self.cut is not None:
            raise ValueError("cut applies only to a continuous gripper")

    def _check_bounds(self, bounds: Bounds) -> None:
        if self.moves and not self.targets:
            raise ValueError("bounds apply only to the modes: absolute, offset")
        low = self._each_column("bounds.min", bounds.min)
        high = self._each_column("bounds.max", bounds.max)
        if any(a > b for a, b in zip(low, high, strict=True)):
            raise ValueError("bounds.min is above bounds.max")


class Profile(Table, frozen=True, kw_only=True):
    """What the columns of a chunk mean, and how far the robot may move in one step."""

    version: Literal[1]
    """The format. A file of format 1 opens in every later release."""
    name: Annotated[str, Meta(min_length=1, max_length=200)]
    """A file that gives no name is named after itself."""
    description: str = ""
    """Free text."""
    hz: Annotated[float, Meta(ge=0.5, le=2000)]
    """The policy's rows per second. A policy period is 1 / `hz` seconds."""
    horizon: Annotated[int, Meta(ge=1, le=MAX_ROWS)]
    """How many rows of a chunk are executed. `--horizon` overrides it."""
    groups: Annotated[tuple[Group, ...], Meta(min_length=1)]
    """What each column means, written as `[[groups]]`."""
    learn: bool | UnsetType = UNSET
    """False to use only the stated figures, and learn none from the measured state."""
    tuning: Tuning = Tuning()
    """The rules' constants and options."""
    response: Response | UnsetType = UNSET
    """A model of coupled axes, in place of their lags."""
    policy_groups: dict[str, tuple[Column, ...]] = msgspec.field(default_factory=dict)
    """The columns of each action group of a GR00T server, if those are not the profile's groups."""

    @property
    def learns(self) -> bool:
        """Whether the engine may add what it learns of the robot to what is stated."""
        return self.learn is not False

    @property
    def width(self) -> int:
        """The number of columns in a row."""
        return sum(len(group.columns) for group in self.groups)

    @property
    def max_rows(self) -> int:
        """The most that a chunk may have."""
        return min(MAX_ROWS, MAX_NUMBERS // self.width)

    @property
    def named_columns(self) -> dict[str, tuple[int, ...]]:
        """The columns of each action group, for a policy server that answers in named groups."""
        return self.policy_groups or {group.name: group.columns for group in self.groups}

    @property
    def column_names(self) -> list[str]:
        """A name for each column, as in the header of a table."""
        names = {
            column: name
            for group in self.groups
            for column, name in zip(group.columns, group.column_names, strict=True)
        }
        return [names[column] for column in range(self.width)]

    @property
    def gripper_columns(self) -> list[int]:
        """The columns of all groups of that kind."""
        return [c for group in self.groups if group.kind == "gripper" for c in group.columns]

    @property
    def modelled(self) -> tuple[Group, ...]:
        """The groups of the response, in its order, and then those with a lag."""
        by_name = {group.name: group for group in self.groups}
        fitted = [by_name[name] for name in self.response.groups] if self.response else []
        return (*fitted, *(group for group in self.groups if group.lags))

    def json(self) -> str:
        """Its `fields`, as JSON."""
        return msgspec.json.encode(self).decode()

    def __post_init__(self) -> None:
        name, uses = Counter(group.name for group in self.groups).most_common(1)[0]
        if uses > 1:
            raise ValueError(f"groups: the name {name!r} is used {uses} times")
        arms = {group.arm for group in self.groups if group.moves}
        for group in self.groups:
            if group.mode == "acceleration" and group.arm not in arms:
                raise ValueError(
                    f"groups: {group.name} has accelerations, so its arm needs targets, increments "
                    "or velocities too: zero acceleration is no stop, and nothing could hold it"
                )
        if not arms:
            raise ValueError("groups: one must be of kind position, rotation, joints or hand")
        self._check_cover("groups", [group.columns for group in self.groups])
        self._check_cover("policy_groups", list(self.named_columns.values()))
        name, uses = Counter(map(plain, self.column_names)).most_common(1)[0]
        if uses > 1 and any(group.names for group in self.groups):
            raise ValueError(f"names: {uses} columns are called {name!r}")
        if self.response:
            self._check_response(self.response)
        if (count := sum(len(group.step_columns) for group in self.modelled)) > MAX_MODELLED:
            raise ValueError(
                f"{count} columns have a lag or a response; the limit is {MAX_MODELLED}"
            )

    def _check_response(self, response: Response) -> None:
        if response.hz != self.hz:
            raise ValueError(
                f"response: it was fitted at {response.hz:g} Hz, and the profile has {self.hz:g}: "
                "fit it again, or take it out"
            )
        free = {g.name: g for g in self.groups if g.takes_response and not g.lags}
        size = 0
        for name in response.groups:
            if name not in free:
                raise ValueError(
                    f"response.groups: {name!r} must be a position, rotation or joints group of "
                    "targets or increments, that has no lag and is listed once"
                )
            size += len(free.pop(name).step_columns)
        for field in ("a", "b0", "b1"):
            if [len(row) for row in getattr(response, field)] != [size] * size:
                raise ValueError(f"response.{field}: must be {size} rows of {size} numbers")

    def _check_cover(self, field: str, parts: list[tuple[int, ...]]) -> None:
        uses = Counter(column for part in parts for column in part)
        for column in range(max(self.width, max(uses, default=0) + 1)):
            if uses[column] != 1 or column >= self.width:
                raise ValueError(
                    f"{field}: column {column} is used {uses[column]} times; "
                    f"each of the columns 0 to {self.width - 1} must be used once"
                )

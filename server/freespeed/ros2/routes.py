"""Which columns of the profile go to which topic, and in which units. Imports no ROS."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, get_args

from freespeed.motion import rotation
from freespeed.motion.profile import Group
from freespeed.ros2.measures import Measure, coordinate, orientation, pose_key
from freespeed.ros2.settings import Action, Axis, GroupSettings, Kind, Settings, SettingsError

TWISTS = ("twist", "twist_unstamped")
_ACTIONS: tuple[str, ...] = get_args(Action)
_AXES: tuple[str, ...] = get_args(Axis)
_POSE = (*(f"position.{axis}" for axis in "xyz"), *(f"orientation.{axis}" for axis in "wxyz"))


class Tick(NamedTuple):
    """A command, and what else it takes to put it into ROS's units."""

    action: Sequence[float]
    hold: bool = False
    measured: Mapping[str, Any] = {}
    pace: float = 1.0
    """The share of their speed at which increments run, to make up for late ticks."""


class Route:
    """One group of the profile, on its way to a controller."""

    def __init__(self, group: Group, settings: Settings, hz: float) -> None:
        given = settings.groups.get(group.name, GroupSettings())
        self.group, self.order, self.effort, self.hz = group, given.order, given.effort, hz
        self.is_velocity = group.moves and not group.targets
        self.rests_at_zero = self.is_velocity or group.mode == "acceleration"
        self.kind: Kind = given.controller or self._usual_kind(given)
        shared = "twist" if self.kind in TWISTS else "pose" if self.kind == "pose" else group.name
        self.topic = given.topic or f"~/{shared}"
        self.names = self._names(given)
        """What the controller calls each of `values`."""
        self._pose, self.frame = self._find_pose(given, settings)
        self._check(given)
        self._offset, self.range = given.offset, given.range or (-math.inf, math.inf)
        self._form, self._scale = None, given.scale or 1.0
        if group.form and (group.targets or group.mode == "increment"):
            self._form = rotation.Form(group.form, group.order, group.unit or 1.0)
        else:
            self._scale *= group.unit or 1.0
        self.measures = self._measures()
        """What shows how each column is followed; nothing, if that cannot be measured."""

    def values(self, tick: Tick) -> list[float]:
        """Its part of a command, in ROS's units. One tick's increment becomes a velocity."""
        own = [tick.action[column] for column in self.group.columns]
        if self._form and self.group.targets:
            return list(self._form.decode(own))
        if self._form:
            own = rotation.log(self._turn(self._form, own, tick))
        scale = self._scale * (self.hz * tick.pace if self.group.mode == "increment" else 1.0)
        low, high = self.range
        return [min(max(value * scale + self._offset, low), high) for value in own]

    def side(self, action: Sequence[float]) -> float | None:
        """The end of its range that a gripper is told to go to; None between its thresholds."""
        group, value = self.group, action[self.group.columns[0]]
        cuts = group.thresholds if group.cut is None else (group.cut,)
        assert cuts
        if cuts[0] <= value <= cuts[-1]:
            return None
        return self.range[(value > cuts[-1]) == (self._scale > 0)]

    def _turn(self, form: rotation.Form, own: list[float], tick: Tick) -> rotation.Quaternion:
        """What additive angles do depends on the angles that they are added to."""
        if self.group.frame != "additive":
            return form.decode(own)
        if not (self._pose and any(own)):
            return rotation.IDENTITY
        now = tick.measured[pose_key(self._pose)].orientation
        then = form.decode([a + step for a, step in zip(form.encode(now), own, strict=True)])
        return rotation.multiply(then, rotation.inverse(now))

    def _measures(self) -> list[Measure]:
        """Targets and grippers are read in the profile's unit, and increments in ROS's."""
        group, pose, scale = self.group, self._pose, self._scale
        if self.kind == "none" or (self.rests_at_zero and group.mode != "increment"):
            return []
        if group.mode == "increment":
            scale = math.copysign(1.0, scale)
        if self.kind not in (*TWISTS, "pose"):
            return [Measure(name, scale, self._offset) for name in self.names]
        if pose and self._form and group.targets:
            return orientation(pose, self._form)
        if pose and self._form and self.names == _AXES[3:] and scale > 0:
            return orientation(pose, rotation.Form(self._form.name, group.order, 1.0))
        if pose and group.kind == "position" and not set(self.names) & set(_AXES[3:]):
            return [coordinate(pose, name[-1], scale, self._offset) for name in self.names]
        return []

    def _usual_kind(self, given: GroupSettings) -> Kind:
        if self.group.kind == "opaque" or self.group.mode == "acceleration":
            raise self._mistake("controller", "say where these columns go: forward or none")
        if self.group.kind not in ("position", "rotation"):
            return "forward"
        return "twist" if self.is_velocity else "forward" if given.joints else "pose"

    def _names(self, given: GroupSettings) -> tuple[str, ...]:
        group = self.group
        if self.kind == "pose":
            return _POSE[3:] if group.kind == "rotation" else _POSE[:3]
        if self.kind in TWISTS:
            usual = {"position": _AXES[:3][: len(group.columns)], "rotation": _AXES[3:]}
            return given.axes or usual.get(group.kind, ())
        return given.joints or group.column_names

    def _find_pose(self, given: GroupSettings, settings: Settings) -> tuple[str | None, str]:
        """The pose that measures this group, if one does; and the frame of its commands."""
        poses, frame = settings.poses, settings.twist_frame
        if given.pose and given.pose not in poses:
            raise self._mistake("pose", f"there is no parameter poses.{given.pose}.frame")
        name = given.pose or (next(iter(poses)) if len(poses) == 1 else None)
        if name and self.kind == "pose":
            return name, poses[name].frame
        if name and self.kind in TWISTS and poses[name].frame == frame:
            return name, frame
        if given.pose:
            raise self._mistake("pose", "it measures pose targets, or a twist in its own frame")
        return None, frame

    def _check(self, given: GroupSettings) -> None:
        if why := self._misfit():
            raise self._mistake("controller", why)
        group, kind = self.group, self.kind
        if kind == "none":
            return
        if kind == "twist" and not self.frame:
            raise SettingsError("parameter twist_frame: give the frame in which the policy moves")
        if not self._pose and (kind == "pose" or group.frame == "additive"):
            what = "pose targets" if kind == "pose" else "additive angles"
            raise self._mistake("pose", f"{what} need a measured pose: add one to poses")
        width = (4 if kind == "pose" else 3) if group.kind == "rotation" else len(group.columns)
        if len(self.names) != width:
            raise self._mistake("axes" if kind in TWISTS else "joints", f"give {width} of them")
        if group.mode == "increment" and given.scale is None:
            if group.kind != "rotation":
                raise self._mistake("scale", "give the metres or radians that 1.0 moves the robot")
            if group.unit:
                raise self._mistake("scale", "give the share of each turn that the robot makes")
        if group.kind == "rotation" and group.targets and (given.scale or given.offset):
            raise self._mistake("scale", "an orientation takes no scale and no offset")
        if (given.offset or given.range) and self.rests_at_zero:
            raise self._mistake("offset" if given.offset else "range", "a hold must be zero")
        if given.range and group.kind != "gripper":
            raise self._mistake("range", "only a gripper is clipped; use the profile's bounds")
        if kind == "franka_hand" and not given.range:
            raise self._mistake("range", "give a finger's travel in metres, such as [0.0, 0.04]")
        if given.effort and kind not in _ACTIONS:
            raise self._mistake("effort", "only a gripper's action takes one")

    def _misfit(self) -> str:
        """Why this kind of controller cannot take the group; empty if it can."""
        group, kind = self.group, self.kind
        width = len(group.columns)
        spatial = group.kind == "rotation" or (group.kind, width) == ("position", 3)
        if kind == "none" and group.moves:
            return "a group that moves the robot needs one"
        if kind in TWISTS and not self.is_velocity:
            return "a twist takes only increments and velocities"
        if kind == "trajectory" and self.rests_at_zero:
            return "a trajectory takes only targets"
        if kind == "pose" and not (spatial and group.targets):
            return "a pose takes targets of x, y, z and a rotation; for other axes, give joints"
        if kind in _ACTIONS and (group.kind, width) != ("gripper", 1):
            return "an action takes only a gripper of one column"
        if group.kind == "rotation" and group.moves and kind not in (*TWISTS, "pose"):
            return "a rotation needs a twist or a pose"
        if (group.frame, group.mode) == ("additive", "velocity"):
            return "speeds of angles that add one by one are no angular velocity"
        return ""

    def _mistake(self, field: str, advice: str) -> SettingsError:
        return SettingsError(f"parameter groups.{self.group.name}.{field}: {advice}")


class Output:
    """The groups that share a topic, and so a message."""

    def __init__(self, topic: str, routes: Sequence[Route]) -> None:
        self.topic, self.routes = topic, routes
        first = routes[0]
        self.kind, self.rests_at_zero = first.kind, first.rests_at_zero
        self.frame, self.hz = first.frame, first.hz
        self.has_targets = any(route.group.targets for route in routes)
        self.interface = "velocity" if first.is_velocity else "position"
        self.parameters = f"groups.{first.group.name}"
        self.names = [name for route in routes for name in route.names]
        self.order = next((route.order for route in routes if route.order), None)
        kinds = {(r.kind, r.is_velocity, r.rests_at_zero, r.frame) for r in routes}
        if len(kinds) > 1 or (self.kind in _ACTIONS and len(routes) > 1):
            groups = " and ".join(route.group.name for route in routes)
            raise SettingsError(f"{groups} need different controllers, but both go to {topic}")
        if len(set(self.names)) < len(self.names):
            raise SettingsError(f"{topic} would get one of these twice: {', '.join(self.names)}")
        if self.kind == "pose" and len(self.names) < len(_POSE):
            raise SettingsError(f"{topic} needs both a position and a rotation")
        if self.order and sorted(self.order) != sorted(self.names):
            raise SettingsError(
                f"parameter {self.parameters}.order: give each of {', '.join(self.names)} once"
            )

    def values(self, tick: Tick) -> list[float]:
        """A value for each of `names`."""
        return [value for route in self.routes for value in route.values(tick)]

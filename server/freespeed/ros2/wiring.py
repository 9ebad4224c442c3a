"""Which columns of the profile go to which topic, and come from which joints. Imports no ROS."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, get_args

from freespeed.motion import rotation
from freespeed.motion.profile import Group, Profile
from freespeed.ros2.settings import Axis, GroupSettings, Kind, Settings, SettingsError, by_key

TWISTS = ("twist", "twist_unstamped")
_AXES: tuple[str, ...] = get_args(Axis)


class Joint(NamedTuple):
    """A ROS joint's position is the profile's value times `scale`, plus `offset`."""

    name: str
    scale: float = 1.0
    offset: float = 0.0

    def read(self, positions: Mapping[str, float]) -> float:
        """Its position, in the profile's unit."""
        return (positions[self.name] - self.offset) / self.scale


class Route:
    """One group of the profile, on its way to a controller."""

    def __init__(self, group: Group, given: GroupSettings, hz: float) -> None:
        self.group, self.order = group, given.order
        self.is_velocity = group.moves and not group.targets
        self.kind: Kind = given.controller or self._usual_kind()
        twist = self.kind in TWISTS
        self.topic = given.topic or ("~/twist" if twist else f"~/{group.name}")
        self.names = self._axes(given) if twist else given.joints or group.column_names
        """What the controller calls each of `values`."""
        self._check(given)
        self._form = None
        scale = given.scale or 1.0
        if group.kind == "rotation" and group.mode == "increment":
            assert group.form is not None
            self._form = rotation.Form(group.form, group.order, group.unit or 1.0)
        else:
            scale *= group.unit or 1.0
        self.joints = [Joint(name, scale, given.offset) for name in self.names]
        self.sensed = self._sensed(scale)
        """The joint that shows how each column is followed, where there may be one."""
        self._scale = scale * hz if group.mode == "increment" else scale
        self._offset, (self._low, self._high) = given.offset, given.range or (-math.inf, math.inf)

    def values(self, action: Sequence[float]) -> list[float]:
        """Its part of a command, in ROS's units. One tick's increment becomes a velocity."""
        own = [action[column] for column in self.group.columns]
        if self._form:
            own = rotation.log(self._form.decode(own))
        return [min(max(v * self._scale + self._offset, self._low), self._high) for v in own]

    def _sensed(self, scale: float) -> dict[int, Joint]:
        """Targets and grippers are read in the profile's unit, and increments in ROS's."""
        group, joints = self.group, self.joints
        if self.kind in (*TWISTS, "none") or not (group.takes_response or group.kind == "gripper"):
            return {}
        if group.mode == "increment":
            joints = [Joint(name, math.copysign(1.0, scale)) for name in self.names]
        return dict(zip(group.columns, joints, strict=True))

    def _usual_kind(self) -> Kind:
        if self.group.kind == "opaque" or self.group.mode == "acceleration":
            raise self._mistake("controller", "say where these columns go: forward or none")
        cartesian = self.group.kind in ("position", "rotation")
        return "twist" if cartesian and self.is_velocity else "forward"

    def _axes(self, given: GroupSettings) -> tuple[str, ...]:
        usual = {"position": _AXES[:3][: len(self.group.columns)], "rotation": _AXES[3:]}
        return given.axes or usual.get(self.group.kind, ())

    def _check(self, given: GroupSettings) -> None:
        group, kind, twist = self.group, self.kind, self.kind in TWISTS
        if group.targets and (
            group.kind == "rotation" or (group.kind == "position" and not given.joints)
        ):
            raise SettingsError(
                f"the profile's group {group.name!r} has pose targets, and a JointState measures "
                "no pose: use joint targets, or increments or velocities for a twist"
            )
        if kind == "none":
            if group.moves:
                raise self._mistake("controller", "a group that moves the robot needs one")
            return
        if twist and not self.is_velocity:
            raise self._mistake("controller", "a twist takes only increments and velocities")
        if kind == "trajectory" and (self.is_velocity or group.mode == "acceleration"):
            raise self._mistake("controller", "a trajectory takes only targets and grippers")
        if group.kind == "rotation" and self.is_velocity and not twist:
            raise self._mistake("controller", "a rotation needs a twist")
        if group.frame == "additive":
            raise self._mistake("controller", "angles that add one by one are no angular velocity")
        width = 3 if group.kind == "rotation" else len(group.columns)
        if len(self.names) != width:
            raise self._mistake("axes" if twist else "joints", f"give {width} of them")
        if group.mode == "increment" and group.kind != "rotation" and given.scale is None:
            raise self._mistake("scale", "give the metres or radians in an increment of 1.0")
        if (given.offset or given.range) and self.rests_at_zero:
            raise self._mistake("offset" if given.offset else "range", "a hold must be zero")
        if given.range and group.kind != "gripper":
            raise self._mistake("range", "only a gripper is clipped; use the profile's bounds")

    @property
    def rests_at_zero(self) -> bool:
        """Whether a hold is zero, and not the last value."""
        return self.is_velocity or self.group.mode == "acceleration"

    def _mistake(self, field: str, advice: str) -> SettingsError:
        return SettingsError(f"parameter groups.{self.group.name}.{field}: {advice}")


class Output:
    """The groups that share a topic, and so a message."""

    def __init__(self, topic: str, routes: Sequence[Route]) -> None:
        self.topic, self._routes = topic, routes
        first = routes[0]
        self.kind, self.rests_at_zero = first.kind, first.rests_at_zero
        self.has_targets = any(route.group.targets for route in routes)
        self.interface = "velocity" if first.is_velocity else "position"
        self.parameters = f"groups.{first.group.name}"
        self.names = [name for route in routes for name in route.names]
        self.order = next((route.order for route in routes if route.order), None)
        if len({(r.kind, r.is_velocity, r.rests_at_zero) for r in routes}) > 1:
            groups = " and ".join(route.group.name for route in routes)
            raise SettingsError(f"{groups} need different controllers, but both go to {topic}")
        if len(set(self.names)) < len(self.names):
            raise SettingsError(f"{topic} would get one of these twice: {', '.join(self.names)}")
        if self.order and sorted(self.order) != sorted(self.names):
            raise SettingsError(
                f"parameter {self.parameters}.order: give each of {', '.join(self.names)} once"
            )

    def values(self, action: Sequence[float]) -> list[float]:
        """A value for each of `names`."""
        return [value for route in self._routes for value in route.values(action)]


class Wiring:
    """A profile, fitted to a robot's topics and joints."""

    def __init__(self, profile: Profile, settings: Settings, hz: float) -> None:
        groups = {group.name: group for group in sorted(profile.groups, key=lambda g: g.columns)}
        if unknown := settings.groups.keys() - groups.keys():
            raise SettingsError(
                f"parameter groups.{min(unknown)}: the profile {profile.name} has no such group, "
                f"only {', '.join(groups)}"
            )
        self.routes = {
            name: Route(group, settings.groups.get(name, GroupSettings()), hz)
            for name, group in groups.items()
        }
        if any(r.kind == "twist" for r in self.routes.values()) and not settings.twist_frame:
            raise SettingsError("parameter twist_frame: give the frame in which the policy moves")
        self.width = profile.width
        self.targets = self._by_column(r for r in self.routes.values() if r.group.targets)
        """The joint that measures each column of targets."""
        stated = [self.routes[group.name].sensed for group in profile.modelled]
        self.measured = self.targets | {c: joint for each in stated for c, joint in each.items()}
        """Those, and the joints that check a response to increments."""
        self._optional = [
            route.sensed
            for route in self.routes.values()
            if profile.learns and route.sensed.keys() - self.measured.keys()
        ]
        """The other groups that the sidecar can learn from."""
        if not (self.measured or all(stated)):  # A twist's constant would contradict its response.
            self._optional = []
        self.states = self._states(settings)
        """The joints behind each vector in the observation."""

    @property
    def joint_names(self) -> list[str]:
        """All that must be measured."""
        vectors = (self.measured.values(), *self.states.values())
        return list(dict.fromkeys(joint.name for vector in vectors for joint in vector))

    @property
    def optional_names(self) -> list[str]:
        """Those that are read if they are there."""
        return [joint.name for group in self._optional for joint in group.values()]

    def state(self, positions: Mapping[str, float]) -> list[float] | None:
        """The measured state, with 0 in each group of which `positions` lacks a joint."""
        joints = dict(self.measured)
        for group in self._optional:
            if all(joint.name in positions for joint in group.values()):
                joints |= group
        row = [joints[c].read(positions) if c in joints else 0.0 for c in range(self.width)]
        return row if joints else None

    def outputs(self, resolved: Mapping[str, str]) -> list[Output]:
        """One for each topic. `resolved` has the full name of each group's, after any remap."""
        return [
            Output(topic, [self.routes[name] for name in resolved if resolved[name] == topic])
            for topic in dict.fromkeys(resolved.values())
        ]

    def _by_column(self, routes: Iterable[Route]) -> dict[int, Joint]:
        pairs = (pair for r in routes for pair in zip(r.group.columns, r.joints, strict=True))
        return dict(sorted(pairs))

    def _states(self, settings: Settings) -> dict[str, list[Joint]]:
        if settings.states is None:
            sent = (r for r in self.routes.values() if r.kind != "none")
            row = self._by_column(r for r in sent if r.group.targets or r.group.kind == "gripper")
            return {"observation.state": list(row.values())} if self.targets else {}
        return {
            key: [joint for name in names.split(",") for joint in self._joints(name.strip())]
            for key, names in by_key(settings.states).items()
        }

    def _joints(self, name: str) -> list[Joint]:
        """Those of the group of that name, or else that one joint."""
        route = self.routes.get(name)
        if route and route.kind in TWISTS:
            raise SettingsError(f"parameter states: the group {name} is a twist, and has no joints")
        if route and route.rests_at_zero:  # Its scale is that of a step, not of a position.
            return [Joint(joint) for joint in route.names]
        return route.joints if route else [Joint(name)]

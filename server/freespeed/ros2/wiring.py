"""A profile, fitted to a robot's topics, joints and poses. Imports no ROS."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from freespeed.motion.profile import Profile
from freespeed.ros2.measures import FORMS, Measure, coordinate, orientation, pose_key
from freespeed.ros2.routes import TWISTS, Output, Route
from freespeed.ros2.settings import Settings, SettingsError, by_key

_SCALED = re.compile(r"(.+?) *\* *(-?\d*\.?\d+) *([-+] *\d*\.?\d+)?")


class Wiring:
    """Where each group goes, and what the measured state and the observation are made of."""

    def __init__(self, profile: Profile, settings: Settings, hz: float) -> None:
        groups = {group.name: group for group in sorted(profile.groups, key=lambda g: g.columns)}
        if unknown := settings.groups.keys() - groups.keys():
            raise SettingsError(
                f"parameter groups.{min(unknown)}: the profile {profile.name} has no such group, "
                f"only {', '.join(groups)}"
            )
        self.routes = {name: Route(group, settings, hz) for name, group in groups.items()}
        self._width, self._poses = profile.width, settings.poses
        routes = self.routes.values()
        stated = [self.routes[group.name] for group in profile.modelled]
        self.measured = _by_column(r for r in routes if r.group.targets or r in stated)
        """What measures each column of targets, and those that check a response to increments."""
        self._optional = [
            _by_column([route])
            for route in routes
            if profile.learns and (route.group.takes_response or route.group.kind == "gripper")
        ]
        """The groups that the sidecar can learn from."""
        # A constant in place of a twist's state would contradict its response.
        if not (self.measured or all(route.measures for route in stated)):
            self._optional = []
        self.states = self._states(settings)
        """What is behind each vector in the observation."""

    @property
    def joint_names(self) -> list[str]:
        """All that must be measured."""
        return _joint_names([self.measured.values(), *self.states.values()])

    @property
    def optional_names(self) -> list[str]:
        """The joints that are read if they are there."""
        return _joint_names(group.values() for group in self._optional)

    def state(self, measured: Mapping[str, Any]) -> list[float] | None:
        """The measured state, with 0 in each group of which `measured` lacks a joint."""
        known = dict(self.measured)
        for group in self._optional:
            if all(measure.name in measured for measure in group.values()):
                known |= group
        row = [known[c].read(measured) if c in known else 0.0 for c in range(self._width)]
        return row if known else None

    def outputs(self, resolve: Callable[[str], str]) -> list[Output]:
        """One for each topic. `resolve` gives a topic's full name, after any remap."""
        shared: dict[str, list[Route]] = {}
        for route in self.routes.values():
            if route.kind != "none":
                shared.setdefault(resolve(route.topic), []).append(route)
        return [Output(topic, routes) for topic, routes in shared.items()]

    def _states(self, settings: Settings) -> dict[str, list[Measure]]:
        routes = self.routes.values()
        if settings.states is not None:
            return {
                key: [measure for name in names.split(",") for measure in self._named(name.strip())]
                for key, names in by_key(settings.states).items()
            }
        if not any(route.group.targets for route in routes):
            return {}
        row = _by_column(r for r in routes if r.group.targets or r.group.kind == "gripper")
        return {"observation.state": list(row.values())}

    def _named(self, name: str) -> list[Measure]:
        """A group, a part of a pose, or else one joint."""
        if route := self.routes.get(name):
            if route.kind in TWISTS:
                raise SettingsError(f"parameter states: {name} is a twist: name a part of a pose")
            plain = route.rests_at_zero or not route.measures  # A step's scale is no position's.
            return [Measure(joint) for joint in route.names] if plain else route.measures
        pose, _, part = name.rpartition(".")
        if pose in self._poses:
            if part == "position":
                return [coordinate(pose, axis) for axis in "xyz"]
            if part not in FORMS:
                raise SettingsError(f"parameter states: a pose has position, {', '.join(FORMS)}")
            return orientation(pose, FORMS[part])
        if scaled := _SCALED.fullmatch(name):
            times, plus = float(scaled[2]), float((scaled[3] or "0").replace(" ", ""))
            return [Measure(scaled[1], pick=lambda position: position * times + plus)]
        return [Measure(name)]


def _by_column(routes: Iterable[Route]) -> dict[int, Measure]:
    pairs = (pair for r in routes for pair in zip(r.group.columns, r.measures, strict=False))
    return dict(sorted(pairs))


def _joint_names(vectors: Iterable[Iterable[Measure]]) -> list[str]:
    names = (measure.name for vector in vectors for measure in vector)
    return [name for name in dict.fromkeys(names) if not name.startswith(pose_key(""))]

"""The sidecar at one moment."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from freespeed_client.fields import read_fields
from freespeed_client.v1 import speed_control_pb2 as pb


@dataclass(frozen=True)
class Limit:
    """A named ceiling on the rate. The proto's `Limit` explains each field."""

    name: str
    rate: float
    state: str
    lease: float
    lease_left: float
    fallback: float
    required: bool


@dataclass(frozen=True)
class Figure:
    """A group's lag, delay, top speed or travel time. The proto's `Figure` explains each field."""

    group: str
    name: str
    values: tuple[float, ...]
    learnt: bool


@dataclass(frozen=True)
class Status:
    """The sidecar at one moment. The proto's `Status` explains each field.

    Rates are multiples of the policy's pace, times are in seconds, and `source_position` is in
    source steps.
    """

    state: str
    hold_reason: str
    limited_by: str
    commanded_rate: float
    realized_rate: float
    inconsistency: float
    resume_rate: float
    max_rate: float
    profile: str
    rule: str
    width: int
    horizon: int
    policy_hz: float
    driver_hz: float
    driver_connected: bool
    policy_connected: bool
    episode: int
    source_position: float
    queued_chunks: int
    policy_latency: float
    problem: str
    next_target: tuple[float, ...]
    profile_json: str = field(repr=False)
    allowed_rate: float
    limits: tuple[Limit, ...]
    binding_limit: str
    driver_measured_hz: float
    policy_wait: float
    problem_age: float
    pause_cause: str
    read_only: bool
    storage_problem: str
    response: str
    figures: tuple[Figure, ...]

    @property
    def profile_fields(self) -> dict[str, Any]:
        """The whole profile, with the fields of its TOML file."""
        return dict(json.loads(self.profile_json))

    @property
    def learnt_profile_fields(self) -> dict[str, Any]:
        """The whole profile, with the figures that have been learnt."""
        profile = self.profile_fields
        groups = {group["name"]: group for group in profile["groups"]}
        for x in self.figures:
            groups[x.group].setdefault(x.name, list(x.values) if x.values[1:] else x.values[0])
        return profile

    def as_dict(self) -> dict[str, Any]:
        """Each field by its name, but for the long `profile_json`."""
        return {name: value for name, value in asdict(self).items() if name != "profile_json"}

    @classmethod
    def from_message(cls, message: pb.Status) -> "Status":
        """The status that `message` holds."""
        limits = tuple(read_fields(Limit, x) for x in message.limits)
        figures = tuple(read_fields(Figure, x, values=tuple(x.values)) for x in message.figures)
        target = tuple(message.next_target)
        return read_fields(cls, message, limits=limits, figures=figures, next_target=target)

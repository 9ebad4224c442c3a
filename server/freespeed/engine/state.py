"""The engine's settings, and what it says of itself."""

import math
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from msgspec import Struct

from freespeed.engine.learnt import ResponseUse
from freespeed.engine.limits import Limit
from freespeed.motion.chunk import Chunk
from freespeed.motion.profile import Profile
from freespeed.motion.rates import MAX_RATE, MIN_RATE
from freespeed.motion.refusal import Reason, RefusalError
from freespeed.motion.rules.envelope import LimitedBy
from freespeed.motion.space import Row


@dataclass(frozen=True)
class Settings:
    """The engine's bounds that do not depend on the profile."""

    max_rate: float = MAX_RATE
    """The highest rate that an operator may ask for."""
    max_age: float = 5.0
    """Seconds from an observation after which its chunk is too old to start."""

    def __post_init__(self) -> None:
        if not MIN_RATE <= self.max_rate <= MAX_RATE:
            raise RefusalError(Reason.BAD_RATE, f"max-rate must be {MIN_RATE} to {MAX_RATE:g}")
        if not 0 < self.max_age < math.inf:
            raise RefusalError(Reason.BAD_REQUEST, "max-age must be a number of seconds above 0")


class Hold(str, Enum):
    """Why a command is a hold."""

    FIRST_CHUNK = "awaiting_first_chunk"
    STARVED = "starved"
    PAUSED = "paused"
    LIMIT = "limit"
    NO_STATE = "awaiting_state"
    NO_OBSERVATION = "awaiting_observation"
    REFUSED = "chunk_refused"
    FOLLOWING = "following"
    BLOCKED = "blocked"
    SHUTDOWN = "shutdown"


class Command(Struct, frozen=True):
    """What the driver gets for one tick."""

    sequence: int
    episode: int
    action: Row | None
    """None if the sidecar does not know where the robot should be."""
    hold: Hold | None
    position: float
    """Source steps covered in this episode, this command included."""
    stride: float
    limited_by: LimitedBy
    rate: float
    """What the operator asked for, whatever the limits."""
    resume_rate: float
    binding_limit: str


class Request(Struct, frozen=True):
    """Asks the policy for a chunk, planned from the driver's latest observation."""

    id: int
    episode: int
    source_position: float
    """Source steps covered in this episode when the observation was made."""


class Receipt(NamedTuple):
    """A chunk was taken."""

    number: int
    """Counts up from 1."""
    chunk: Chunk
    replaced: bool
    latency: float | None
    """For a reply, the seconds since its observation."""


class State(str, Enum):
    """What the robot is doing."""

    NO_DRIVER = "no_driver"
    HOLDING = "holding"
    MOVING = "moving"
    PAUSED = "paused"


class LimitStatus(NamedTuple):
    """One limit at one moment. The proto's `Limit` explains each field, under the same name."""

    name: str
    rate: float
    state: str
    lease: float
    lease_left: float
    fallback: float
    required: bool

    @classmethod
    def of(cls, limit: Limit, now: float) -> "LimitStatus":
        """How `limit` stands `now`."""
        state = "awaited" if limit.awaited else "lapsed" if limit.lapsed else "active"
        left = max(0.0, limit.lapses_at - now) if limit.lapses_at < math.inf else 0.0
        lease = limit.lease or 0.0
        return cls(limit.name, limit.ceiling, state, lease, left, limit.fallback, limit.required)


class Figure(NamedTuple):
    """One thing that is known of a group. The proto's `Figure` explains each field."""

    group: str
    name: str
    values: tuple[float, ...]
    learnt: bool

    @classmethod
    def each(cls, known: Profile, stated: Profile, lags: bool) -> tuple["Figure", ...]:
        """Those that `known` has, which is `stated` with what was learnt; the `lags` if in use."""
        names = ("lag", "delay") * lags + ("top_speed", "travel_time")
        return tuple(
            cls(group.name, name, x if isinstance(x, tuple) else (x,), getattr(given, name) is None)
            for group, given in zip(known.groups, stated.groups, strict=True)
            for name in names
            if (x := getattr(group, name)) is not None
        )


class Status(NamedTuple):
    """The engine at one moment. The proto's `Status` explains each field, under the same name."""

    state: State
    hold_reason: Hold | None
    limited_by: LimitedBy
    commanded_rate: float
    resume_rate: float
    allowed_rate: float
    limits: tuple[LimitStatus, ...]
    binding_limit: str
    realized_rate: float
    inconsistency: float
    episode: int
    source_position: float
    queued_chunks: int
    driver_connected: bool
    driver_hz: float
    driver_measured_hz: float
    policy_connected: bool
    policy_latency: float
    policy_wait: float
    problem: str
    problem_age: float
    next_target: Row | None
    response: ResponseUse
    figures: tuple[Figure, ...]

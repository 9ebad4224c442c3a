"""What goes into the engine and what comes out."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import NamedTuple

from msgspec import Struct

from freespeed.engine.chunk import Chunk
from freespeed.motion.guarded import Limiter
from freespeed.motion.rates import MAX_RATE, MIN_RATE
from freespeed.motion.refusal import Reason, RefusalError
from freespeed.motion.space import Row

MAX_DRIVER_HZ = 5000.0
UNACKNOWLEDGED_SECONDS = 0.05


@dataclass(frozen=True)
class Settings:
    """The engine's limits that do not depend on the profile."""

    max_rate: float = MAX_RATE
    """The highest rate that an operator may ask for."""
    max_age: float = 5.0
    """Seconds from an observation after which its chunk is too old to start."""

    def __post_init__(self) -> None:
        if not MIN_RATE <= self.max_rate <= MAX_RATE:
            raise RefusalError(Reason.BAD_RATE, f"max-rate must be {MIN_RATE} to {MAX_RATE:g}")
        if not 0 < self.max_age < math.inf:
            raise RefusalError(Reason.BAD_REQUEST, "max-age must be a number of seconds above 0")


@dataclass(frozen=True)
class Driver:
    """How a driver takes its commands."""

    hz: float
    paced: bool = False
    """Whether the sidecar's clock sets the ticks. Otherwise the driver asks for each command."""
    lockstep: bool = False
    """Whether an empty queue waits for the policy. Wall time then counts for nothing."""
    batch: int = 1
    """In lockstep, how many commands the driver takes for each observation."""

    def __post_init__(self) -> None:
        if not 0.5 <= self.hz <= MAX_DRIVER_HZ:
            raise RefusalError(
                Reason.BAD_REQUEST, f"driver hz {self.hz:g} is outside 0.5 to {MAX_DRIVER_HZ:g}"
            )
        if self.lockstep and self.paced:
            raise RefusalError(Reason.BAD_REQUEST, "lockstep needs the driver's clock")

    def time(self, now: float, ticks: int) -> float:
        """The time that counts for this driver: `now`, or in lockstep that of so many ticks."""
        return ticks / self.hz if self.lockstep else now

    @property
    def window(self) -> int:
        """How many commands may be unacknowledged."""
        return max(1, math.floor(UNACKNOWLEDGED_SECONDS * self.hz + 1e-9))

    @property
    def expiry(self) -> float:
        """The seconds for which a command stays valid."""
        return max(3 / self.hz, 0.2)

    @property
    def patience(self) -> float:
        """The seconds without a tick after which the driver counts as lost."""
        return max(2 * self.expiry, 0.5 if self.paced else 2.0)


class Hold(str, Enum):
    """Why a command is a hold."""

    FIRST_CHUNK = "awaiting_first_chunk"
    STARVED = "starved"
    PAUSED = "paused"
    NO_STATE = "awaiting_state"
    NO_OBSERVATION = "awaiting_observation"
    REFUSED = "chunk_refused"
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
    limiter: Limiter
    rate: float
    resume_rate: float


class Request(NamedTuple):
    """Asks the policy for a chunk, planned from the driver's latest observation."""

    id: int
    episode: int
    position: float
    """Source steps covered in this episode when the observation was made."""


class Submission(NamedTuple):
    """What comes with a chunk's rows."""

    request: int | None = None
    """The request that it answers."""
    width: int | None = None
    """If the rows come as one flat list, how many columns they have."""
    episode: int | None = None
    epoch: int | None = None
    """The engine's epoch before its observation was made."""
    age: float = 0.0
    """Seconds since its observation, for a chunk that answers no request."""
    skip: float = 0.0
    continues: bool = False
    origin: Row | None = None


class Receipt(NamedTuple):
    """A chunk was taken."""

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


class Status(NamedTuple):
    """The engine at one moment."""

    state: State
    hold: Hold | None
    limiter: Limiter
    rate: float
    resume_rate: float
    realized_rate: float
    inconsistency: float
    episode: int
    position: float
    queued: int
    driver: Driver | None
    policy_connected: bool
    latency: float
    problem: str
    """The last refusal or fault, until a chunk is taken again."""
    next_target: Row | None
    """Where a chunk starts that is waiting for the measured state."""


@dataclass
class Totals:
    """Counts since the engine was made."""

    source_steps: float = 0.0
    motion: float = 0.0
    """Source steps' worth of motion commanded."""
    commands: int = 0
    chunks: int = 0
    drivers_lost: int = 0
    holds: Counter[Hold] = field(default_factory=Counter)
    limited: Counter[Limiter] = field(default_factory=Counter)
    refusals: Counter[Reason] = field(default_factory=Counter)

    def copy(self) -> "Totals":
        """The counts as they are now."""
        return replace(
            self,
            holds=self.holds.copy(),
            limited=self.limited.copy(),
            refusals=self.refusals.copy(),
        )

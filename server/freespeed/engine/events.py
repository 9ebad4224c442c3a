"""Everything that can happen to an engine. Each is an `Event[what it answers]`.

A recording holds each field under its own name, so a new field needs one in `recording.proto`.
"""

from typing import Generic, TypeVar

from msgspec import Struct
from numpy.typing import ArrayLike

from freespeed.engine.checkpoint import EpisodeStart
from freespeed.engine.driver import Driver
from freespeed.engine.learnt import Learnt
from freespeed.engine.limits import Limit
from freespeed.engine.state import Command, Receipt, Request
from freespeed.motion.chunk import Chunk
from freespeed.motion.refusal import RefusalError

Answer = TypeVar("Answer")


class Event(Struct, Generic[Answer], frozen=True):
    """An input. Whoever makes one leaves its arrays unchanged afterwards."""


class SetRate(Event[None], frozen=True):
    """The operator changes the rate from the next tick on. 0 pauses, and no rate ends a pause."""

    rate: float | None


class Resume(Event[None], frozen=True):
    """The operator ends a pause."""


class SetLimit(Event[None], frozen=True):
    """A source sets or renews its limit. A lease runs on `now`, in lockstep too."""

    name: str
    rate: float | None
    lease: float | None = None
    fallback: float = 0.0


class ClearLimit(Event[None], frozen=True):
    """A limit is taken away."""

    name: str


class Recall(Event[None], frozen=True):
    """At its start, a sidecar takes up what the one before it stored, and its required limits."""

    rate: float
    resume_rate: float
    limits: tuple[Limit, ...]


class Remember(Event[None], frozen=True):
    """An engine takes up what another has learnt of the same robot."""

    learnt: Learnt


class Reset(Event[EpisodeStart], frozen=True):
    """A new episode: all that is queued or in flight is dropped, and the rate is kept."""


class ShutDown(Event[None], frozen=True):
    """Come to rest for good. The driver is told the rate as it was, for the next sidecar."""


class Watch(Event[bool], frozen=True):
    """Time passes. Answers whether that ended a lease, lost the driver or aged a chunk out."""


class ConnectDriver(Event[None], frozen=True):
    """A driver comes."""

    driver: Driver
    remembered: tuple[float, ...] = ()
    """The rate and resume rate of a sidecar before this one, if it knew one."""
    targets_dropped: bool = False
    """Whether its controller has dropped the last targets, and holds the arm where it is."""


class DisconnectDriver(Event[None], frozen=True):
    """The driver is gone, and so is everything that was planned for it."""


class Stall(Event[None], frozen=True):
    """A lockstep driver has stood still for long. What is queued is stale; the episode goes on."""


class Report(Event[None], frozen=True):
    """The driver speaks. A bad `state` is refused; the rest still counts."""

    ack: int | None = None
    """The last command that it executed; None for all."""
    state: ArrayLike | None = None
    has_observation: bool = False


class Tick(Event[Command | None], frozen=True):
    """A command is due. None comes while the driver is behind, or lockstep awaits the policy."""


class ConnectPolicy(Event[None], frozen=True):
    """A policy comes that answers requests."""

    needs_observation: bool = False


class DisconnectPolicy(Event[None], frozen=True):
    """That policy is gone; what it sent still runs up to its horizon."""


class Ask(Event[Request | None], frozen=True):
    """Answers the request to send to the policy, if one is due. It follows a `Report`."""


class Submit(Event[Receipt], frozen=True):
    """A chunk comes."""

    actions: ArrayLike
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
    origin: ArrayLike | None = None
    checked: Chunk | RefusalError | None = None
    """What `Engine.check` made of the rows beforehand. It follows from them, so is not recorded."""

"""What outlasts a reset, so that a replay can begin at one. The proto explains each field."""

from msgspec import Struct

from freespeed.engine.driver import Driver
from freespeed.engine.learnt import Learnt
from freespeed.engine.limits import Limit


class Policy(Struct, frozen=True):
    """How a policy wants to be asked."""

    needs_observation: bool = False


class Released(Struct, frozen=True):
    """Targets that were let go, and how far the arm may be from them without having been moved."""

    actions: tuple[float, ...]
    leads: tuple[float, ...]
    time: float


class Checkpoint(Struct, frozen=True, kw_only=True):
    """An engine just after a reset, which empties the queue and forgets the measured state."""

    rate: float
    resume_rate: float
    limits: tuple[Limit, ...]
    epoch: int
    driver: Driver | None
    sequence: int
    unacknowledged: int
    ticked_at: float | None
    policy: Policy
    policy_connected: bool
    latencies: tuple[float, ...]
    observation_interval: float | None
    released: Released | None
    braking: tuple[float, ...]
    inertia: tuple[float, ...]
    learnt: Learnt


class EpisodeStart(Struct, frozen=True):
    """A new episode."""

    episode: int
    checkpoint: Checkpoint | None
    """None while the engine shuts down."""

"""The episode log, as a sidecar reports it."""

from dataclasses import dataclass

from freespeed_client.fields import read_fields
from freespeed_client.v1 import speed_control_pb2 as pb


@dataclass(frozen=True)
class LoggedEpisode:
    """One episode of the log. The proto's `LoggedEpisode` explains each field."""

    number: int
    ended: float
    outcome: str
    seconds: float
    rate: float
    mark: str
    caps: dict[str, float]
    profile: str
    rule: str
    policy: str


@dataclass(frozen=True)
class RateSummary:
    """The episodes at one rate. The proto's `RateSummary` explains each field."""

    rate: float
    episodes: int
    successes: int
    success_low: float
    success_high: float
    seconds: float
    speed_up: float
    successes_per_hour: float
    caps: dict[str, float]

    @property
    def success(self) -> float:
        """The share that succeeded, from 0 to 1."""
        return self.successes / self.episodes


@dataclass(frozen=True)
class TrialStep:
    """What a trial asks for next. The proto's `TrialStep` explains each field."""

    target: float
    rate: float
    remaining: int
    text: str
    blocked: bool = False


@dataclass(frozen=True)
class Episodes:
    """The episode log at one moment, with None as its `trial` until one is started.

    The proto's `GetEpisodesResponse` explains each field.
    """

    rates: tuple[RateSummary, ...]
    latest: tuple[LoggedEpisode, ...]
    left_out: dict[str, int]
    trial: TrialStep | None
    storage_problem: str

    @classmethod
    def from_message(cls, message: pb.GetEpisodesResponse) -> "Episodes":
        """The report that `message` holds."""
        return cls(
            tuple(read_fields(RateSummary, each) for each in message.rates),
            tuple(read_fields(LoggedEpisode, each) for each in message.latest),
            dict(sorted(message.left_out.items())),
            read_fields(TrialStep, message.trial) if message.HasField("trial") else None,
            message.storage_problem,
        )

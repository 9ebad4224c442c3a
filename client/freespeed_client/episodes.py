"""The episode log, as a sidecar reports it."""

from dataclasses import dataclass, fields
from typing import Any, TypeVar

from freespeed_client.v1 import speed_control_pb2 as pb

_Part = TypeVar("_Part", "LoggedEpisode", "RateSummary", "TrialStep")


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
            tuple(read_part(RateSummary, each) for each in message.rates),
            tuple(read_part(LoggedEpisode, each) for each in message.latest),
            dict(sorted(message.left_out.items())),
            read_part(TrialStep, message.trial) if message.HasField("trial") else None,
            message.storage_problem,
        )


def read_part(kind: type[_Part], message: object) -> _Part:
    """A `kind` from the message of the same name. Its caps come with the largest first."""
    values: dict[str, Any] = {item.name: getattr(message, item.name) for item in fields(kind)}
    if "caps" in values:
        values["caps"] = dict(sorted(values["caps"].items(), key=lambda cap: (-cap[1], cap[0])))
    return kind(**values)

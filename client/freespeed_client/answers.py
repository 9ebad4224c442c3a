"""What the sidecar answers to a reset, and to a change of the rate or of a limit."""

from typing import NamedTuple

from freespeed_client.episodes import LoggedEpisode
from freespeed_client.fields import read_fields
from freespeed_client.v1 import speed_control_pb2 as pb


class RateAnswer(float):
    """The commanded rate, which is 0 while paused. The proto's `SetRateResponse` has the rest."""

    paused: bool
    resume_rate: float
    allowed_rate: float
    binding_limit: str
    remembered: bool
    storage_problem: str

    @classmethod
    def from_message(cls, message: pb.SetRateResponse) -> "RateAnswer":
        """The answer that `message` holds."""
        answer = cls(message.rate)
        for name in cls.__annotations__:
            setattr(answer, name, getattr(message, name))
        return answer


class ResetAnswer(int):
    """The new episode's number. The proto's `ResetResponse` has the rest."""

    logged: LoggedEpisode | None
    storage_problem: str

    @classmethod
    def from_message(cls, message: pb.ResetResponse) -> "ResetAnswer":
        """The answer that `message` holds."""
        answer = cls(message.episode)
        logged = message.logged
        answer.logged = read_fields(LoggedEpisode, logged) if logged.number else None
        answer.storage_problem = message.storage_problem
        return answer


class LimitAnswer(NamedTuple):
    """The rate once a limit has changed. The proto's `SetLimitResponse` explains each field."""

    allowed_rate: float
    binding_limit: str
    paused: bool
    remembered: bool
    storage_problem: str
    existed: bool

    @classmethod
    def from_message(cls, message: pb.SetLimitResponse) -> "LimitAnswer":
        """The answer that `message` holds."""
        return read_fields(cls, message)

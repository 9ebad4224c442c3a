"""What the episode log holds. These fields are its file's format too."""

from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct

from freespeed.motion.rates import MAX_RATE, MIN_RATE
from freespeed.motion.refusal import Reason, RefusalError

Outcome = Literal["success", "failure", "discard"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
Mark = Literal["", "rate_changed", "limited", "interrupted"]

_Number = Annotated[int, Meta(ge=0, le=2**53)]
_Rate = Annotated[float, Meta(ge=MIN_RATE, le=MAX_RATE)]


class LoggedEpisode(Struct, frozen=True, tag="episode"):
    """An episode in which the robot moved. The proto's message of this name explains each field."""

    number: _Number
    ended: Annotated[float, Meta(ge=0, le=1e11)]
    outcome: Literal[Outcome, "unknown"]
    seconds: Annotated[float, Meta(ge=1e-6, le=1e9)]
    rate: _Rate
    mark: Mark
    caps: dict[str, Annotated[float, Meta(ge=0, le=1)]]
    profile: str
    rule: str
    policy: str


class Trial(Struct, frozen=True, tag="trial"):
    """All that a trial keeps. Its next step follows from this and from the episodes."""

    target: _Rate
    after: _Number
    """Only the episodes with a higher number count."""


def check_outcome(outcome: object) -> Outcome:
    """Return `outcome`, or raise a RefusalError if it is none."""
    if outcome not in OUTCOMES:
        why = f"an outcome is success, failure or discard, not {outcome!r:.60}"
        raise RefusalError(Reason.BAD_REQUEST, why)
    return outcome

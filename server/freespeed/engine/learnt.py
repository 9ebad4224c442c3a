"""What the measured state has shown of a robot. It outlasts a reset, and is stored as it is."""

from enum import Enum
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from freespeed.motion.profile_fields import MAX_TRAVEL_TIME, Lag
from freespeed.motion.refusal import Reason, RefusalError

_FEW = Meta(max_length=64)
_LOWEST_TOP_SPEED = 0.1
"""In top steps a policy period. No lower one is ever learnt, and it would all but stop the arm."""


class ResponseUse(str, Enum):
    """What the engine makes of the robot's response, whether that was stated or learnt."""

    NONE = "none"
    UNCHECKED = "unchecked"
    AGREES = "agrees"
    DISAGREES = "disagrees"


class Evidence(Struct, frozen=True):
    """What one group has shown. The proto's `RecordedEvidence` explains each field."""

    group: str
    lags: Annotated[tuple[Lag, ...], _FEW] = ()
    delays: tuple[Lag, ...] = ()
    gains: tuple[Annotated[float, Meta(ge=1e-12, le=1e12)], ...] = ()
    misses: Annotated[int, Meta(ge=0, le=10**9)] = 0
    fastest: tuple[Annotated[float, Meta(ge=0, le=1e30)], ...] = ()
    top_speeds: tuple[Annotated[float, Meta(ge=0, le=1e4)], ...] = ()
    travel_times: Annotated[tuple[Annotated[float, Meta(ge=0, le=MAX_TRAVEL_TIME)], ...], _FEW] = ()

    def check(self, speeds: int) -> None:
        """Refuse what no robot can have shown, of a group with so many columns that have speeds."""
        try:
            msgspec.convert(msgspec.to_builtins(self), Evidence)
            if not len(self.lags) == len(self.delays) == len(self.gains):
                raise ValueError("it needs as many delays and gains as lags")
            if {len(self.fastest), len(self.top_speeds)} - {0, speeds}:
                raise ValueError(f"it needs {speeds} speeds")
            if any(0 < speed < _LOWEST_TOP_SPEED for speed in self.top_speeds):
                raise ValueError("a top speed is too low")
        except (msgspec.ValidationError, TypeError, ValueError) as error:
            why = f"what was learnt of {self.group!r} cannot be right: {error}"
            raise RefusalError(Reason.BAD_REQUEST, why) from None


Learnt = tuple[Evidence, ...]

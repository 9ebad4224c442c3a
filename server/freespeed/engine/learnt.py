"""What the measured state has shown of a robot. It outlasts a reset, and is stored as it is."""

from enum import Enum

from msgspec import Struct


class ResponseUse(str, Enum):
    """What the engine makes of the robot's response, whether that was stated or learnt."""

    NONE = "none"
    UNCHECKED = "unchecked"
    AGREES = "agrees"
    DISAGREES = "disagrees"


class Evidence(Struct, frozen=True):
    """What one group has shown. The proto's `RecordedEvidence` explains each field."""

    group: str
    lags: tuple[float, ...] = ()
    delays: tuple[float, ...] = ()
    gains: tuple[float, ...] = ()
    misses: int = 0
    fastest: tuple[float, ...] = ()
    top_speeds: tuple[float, ...] = ()
    travel_times: tuple[float, ...] = ()


Learnt = tuple[Evidence, ...]

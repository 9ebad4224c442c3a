"""What the tables of a profile are made of."""

import sys
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

MAX_COLUMNS = 512
MAX_ROWS = 10_000
MAX_NUMBERS = 500_000
"""In a chunk. While gRPC takes in a much larger message, no tick can go out."""

MAX_LAG = 2.0
MAX_TRAVEL_TIME = 5.0
"""Both in seconds."""
MAX_MODELLED = 32
"""Step columns with a lag or a response. The work for them grows with the cube."""

LARGEST = sys.float_info.max
"""As a limit, it refuses only infinity and NaN."""

Number = Annotated[float, Meta(ge=-LARGEST, le=LARGEST)]
Positive = Annotated[float, Meta(gt=0, le=LARGEST)]
NotNegative = Annotated[float, Meta(ge=0, le=LARGEST)]
Lag = Annotated[float, Meta(ge=0, le=MAX_LAG)]
Column = Annotated[int, Meta(ge=0, le=MAX_COLUMNS - 1)]


class Table(Struct, frozen=True, forbid_unknown_fields=True):
    """One of a TOML file."""

    def fields(self) -> dict[str, Any]:
        """As in a TOML file."""
        fields: dict[str, Any] = msgspec.to_builtins(self)
        return fields

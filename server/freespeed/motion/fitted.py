"""The tables of a profile that are fitted or tuned, and hold for one policy on one robot."""

from itertools import pairwise
from typing import Annotated

from msgspec import UNSET, Meta, UnsetType

from freespeed.motion.profile_fields import MAX_ROWS, NotNegative, Number, Positive, Table
from freespeed.motion.rates import MAX_RATE, MIN_RATE

# The paper's table: rate, factor in smooth motion, factor in critical motion.
ENDPOINTS = (
    (0.2, 0.2, 0.35),
    (0.3, 0.3, 0.5),
    (0.5, 0.5, 0.8),
    (1.0, 1.0, 1.0),
    (1.5, 1.35, 1.0),
    (2.0, 1.8, 1.0),
    (3.0, 2.7, 1.0),
    (4.0, 3.6, 1.0),
)

Matrix = Annotated[tuple[tuple[Number, ...], ...], Meta(min_length=1)]


class Response(Table, frozen=True):
    """How some groups follow their commands. `motion/response.py` has the equation."""

    hz: Positive
    groups: Annotated[tuple[str, ...], Meta(min_length=1)]
    a: Matrix
    b0: Matrix
    b1: Matrix


Amount = Annotated[float, Meta(ge=0, le=1000)]
Factor = Annotated[float, Meta(gt=0, le=1000)]
Share = Annotated[float, Meta(gt=0, le=1)]


class Slow(Table, frozen=True, omit_defaults=True):
    """The options of the rule `guarded` that hold on both sides of 1×."""

    response: bool | None = None
    """False to leave the robot's lag unused."""
    horizon: Annotated[int, Meta(ge=1, le=MAX_ROWS)] | None = None
    """At rates other than 1, a shorter one than the profile's."""


class Fast(Slow, frozen=True, omit_defaults=True, rename={"lam": "lambda"}):
    """All its options. The caps in `rules/caps.py` explain those that hold only above 1×."""

    lam: Amount | None = None
    top: Factor | None = None
    reach: Factor | None = None
    spin: Factor | None = None
    change: Share | None = None
    brake: Share | None = None
    approach: Factor | None = None
    calm: Amount | None = None
    after: Amount | None = None


class Tuning(Table, frozen=True):
    """The rules' constants that depend on how smooth a policy's actions are."""

    freespeed_lambda: NotNegative = 50.0
    guarded_lambda: NotNegative = 1.5
    endpoints: tuple[tuple[Positive, Positive, Positive], ...] = ENDPOINTS
    fast: Fast | UnsetType = UNSET
    slow: Slow | UnsetType = UNSET

    def __post_init__(self) -> None:
        rates = [row[0] for row in self.endpoints]
        rising = all(a < b for a, b in pairwise(rates))
        if not (rates and rising and rates[0] <= MIN_RATE and rates[-1] >= MAX_RATE):
            raise ValueError(
                f"endpoints must be rows of [rate, f_s, f_c] with rates that rise from "
                f"{MIN_RATE} to {MAX_RATE:g}"
            )

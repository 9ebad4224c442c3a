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
    """How coupled axes follow: `move[t] = a · move[t−1] + b0 · lead[t] + b1 · lead[t−1]`."""

    hz: Positive
    """The Hz at which the model was fitted. It must be the profile's."""
    groups: Annotated[tuple[str, ...], Meta(min_length=1)]
    """The groups whose columns the matrices cover, in turn; three columns for a rotation."""
    a: Matrix
    """The square matrix on the last move."""
    b0: Matrix
    """The square matrix on this period's lead."""
    b1: Matrix
    """The square matrix on the last period's lead."""


Amount = Annotated[float, Meta(ge=0, le=1000)]
Factor = Annotated[float, Meta(gt=0, le=1000)]
Share = Annotated[float, Meta(gt=0, le=1)]


class Slow(Table, frozen=True, omit_defaults=True):
    """The options of the rule `guarded` that hold on both sides of 1×."""

    response: bool | None = None
    """False to leave the robot's lag unused, which turns the lead off."""
    horizon: Annotated[int, Meta(ge=1, le=MAX_ROWS)] | None = None
    """A shorter horizon than the profile's, at rates other than 1. `--horizon` overrides it."""


class Fast(Slow, frozen=True, omit_defaults=True, rename={"lam": "lambda"}):
    """All options of the rule `guarded`. Those that set a cap hold only above 1×."""

    lam: Amount | None = None
    """How strongly a turn slows the arm: λ of the cap `turn`."""
    top: Factor | None = None
    """The highest stride."""
    reach: Factor | None = None
    """The longest sped-up step, in top steps."""
    spin: Factor | None = None
    """The fastest sped-up rotation, in radians per second."""
    change: Share | None = None
    """The share of `max_change` that bends and changes of the stride may use."""
    brake: Share | None = None
    """The part of that share that slowing down may use."""
    approach: Factor | None = None
    """The highest stride in the last 0.6 s of path before a grasp."""
    calm: Amount | None = None
    """The seconds at 1× before the robot stops to be observed."""
    after: Amount | None = None
    """The seconds at 1× after a gripper acts, in place of its `travel_time`."""


class Tuning(Table, frozen=True):
    """The rules' constants that depend on how smooth a policy's actions are."""

    freespeed_lambda: NotNegative = 50.0
    """λ of the paper's rule."""
    guarded_lambda: NotNegative = 1.5
    """λ of the cap `turn`, while the arm is not led."""
    endpoints: tuple[tuple[Positive, Positive, Positive], ...] = ENDPOINTS
    """The paper's factors, as rows of [rate, f_s, f_c] whose rates rise from 0.2 to 4."""
    fast: Fast | UnsetType = UNSET
    """The options of `guarded` above 1×, as `freespeed tune` writes them."""
    slow: Slow | UnsetType = UNSET
    """The options of `guarded` below 1×."""

    def __post_init__(self) -> None:
        rates = [row[0] for row in self.endpoints]
        rising = all(a < b for a, b in pairwise(rates))
        if not (rates and rising and rates[0] <= MIN_RATE and rates[-1] >= MAX_RATE):
            raise ValueError(
                f"endpoints must be rows of [rate, f_s, f_c] with rates that rise from "
                f"{MIN_RATE} to {MAX_RATE:g}"
            )

"""The terms on which a driver takes its commands."""

import math
from functools import cached_property

from msgspec import Struct

from freespeed.motion.refusal import Reason, RefusalError

MAX_DRIVER_HZ = 5000.0
UNACKNOWLEDGED_SECONDS = 0.05


class Driver(Struct, frozen=True, dict=True):
    """How a driver takes its commands."""

    hz: float
    paced: bool = False
    """Whether the sidecar's clock sets the ticks. Otherwise the driver asks for each command."""
    lockstep: bool = False
    """Whether an empty queue waits for the policy. Wall time then counts for nothing."""
    batch: int = 1
    """In lockstep, how many commands the driver takes for each observation."""

    def __post_init__(self) -> None:
        if not 0.5 <= self.hz <= MAX_DRIVER_HZ:
            raise RefusalError(
                Reason.BAD_REQUEST, f"driver hz {self.hz:g} is outside 0.5 to {MAX_DRIVER_HZ:g}"
            )
        if self.lockstep and self.paced:
            raise RefusalError(Reason.BAD_REQUEST, "lockstep needs the driver's clock")

    def time(self, now: float, ticks: int) -> float:
        """The time that counts for this driver: `now`, or in lockstep that of so many ticks."""
        return ticks / self.hz if self.lockstep else now

    @cached_property
    def window(self) -> int:
        """How many commands may be unacknowledged."""
        return max(1, math.floor(UNACKNOWLEDGED_SECONDS * self.hz + 1e-9))

    @cached_property
    def expiry(self) -> float:
        """The seconds for which a command stays valid."""
        return max(3 / self.hz, 0.2)

    @cached_property
    def patience(self) -> float:
        """The seconds without a tick after which the driver counts as lost."""
        return max(2 * self.expiry, 0.5 if self.paced else 2.0)

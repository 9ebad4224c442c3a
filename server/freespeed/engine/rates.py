"""The rate, as it follows from all that have a say in it."""

from msgspec import Struct
from msgspec.structs import replace

from freespeed.motion.rates import check_rate
from freespeed.motion.refusal import Reason, RefusalError


class Rates(Struct, frozen=True):
    """The sources of the rate. The governor adds the ramp."""

    max_rate: float
    resume_rate: float
    """The operator's last rate that was not a pause."""
    paused: bool = False
    shutting_down: bool = False

    @classmethod
    def starting(cls, rate: float, max_rate: float) -> "Rates":
        """Those of a new engine."""
        return cls(max_rate, min(1.0, max_rate)).set(rate)

    @property
    def asked(self) -> float:
        """What the operator asked for, which the driver remembers for the next sidecar."""
        return 0.0 if self.paused else self.resume_rate

    @property
    def rate(self) -> float:
        """The rate to move at; 0 to stand still."""
        return 0.0 if self.shutting_down else self.asked

    def set(self, rate: float | None) -> "Rates":
        """After the operator asks for `rate`."""
        if self.shutting_down:
            raise RefusalError(Reason.BUSY, "the sidecar is shutting down")
        rate = check_rate(rate, self.max_rate)
        return replace(self, resume_rate=rate or self.resume_rate, paused=not rate)

    def lowered_to(self, rate: float, resume_rate: float) -> "Rates":
        """After a driver brings the rates of an earlier sidecar: no faster than either."""
        known = [check_rate(rate), check_rate(resume_rate), self.resume_rate]
        return replace(self, resume_rate=min(filter(None, known)), paused=self.paused or not rate)

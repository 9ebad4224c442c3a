"""The rate, as it follows from all that have a say in it."""

from msgspec import Struct, field
from msgspec.structs import replace

from freespeed.engine.limits import Limits
from freespeed.motion.rates import check_rate
from freespeed.motion.refusal import Reason, RefusalError


class Rates(Struct, frozen=True):
    """The sources of the rate. The lowest wins, and the governor adds the ramp."""

    max_rate: float
    resume_rate: float
    """The operator's last rate that was not a pause."""
    paused: bool = False
    limits: Limits = field(default_factory=Limits)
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
    def commanded(self) -> float:
        """The rate to move at if there were no limits."""
        return 0.0 if self.shutting_down else self.asked

    @property
    def allowed(self) -> float:
        """The rate to move at; 0 to stand still."""
        return min(self.commanded, self.limits.ceiling)

    @property
    def standstill(self) -> str:
        """What the sidecar is, if no motion is allowed."""
        if self.commanded:
            return f"stopped by the limit {self.limits.lowest!r}"
        return "shutting down" if self.shutting_down else "paused"

    def set(self, rate: float | None) -> "Rates":
        """After the operator asks for `rate`. During a pause, that is the rate to resume at."""
        self._check_open()
        rate = check_rate(rate, self.max_rate)
        return replace(self, resume_rate=rate or self.resume_rate, paused=self.paused or not rate)

    def resumed(self) -> "Rates":
        """After the operator ends a pause."""
        self._check_open()
        return replace(self, paused=False)

    def within(self, limits: Limits) -> "Rates":
        """With these limits in place of the ones before."""
        return replace(self, limits=limits)

    def lowered_to(self, rate: float, resume_rate: float) -> "Rates":
        """After hearing the rates of an earlier sidecar: no faster than either."""
        known = [check_rate(rate), check_rate(resume_rate), self.resume_rate]
        return replace(self, resume_rate=min(filter(None, known)), paused=self.paused or not rate)

    def _check_open(self) -> None:
        if self.shutting_down:
            raise RefusalError(Reason.BUSY, "the sidecar is shutting down")

"""The range of rates."""

from freespeed.motion.refusal import Reason, RefusalError

MIN_RATE = 0.2
MAX_RATE = 4.0


def check_rate(rate: float | None, highest: float = MAX_RATE) -> float:
    """Return `rate` if it is 0 (pause) or in range. A rate is never clamped."""
    if rate is None or not (rate == 0 or MIN_RATE <= rate <= highest):
        given = "is missing" if rate is None else f"{rate:.10g} is out of range"
        raise RefusalError(
            Reason.BAD_RATE, f"rate {given}: use {MIN_RATE} to {highest:g}, or 0 to pause"
        )
    return abs(float(rate))

"""An increment runs as a velocity until the next tick, so a late tick takes the robot too far."""

_MAKE_UP_SECONDS = 0.2
_SLOWEST = 0.5


class Pace:
    """Slows the increments that follow a late tick, until the distance is right again."""

    def __init__(self, hz: float) -> None:
        self._period, self._ahead, self._share = 1 / hz, 0.0, 1.0
        self._sent_at: float | None = None

    def share(self, now: float, hold: bool) -> float:
        """The share of its speed for the command that goes out `now`. It is never above 1."""
        if self._sent_at is None:
            self._ahead = 0.0
        else:
            ran = (now - self._sent_at) * self._share
            self._ahead = max(-self._period, self._ahead + ran - self._period)
        self._sent_at = None if hold else now
        self._share = min(max(_SLOWEST, 1 - self._ahead / _MAKE_UP_SECONDS), 1.0)
        return self._share

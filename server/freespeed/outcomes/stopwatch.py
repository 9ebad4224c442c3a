"""Times the running episode from the engine's commands."""

from collections import Counter

from freespeed.engine.engine import Engine
from freespeed.engine.state import Command
from freespeed.motion.rules.envelope import LimitedBy
from freespeed.outcomes.entries import Mark


class Stopwatch:
    """Runs from an episode's first moving command to its last, and stands still in a pause.

    What follows the last moving command is pending: it counts only if the robot moves again. So
    it costs an episode nothing that a person walks up to the finished task.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.seconds = 0.0
        self.rate = 0.0
        """The operator's, at the last moving command; 0 before the first."""
        self.mark: Mark = ""
        self._ticks = Counter[LimitedBy]()
        self._pending_ticks = Counter[LimitedBy]()
        self._pending_seconds, self._last_time = 0.0, 0.0
        self._pending_mark: Mark = ""
        self._drivers_lost = 0

    @property
    def caps(self) -> dict[str, float]:
        """The share of the commands that each cause kept below the rate."""
        total, ticks = self._ticks.total(), self._ticks.most_common()
        return {x.value: round(n / total, 4) for x, n in ticks if x is not LimitedBy.NONE}

    def note(self, now: float, command: Command) -> None:
        """The engine has made `command`, at its time `now`."""
        engine, driver = self._engine, self._engine.driver
        assert driver is not None
        time, lost = driver.time(now, command.sequence), engine.totals.drivers_lost
        seconds, self._last_time = time - self._last_time, time
        if not self.rate:
            if command.hold or not (engine.rate and command.position):
                return
            self.rate, seconds = command.rate, 1 / driver.hz
        elif lost != self._drivers_lost:
            self._pending_mark, seconds = "interrupted", 0.0
        self._drivers_lost = lost
        if engine.rate < command.rate:
            self._pending_mark = "limited"
        if not engine.rate:
            return
        if command.hold:
            self._pending_seconds += seconds
            self._pending_ticks[command.limited_by] += 1
            return
        self.seconds += seconds
        self._ticks[command.limited_by] += 1
        if self._pending_ticks:
            self.seconds += self._pending_seconds
            self._ticks += self._pending_ticks
            self._pending_seconds, self._pending_ticks = 0.0, Counter()
        if command.rate != self.rate:
            self.rate, self._pending_mark = command.rate, "rate_changed"
        self.mark = self.mark or self._pending_mark

"""The engine, shared between threads and fed the real time."""

import threading
import time

from freespeed.engine.engine import Engine
from freespeed.engine.events import Answer, Event
from freespeed.engine.state import Command
from freespeed.explain.keeper import Keeper
from freespeed.motion.refusal import Reason, RefusalError
from freespeed.outcomes.stopwatch import Stopwatch
from freespeed.service.logs import log
from freespeed.service.waiters import Waiters

_REPEAT_SECONDS = 5.0


class OvertakenError(RefusalError):
    """A reply to a request from before a reset, a pause or a lost driver. That is no fault."""


class SharedEngine:
    """What any thread needs to call the engine. The lock is held only for its own arithmetic."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self.clock = engine, time.monotonic
        self.keeper = Keeper(engine.space)
        self.lock = threading.RLock()
        self.closed = threading.Event()
        waiters = Waiters(self.lock, self.closed)
        self.wait_until, self.settle = waiters.wait_until, waiters.settle
        self.stopwatch = Stopwatch(engine)
        self._logged: dict[Reason, float] = {}

    def handle(self, event: Event[Answer]) -> Answer:
        """Give the engine an event, now. Call it under the lock, and `settle` afterwards."""
        answer = self.engine.handle(now := self.clock(), event)
        if isinstance(answer, Command):
            self.stopwatch.note(now, answer)
        self.keeper.note(self.engine, now, event, answer)
        return answer

    def report_problem(self, problem: str) -> None:
        """Show `problem` in the status until a chunk is taken again."""
        with self.lock:
            self.engine.report_problem(self.clock(), problem)

    def count(self, refusal: RefusalError) -> RefusalError:
        """Count and log a refusal that the engine never saw."""
        with self.lock:
            self.engine.totals.refusals[refusal.reason] += 1
        self.log_refusal(refusal)
        return refusal

    def log_refusal(self, refusal: RefusalError) -> None:
        """Log a refusal, unless its reason was just logged: a policy may repeat it every tick."""
        now, last = self.clock(), self._logged.get(refusal.reason, -_REPEAT_SECONDS)
        if now - last >= _REPEAT_SECONDS and not isinstance(refusal, OvertakenError):
            self._logged[refusal.reason] = now
            log.warning("refused", reason=refusal.reason.value, cause=refusal.message)

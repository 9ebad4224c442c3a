"""The engine, shared between threads and fed the real time."""

import threading
import time
from collections.abc import Callable

from freespeed.engine.engine import Engine
from freespeed.engine.events import Answer, Event
from freespeed.engine.state import Command
from freespeed.explain.keeper import Keeper
from freespeed.motion.refusal import OvertakenError, Reason, RefusalError
from freespeed.outcomes.stopwatch import Stopwatch
from freespeed.service.logs import log

_REPEAT_SECONDS = 5.0


class SharedEngine:
    """What any thread needs to call the engine. The lock is held only for its own arithmetic."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self.clock = engine, time.monotonic
        self.keeper = Keeper(engine.space)
        self.explains = True
        """Whether the keeper takes notes. Only a port asks for them, and they cost every step."""
        self.lock = threading.RLock()
        self.closed = threading.Event()
        self._waiting: dict[threading.Event, Callable[[], object]] = {}
        self.stopwatch = Stopwatch(engine)
        self._logged: dict[Reason, float] = {}

    def handle(self, event: Event[Answer]) -> Answer:
        """Give the engine an event, now. Call it under the lock, and `settle` afterwards."""
        answer = self.engine.handle(now := self.clock(), event)
        if isinstance(answer, Command):
            self.stopwatch.note(now, answer)
        if self.explains:
            self.keeper.note(self.engine, now, event, answer)
        return answer

    def handle_or_log(self, event: Event[Answer]) -> Answer:
        """As `handle`, but a refusal is logged before it is raised."""
        try:
            return self.handle(event)
        except RefusalError as refusal:
            self.log_refusal(refusal)
            raise

    def wait_until(
        self,
        ready: Callable[[], object],
        woken: threading.Event | None = None,
        timeout: float | None = None,
    ) -> None:
        """Block until `ready`, which runs under the lock, or until another thread sets `woken`.

        Unlike with a condition variable, a thread wakes only once its wait is over: `settle` tests
        the conditions, so a tick costs no switch of threads.
        """
        woken = woken or threading.Event()
        with self.lock:
            if self.closed.is_set() or ready():
                return
            self._waiting[woken] = ready
        woken.wait(timeout)
        with self.lock:
            self._waiting.pop(woken, None)

    def settle(self) -> None:
        """Wake those whose wait is over. Call it under the lock, after changing the engine."""
        if self._waiting:
            for woken, ready in list(self._waiting.items()):
                if self.closed.is_set() or ready():
                    del self._waiting[woken]
                    woken.set()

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

"""The engine, shared between threads and fed the real time."""

import secrets
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

import structlog
from numpy.typing import ArrayLike

from freespeed.engine.engine import Engine
from freespeed.engine.messages import Command, Driver, Hold, Receipt, Request, Status, Submission
from freespeed.motion.refusal import Reason, RefusalError
from freespeed.service.metrics import Metrics
from freespeed_client.v1 import speed_control_pb2 as pb

log = structlog.get_logger()

Seen = pb.Observation | Mapping[str, Any]
"""An observation, in the form that its driver gave it."""

_REPEAT_SECONDS = 5.0


class Hub:
    """Every way in and out meets here. The lock is held only for the engine's own arithmetic."""

    def __init__(self, engine: Engine, clock: Callable[[], float] = time.monotonic) -> None:
        self.engine, self.clock = engine, clock
        self.instance = secrets.token_hex(8)
        self.lock = threading.RLock()
        self.metrics = Metrics(self.status, engine.totals, self.lock)
        self.closed = threading.Event()
        self.driver: DriverLine | None = None
        self.policy: PolicyLine | None = None
        self._observation: Seen | None = None
        self._waiters: dict[threading.Event, Callable[[], object]] = {}
        self._submitted_at: float | None = None
        self._logged: dict[Reason, float] = {}
        self._drivers_lost = 0

    def status(self) -> Status:
        """The status now. A policy without a stream counts as connected while its chunks come."""
        with self.lock:
            now = self.clock()
            status = self.engine.status(now)
            if self._submitted_at is not None and not status.policy_connected:
                lately = now - self._submitted_at < self.engine.settings.max_age
                return status._replace(policy_connected=lately or status.queued > 0)
            return status

    def set_rate(self, rate: float | None, who: Mapping[str, str]) -> float:
        """Change the rate, log who did, and return the rate before."""
        with self.lock:
            before = self.engine.rate
            try:
                self.engine.set_rate(self.clock(), rate)
            except RefusalError as refusal:
                self.log_refusal(refusal)
                raise
            if self.engine.rate != before:
                log.info("rate changed", rate=self.engine.rate, previous=before, **who)
            self.settle()
        return before

    def reset(self, who: Mapping[str, str]) -> tuple[int, int]:
        """Start a new episode. Returns it and the epoch."""
        with self.lock:
            self.engine.reset(self.clock())
            log.info("episode started", episode=self.engine.episode, **who)
            self.settle()
            return self.engine.episode, self.engine.epoch

    def submit(self, actions: ArrayLike, about: Submission) -> Receipt:
        """Hand a chunk to the engine, which may raise a RefusalError."""
        with self.lock:
            now = self.clock()
            try:
                receipt = self.engine.submit(now, actions, about)
            finally:
                self.settle()
            if about.request is None:
                self._submitted_at = now
        self.metrics.inconsistency.observe(receipt.chunk.inconsistency)
        if receipt.latency is not None:
            self.metrics.policy_latency.observe(receipt.latency)
        return receipt

    def connect_driver(
        self, driver: Driver, identity: str = "", memory: pb.Memory | None = None
    ) -> "DriverLine":
        """Take a driver. One that comes back with its `identity` replaces its own old line."""
        with self.lock:
            if self.driver and identity and self.driver.identity == identity:
                self.driver.close()
            restarted = memory and memory.instance not in ("", self.instance)
            before = self.engine.rate
            self.engine.connect_driver(
                self.clock(),
                driver,
                (memory.rate, memory.resume_rate) if memory and restarted else None,
            )
            line = self.driver = DriverLine(self, identity)
            log.info("driver connected", hz=driver.hz, paced=driver.paced, lockstep=driver.lockstep)
            if self.engine.rate != before:
                log.info("rate changed", rate=self.engine.rate, previous=before, role="driver")
            self.settle()
            return line

    def connect_policy(self, needs_observation: bool = False) -> "PolicyLine":
        """Take a policy that answers requests."""
        with self.lock:
            self.engine.connect_policy(needs_observation)
            line = self.policy = PolicyLine(self)
            self.ask_policy()
            self.settle()
            return line

    def wait_until(self, ready: Callable[[], object], woken: threading.Event) -> None:
        """Block until `ready`, which runs under the lock, or until another thread sets `woken`."""
        with self.lock:
            if self.closed.is_set() or ready():
                return
            self._waiters[woken] = ready
        woken.wait()
        with self.lock:
            self._waiters.pop(woken, None)

    def settle(self) -> None:
        """Wake those whose wait is over. Call it under the lock, after changing the engine."""
        if self._waiters:
            for woken, ready in list(self._waiters.items()):
                if self.closed.is_set() or ready():
                    del self._waiters[woken]
                    woken.set()

    def observe(self, ack: int | None, state: ArrayLike | None, observation: Seen | None) -> None:
        """Pass on what the driver said, under the lock, and ask the policy if that is due."""
        if observation is not None:
            self._observation = observation
        try:
            self.engine.observe(self.clock(), ack, state, observation is not None)
        except RefusalError as refusal:
            self.log_refusal(refusal)
            raise
        finally:
            self.ask_policy()

    def ask_policy(self) -> None:
        """Send a request if one is due. Call it under the lock."""
        if self.policy and (request := self.engine.request(self.clock())):
            self.policy.post((request, self._observation))

    def forget_driver(self) -> None:
        """The driver's line has closed. Call it under the lock."""
        self.driver = self._observation = None
        self.engine.disconnect_driver(self.clock())
        self._drivers_lost += 1
        log.info("driver disconnected")
        self.settle()

    def watch(self) -> None:
        """Let time pass for the engine, and log what it did on its own."""
        with self.lock:
            if self.engine.watch(self.clock()):
                self.settle()
            if self._drivers_lost != self.engine.totals.drivers_lost:
                self._drivers_lost = self.engine.totals.drivers_lost
                log.warning("the driver stopped taking commands; the queue is discarded")

    def report_problem(self, problem: str) -> None:
        """Show `problem` in the status until a chunk is taken again."""
        with self.lock:
            self.engine.problem = problem

    def log_refusal(self, refusal: RefusalError) -> None:
        """Log a refusal, unless its reason was just logged: a policy may repeat it every tick."""
        now = self.clock()
        if now - self._logged.get(refusal.reason, -_REPEAT_SECONDS) >= _REPEAT_SECONDS:
            self._logged[refusal.reason] = now
            log.warning("refused", reason=refusal.reason.value, cause=refusal.message)

    def shut_down(self, timeout: float) -> None:
        """Ramp to a stop, wait that long for the driver to get its last hold, and end all waits."""
        with self.lock:
            self.engine.shut_down(self.clock())
            self.settle()
        woken = threading.Event()
        timer = threading.Timer(timeout, woken.set)
        timer.start()
        self.wait_until(lambda: not self.driver or self.engine.totals.holds[Hold.SHUTDOWN], woken)
        timer.cancel()
        with self.lock:
            self.closed.set()
            self.settle()
            if self.policy:
                self.policy.close()


class DriverLine:
    """One driver's hold on the hub. Once closed, it does nothing."""

    def __init__(self, hub: Hub, identity: str) -> None:
        self._hub, self.identity = hub, identity
        self.open = True

    def report(self, ack: int | None, state: ArrayLike | None, observation: Seen | None) -> None:
        """The commands up to `ack` (None: all) were executed. A bad state raises RefusalError."""
        with self._hub.lock:
            if self.open:
                try:
                    self._hub.observe(ack, state, observation)
                finally:
                    self._hub.settle()

    def tick(self) -> Command | None:
        """The next command; None if the driver is behind, or lockstep must wait for the policy."""
        hub = self._hub
        with hub.lock:
            command = hub.engine.tick(hub.clock()) if self.open else None
            if command:
                hub.settle()
            return command

    def step(self) -> Command | None:
        """The next command, waiting for the policy in lockstep. None if the line has closed."""
        if command := self.tick():
            return command
        hub, commands = self._hub, []

        def ticked() -> bool:
            # The thread that brings the chunk also makes the command, so none can come between.
            if self.open and (command := hub.engine.tick(hub.clock())):
                commands.append(command)
            return bool(commands) or not self.open

        hub.wait_until(ticked, threading.Event())
        with hub.lock:
            hub.settle()
        return commands[0] if commands else None

    def close(self) -> None:
        """Give up the line; the queue is discarded."""
        with self._hub.lock:
            if self.open:
                self.open = False
                self._hub.forget_driver()


Asked = tuple[Request, Seen | None]


class PolicyLine:
    """One policy's mailbox. It keeps only the newest request and the newest refusal."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._changed = threading.Condition()
        self._mail: dict[bool, Asked | RefusalError] = {}
        self.open = True

    def post(self, mail: Asked | RefusalError) -> None:
        """Leave something for the policy."""
        with self._changed:
            self._mail[isinstance(mail, RefusalError)] = mail
            self._changed.notify()

    def next(self) -> Asked | RefusalError | None:
        """Wait for mail; None once the line has closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._mail or not self.open)
            return self._mail.pop(next(iter(self._mail))) if self.open else None

    def close(self) -> None:
        """Give up the line."""
        hub = self._hub
        with hub.lock, self._changed:
            if self.open:
                self.open, hub.policy = False, None
                hub.engine.disconnect_policy()
                hub.settle()
                self._changed.notify_all()

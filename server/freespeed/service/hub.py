"""Where the driver, the policy and the operator meet the engine."""

import secrets
from collections.abc import Mapping

from freespeed.engine import events
from freespeed.engine.driver import Driver
from freespeed.engine.engine import Engine
from freespeed.engine.rates import Rates
from freespeed.engine.state import Hold, Receipt, Status
from freespeed.motion.refusal import Reason
from freespeed.motion.rules.envelope import LimitedBy
from freespeed.outcomes.entries import LoggedEpisode, Outcome, check_outcome
from freespeed.outcomes.stopwatch import Stopwatch
from freespeed.service.driver_line import DriverLine
from freespeed.service.logs import log
from freespeed.service.metrics import Metrics
from freespeed.service.past import Past
from freespeed.service.policy_line import PolicyLine
from freespeed.service.shared_engine import SharedEngine
from freespeed.service.stored_log import StoredLog
from freespeed.service.tick_schedule import LONG, TickSchedule
from freespeed_client.v1 import speed_control_pb2 as pb

UNTIMELY = (Reason.PAUSED, Reason.STALE, Reason.OLD_EPISODE)
"""The chunk was fine, but its moment has passed or not yet come."""


class Hub(SharedEngine):
    """Every way in and out meets here. It has one line for a driver and one for a policy."""

    def __init__(
        self, engine: Engine, schedule: TickSchedule, episodes: StoredLog | None = None
    ) -> None:
        super().__init__(engine)
        self.schedule = schedule
        self.instance = secrets.token_hex(8)
        self.episodes = episodes or StoredLog(engine.space.profile)
        self.metrics = Metrics(self.status, engine.totals, self.episodes, self.lock, schedule)
        self.driver: DriverLine | None = None
        self.policy: PolicyLine | None = None
        self._submitted_at: float | None = None
        self._past: Past | None = None
        self._drivers_lost = self._moved_last = 0
        self._lapsed: set[str] = set()

    @property
    def timed(self) -> bool:
        """Whether a driver on a real clock is connected, whose tick a flood could starve."""
        driver = self.engine.driver
        return driver is not None and not driver.lockstep

    def status(self) -> Status:
        """The status now. A policy without a stream counts as connected while its chunks come."""
        with self.lock:
            now = self.clock()
            status = self.engine.status(now)
            if self._submitted_at is not None and not status.policy_connected:
                lately = now - self._submitted_at < self.engine.settings.max_age
                status = status._replace(policy_connected=lately or status.queued_chunks > 0)
            if status.policy_connected and status.hold_reason is Hold.STARVED:
                return status._replace(limited_by=LimitedBy.LATENCY)
            return status

    def set_rate(self, rate: float | None, who: Mapping[str, str]) -> float:
        """Change the rate or pause, log who did, and return the rate before."""
        return self._command(events.SetRate(rate), who)

    def resume(self, who: Mapping[str, str]) -> float:
        """End a pause, log who did, and return the rate before."""
        return self._command(events.Resume(), who)

    def reset(self, who: Mapping[str, str], outcome: str | None = None) -> LoggedEpisode | None:
        """Log the episode with its `outcome`, and start another. A RefusalError names a bad one."""
        checked = None if outcome is None else check_outcome(outcome)
        with self.lock:
            self.handle(events.Reset())
            logged = self._log_episode(checked)
            self.stopwatch = Stopwatch(self.engine)
            ended = {"previous_outcome": checked} if logged and checked else {}
            log.info("episode started", episode=self.engine.episode, **ended, **who)
            self.settle()
            return logged

    def submit(self, event: events.Submit) -> Receipt:
        """Hand a chunk to the engine, which may raise a RefusalError. Ticks go on meanwhile."""
        self.schedule.give_way(LONG)
        event = self.engine.check(event, self.schedule.take_turns)
        self.schedule.give_way(LONG)
        with self.lock:
            now = self.clock()
            try:
                receipt = self.handle(event)
            finally:
                self.settle()
            if event.request is None:
                self._submitted_at = now
        self.metrics.inconsistency.observe(receipt.chunk.inconsistency)
        if receipt.latency is not None:
            self.metrics.policy_latency.observe(receipt.latency)
        return receipt

    def connect_driver(
        self,
        driver: Driver,
        identity: str = "",
        memory: pb.Memory | None = None,
        targets_dropped: bool = False,
    ) -> DriverLine:
        """Take a driver. One that comes back with its `identity` replaces its own old line."""
        with self.lock:
            if self.driver and identity and self.driver.identity == identity:
                self.driver.close()
            restarted = memory and memory.instance not in ("", self.instance)
            before = self.engine.rates
            remembered = (memory.rate, memory.resume_rate) if memory and restarted else ()
            self.handle(events.ConnectDriver(driver, remembered, targets_dropped))
            line = self.driver = DriverLine(self, identity, self._ask_policy, self._forget_driver)
            log.info("driver connected", hz=driver.hz, paced=driver.paced, lockstep=driver.lockstep)
            self._log_change(before, {"role": "driver"})
            self.settle()
            return line

    def connect_policy(self, needs_observation: bool = False, span: int = 0) -> PolicyLine:
        """Take a policy that answers requests. With a `span` of source steps, it gets `Frames`."""
        with self.lock:
            self.handle(events.ConnectPolicy(needs_observation))
            self._past = Past(self.engine, span) if span else None
            line = self.policy = PolicyLine(self.lock, self._forget_policy)
            self._ask_policy()
            self.settle()
            return line

    def watch(self) -> None:
        """Let time pass for the engine, and log what it did on its own."""
        with self.lock:
            if self.handle(events.Watch()):
                self.settle()
            if self._drivers_lost != self.engine.totals.drivers_lost:
                self._drivers_lost = self.engine.totals.drivers_lost
                log.warning("the driver stopped taking commands; the queue is discarded")
            lapsed = {x.name: x.ceiling for x in self.engine.rates.limits.each if x.lapsed}
            for name in lapsed.keys() - self._lapsed:
                log.warning("limit lapsed", name=name, rate=lapsed[name])
            self._lapsed = set(lapsed)

    def shut_down(self, timeout: float) -> None:
        """Come to rest, wait that much longer for the driver's last hold, and end all waits."""
        with self.lock:
            self.handle(events.ShutDown())
            self.settle()
            timeout += self.engine.braking_seconds
        holds = self.engine.totals.holds
        self.wait_until(lambda: not self.driver or holds[Hold.SHUTDOWN], timeout=timeout)
        with self.lock:
            self.closed.set()
            self.settle()
            if self.policy:
                self.policy.close()

    def _command(self, event: events.SetRate | events.Resume, who: Mapping[str, str]) -> float:
        with self.lock:
            before = self.engine.rates
            self.handle_or_log(event)
            self._log_change(before, who)
            rates = self.engine.rates
            slower = rates.asked < before.asked or rates.resume_rate < before.resume_rate
            if self.driver and slower:
                self.driver.slowed_after = self.engine.sequence
            self.settle()
        return before.commanded

    def _log_episode(self, outcome: Outcome | None) -> LoggedEpisode | None:
        """A driver may reset before a person judges, so an outcome is of what moved last."""
        if logged := self.episodes.add(self.stopwatch, outcome):
            self._moved_last = logged.number
            self.metrics.episode_seconds.observe(logged.seconds)
        elif outcome and self.episodes.lacks_outcome(self._moved_last):
            logged = self.episodes.set_outcome(outcome, self._moved_last)
        return logged

    def _log_change(self, before: Rates, who: Mapping[str, str]) -> None:
        rates = self.engine.rates
        if rates.asked != before.asked:
            log.info("rate changed", rate=rates.asked, previous=before.asked, **who)
        elif (rate := rates.resume_rate) != before.resume_rate:
            log.info("resume rate changed", rate=rate, previous=before.resume_rate, **who)

    def _ask_policy(self) -> None:
        """Send a request if one is due. Call it under the lock."""
        policy, driver = self.policy, self.driver
        if not (policy and driver) or driver.observation_refused:
            return
        past, latest = self._past, driver.observation
        seen = past.up_to(latest, driver.observations) if past else latest
        if asked := self.handle(events.Ask()):
            policy.post((asked, seen))

    def _forget_driver(self) -> None:
        """The driver's line has closed. Call it under the lock."""
        self.driver = None
        self.handle(events.DisconnectDriver())
        self._drivers_lost += 1
        log.info("driver disconnected")
        self.settle()

    def _forget_policy(self) -> None:
        """The policy's line has closed. Call it under the lock."""
        self.policy = None
        self.handle(events.DisconnectPolicy())
        self.settle()

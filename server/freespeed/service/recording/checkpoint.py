"""What outlasts a reset: following it from outside the engine, and giving it to a new one.

A reset empties the queue and forgets where the robot is. What is left is the rate, the counters,
who is connected, and what the engine has measured of their timing.
"""

import contextlib
from collections import deque

import numpy as np

from freespeed.engine.chunk import Chunk
from freespeed.engine.engine import Engine
from freespeed.engine.messages import Driver, Submission
from freespeed.motion.rates import MIN_RATE
from freespeed.motion.refusal import Reason, RefusalError
from freespeed.motion.space import Array
from freespeed.service.recording.entries import driver_message, read_driver
from freespeed_client.v1 import recording_pb2 as pb

_REPLIES = 8
"""How many replies the engine's estimate of the latency rests on."""


class Trail:
    """Told of each call to `engine` after it was made."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.shutting_down = False
        self._has_policy = self._needs_observation = False
        self._latencies: deque[float] = deque(maxlen=_REPLIES)
        self._asked: tuple[int, int] | None = None
        """The live request, and its epoch."""
        self._usable_at = self._asked_from = 0.0
        """The time of the last report that a request could go out from, and of the live one's."""
        self.driver_came()

    def driver_came(self) -> None:
        """Nothing is known of its timing."""
        self._acknowledged = self._engine.sequence
        self._ticked = (0.0, -1)
        self._observed = (0.0, -1)
        self._interval: float | None = None

    def commanded(self, now: float) -> None:
        """A command went out."""
        self._ticked = (now, self._engine.totals.drivers_lost)

    def reported(self, now: float, ack: int | None, has_observation: bool) -> None:
        """The driver spoke."""
        engine = self._engine
        if ack is None or ack > engine.sequence:
            self._acknowledged = engine.sequence
        elif ack > self._acknowledged:
            self._acknowledged = ack
        if has_observation:
            time, epoch = self._observed
            self._interval = now - time if epoch == engine.epoch else self._interval or 0.0
            self._observed = (now, engine.epoch)
        if has_observation or (self._interval is None and not self._needs_observation):
            self._usable_at = now

    def policy_came(self, needs_observation: bool) -> None:
        """It can be asked."""
        self._has_policy, self._needs_observation = True, needs_observation

    def policy_went(self) -> None:
        """No reply is expected."""
        self._has_policy, self._asked = False, None

    def asked(self, request: int) -> None:
        """A request went out."""
        self._asked, self._asked_from = (request, self._engine.epoch), self._usable_at

    def taken(self, request: int | None, latency: float | None) -> None:
        """A chunk was taken."""
        if latency is not None:
            self._latencies.append(latency)
        if request is None and self._asked and self._asked[1] == self._engine.epoch:
            self._observed = (0.0, -1)  # It cancelled the request, and its observation with it.
        self._asked = None

    def refused(self, now: float, rows: Array, about: Submission, reason: Reason) -> None:
        """A chunk was refused. A reply that is sound in itself has had its latency counted."""
        engine, latency = self._engine, now - self._asked_from
        if self._asked != (about.request, engine.epoch) or reason is Reason.OLD_EPISODE:
            return
        self._asked = None
        timed = engine.driver and not engine.driver.lockstep
        if timed and latency <= engine.settings.max_age and reason is not Reason.BAD_STATE:
            with contextlib.suppress(RefusalError):
                Chunk.checked(engine.space, rows, engine.space.profile.horizon, about.width)
                self._latencies.append(latency)

    def checkpoint(self) -> pb.Checkpoint | None:
        """The engine just after a reset, unless it is shutting down."""
        if self.shutting_down:
            return None
        engine, (ticked_at, drivers_lost) = self._engine, self._ticked
        driver, unacknowledged = engine.driver, engine.sequence - self._acknowledged
        return pb.Checkpoint(
            rate=engine.rate,
            resume_rate=engine.resume_rate,
            epoch=engine.epoch,
            sequence=engine.sequence,
            driver=driver_message(driver) if driver else None,
            policy=pb.RecordedPolicy(needs_observation=self._needs_observation),
            policy_connected=self._has_policy,
            latencies=self._latencies,
            ticked_at=ticked_at if drivers_lost == engine.totals.drivers_lost else None,
            unacknowledged=min(unacknowledged, driver.window) if driver else 0,
            observation_interval=self._interval,
        )


def restore(engine: Engine, now: float, reset: pb.RecordedReset) -> None:
    """Bring a new engine to where the recorded one stood after `reset`."""
    point = reset.checkpoint
    engine.set_rate(0.0, MIN_RATE)
    _teach_latencies(engine, point.latencies[-_REPLIES:])
    engine.set_rate(0.0, point.resume_rate)
    engine.set_rate(0.0, point.rate)
    if point.HasField("driver"):
        _connect(engine, now, point)
    engine.connect_policy(point.policy.needs_observation)
    if not point.policy_connected:
        engine.disconnect_policy()
    engine.reset(now)
    engine.timeline.episode, engine.timeline.epoch = reset.episode, point.epoch
    engine.outbox.sequence = point.sequence


def _teach_latencies(engine: Engine, latencies: list[float]) -> None:
    """Answer one request after each of these times, with a chunk that stands still."""
    space = engine.space
    row = np.clip(space.neutral, space.low, space.high)
    engine.connect_driver(0.0, Driver(space.profile.hz))
    engine.connect_policy()
    for latency in latencies:
        engine.reset(0.0)
        engine.observe(0.0, None, row, True)
        request = engine.request(0.0)
        assert request is not None
        # Offsets may leave the bounds; by then the latency has been measured.
        with contextlib.suppress(RefusalError):
            engine.submit(latency, [row] * 2 * space.profile.horizon, Submission(request.id))
    engine.disconnect_policy()
    engine.disconnect_driver(0.0)


def _connect(engine: Engine, now: float, point: pb.Checkpoint) -> None:
    driver = read_driver(point.driver)
    engine.connect_driver(0.0, driver)
    if point.HasField("observation_interval"):
        engine.observe(0.0, None, None, True)
        engine.observe(point.observation_interval, None, None, True)
    lost = not point.HasField("ticked_at")
    ticked_at = now - 2 * driver.patience if lost else point.ticked_at
    for _ in range(min(max(1, point.unacknowledged), driver.window)):
        engine.tick(ticked_at)
    if not point.unacknowledged:
        engine.observe(ticked_at, None, None, False)
    if lost:
        engine.watch(now)

"""The conversation with a policy that answers requests."""

from msgspec import Struct

from freespeed.engine.checkpoint import Checkpoint, Policy
from freespeed.engine.driver import Driver
from freespeed.engine.marks import Mark
from freespeed.engine.player import Player
from freespeed.engine.schedule import STOP_AND_WAIT, Batches, Latency, Schedule, live
from freespeed.engine.state import Request
from freespeed.motion.chunk import Chunk
from freespeed.motion.refusal import OvertakenError, Reason, RefusalError
from freespeed.motion.space import Row

_SOONEST_REPLY = 1e-6
"""In seconds. On a real clock, a reply is never in time for the tick that asked for it."""


class Observed(Struct, frozen=True):
    """When the driver made an observation, and what it had executed by then."""

    time: float
    sequence: int
    mark: Mark
    state: Row | None


class Requests:
    """Keeps at most one request live, each from an observation of its own."""

    def __init__(self, player: Player, max_age: float) -> None:
        self._player, self._max_age = player, max_age
        self.connected, self.policy = False, Policy()
        self.latency = Latency()
        self.interval: float | None = None
        """Seconds between the driver's last two observations: 0 after one, None before that."""
        self.outrun = False
        """Whether the robot stops for each reply because the policy cannot keep up."""
        self._last_id = self._cancelled = 0
        self._live: Observed | None = None
        self._unused: Observed | None = None
        self._observed_at: float | None = None
        self._overlaps = False

    @property
    def live(self) -> bool:
        """Whether a reply is expected."""
        return self._live is not None

    @property
    def lacks_observation(self) -> bool:
        """Whether the policy cannot be asked, for want of one."""
        return self.connected and self._live is None and self._unused is None

    def restore(self, point: Checkpoint) -> None:
        """Go on from another engine's conversation, and grant each request that it could make."""
        self.connected, self.policy = point.policy_connected, point.policy
        self.interval, self._overlaps = point.observation_interval, True
        for seconds in point.latencies:
            self.latency.note(seconds)

    def connect(self, policy: Policy) -> None:
        """A policy is listening."""
        if self.connected:
            raise RefusalError(Reason.BUSY, "another policy is connected")
        self.connected, self.policy = True, policy
        if policy.needs_observation and self.interval is None:
            self._unused = None

    def disconnect(self) -> None:
        """The policy is gone; the next one may be asked from the same observation."""
        self._unused = self._unused or self._live
        self.connected, self._live, self.outrun, self.latency = False, None, False, Latency()

    def new_driver(self) -> None:
        """Nothing is known of this driver's observations."""
        self._observed_at = self.interval = None

    def cancel(self) -> None:
        """What was observed so far no longer holds, and no reply to it may run."""
        self._cancelled = self._last_id
        self._live = self._unused = self._observed_at = None

    def check_wanted(self, request: int | None) -> None:
        """Refuse a reply to a request that was cancelled."""
        if request and request <= self._cancelled:
            raise OvertakenError

    def note(self, observed: Observed, has_observation: bool) -> None:
        """The driver spoke. If it sends no observations, the policy has cameras of its own."""
        if has_observation:
            before, self._observed_at = self._observed_at, observed.time
            self.interval = (self.interval or 0.0) if before is None else observed.time - before
        elif self.interval is not None or self.policy.needs_observation:
            return
        self._unused = observed

    def next(
        self, now: float, driver: Driver, episode: int, last_move: int | None, at_once: bool
    ) -> Request | None:
        """The request to send now, if one is due or is wanted `at_once`.

        `last_move` is the last moving command; None if the robot has yet to stop.
        """
        observed = self._unused
        if not self.connected or observed is None or now - observed.time > self._max_age:
            return None
        if self._live and now - self._live.time <= self._max_age:
            return None
        up_to_date = last_move is not None and observed.sequence >= last_move
        if self._player.queue.waiting or not (at_once or self._due(up_to_date)):
            return None
        self._live, self._unused = observed, None
        self._last_id += 1
        return Request(self._last_id, episode, observed.mark.position)

    def close(self, request: int, now: float) -> Observed:
        """The observation behind a reply. The request is over, whatever becomes of its chunk."""
        observed = self._live
        if observed is None or request != self._last_id:
            raise RefusalError(
                Reason.STALE,
                f"request {request} is no longer live: it was answered, cancelled, or superseded "
                f"after {self._max_age:g} s",
            )
        self._live = None
        if now - observed.time > self._max_age:
            raise RefusalError(
                Reason.STALE,
                f"the reply came {now - observed.time:.1f} s after its observation; "
                f"the limit (max-age) is {self._max_age:g} s",
            )
        return observed

    def schedule(self, chunk: Chunk, driver: Driver, latency: float, rate: float) -> Schedule:
        """How to run a reply that took that many seconds."""
        player, rows, schedule = self._player, len(chunk.rows), STOP_AND_WAIT
        profile, dial, seconds = player.space.profile, player.dial, 0.0
        if not driver.lockstep:
            self.latency.note(latency)
            seconds = max(self.latency.seconds, _SOONEST_REPLY)
        leads = bool(dial.plan.robot.columns)
        if dial.rule.live and driver.lockstep and driver.batch > 1:
            periods = driver.batch * player.periods
            in_reach = player.supervisor.rows_in_reach(chunk)
            schedule = Batches(rows, in_reach / periods, periods=periods)
        elif dial.rule.live and (seconds or leads or dial.wait or dial.plan.horizon):
            gap = max(player.periods, profile.hz * (self.interval or 0.0))
            exact = leads and not player.space.increments
            schedule = live(profile.hz * seconds, gap, rows, profile.horizon, rate, exact)
            self.outrun = not schedule.overlaps
        self._overlaps = schedule.overlaps and not driver.lockstep
        return schedule

    def _due(self, up_to_date: bool) -> bool:
        if self._player.queue.running is None:
            return up_to_date or self._overlaps
        return self._player.reply_due(up_to_date)

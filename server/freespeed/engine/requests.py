"""The conversation with a policy that answers requests."""

from freespeed.engine.checkpoint import Conversation
from freespeed.engine.chunk import Chunk
from freespeed.engine.messages import Driver, Request
from freespeed.engine.overlap import Latency, Observed
from freespeed.engine.player import STOP_AND_WAIT, Pace, Player
from freespeed.motion.guarded import Guarded
from freespeed.motion.refusal import Reason, RefusalError


class Requests:
    """Keeps at most one request live, each from an observation of its own."""

    def __init__(self, player: Player, max_age: float) -> None:
        self._player, self._max_age = player, max_age
        self.connected = False
        self.latency = Latency(player.space.profile.hz)
        self.outrun = False
        """Whether the robot stops for each reply because the policy cannot keep up."""
        self._needs_observation = False
        self._last_id = 0
        self._live: Observed | None = None
        self._unused: Observed | None = None
        self._observed_at: float | None = None
        self._interval: float | None = None
        """Between the driver's last two observations; None if it has sent none."""
        self._overlaps = False

    @property
    def live(self) -> bool:
        """Whether a reply is expected."""
        return self._live is not None

    @property
    def blind(self) -> bool:
        """Whether the policy cannot be asked, for want of an observation."""
        return self.connected and self._live is None and self._unused is None

    @property
    def conversation(self) -> Conversation:
        """What outlasts a reset."""
        latencies = tuple(self.latency.samples)
        return Conversation(self.connected, self._needs_observation, latencies, self._interval)

    def take_up(self, conversation: Conversation) -> None:
        """Go on from another engine's conversation, and grant each request that it could make."""
        self.connected, self._needs_observation, latencies, self._interval = conversation
        for seconds in latencies:
            self.latency.note(seconds)
        self._overlaps = True

    def connect(self, needs_observation: bool) -> None:
        """A policy is listening."""
        self.connected, self._needs_observation = True, needs_observation
        if needs_observation and self._interval is None:
            self._unused = None

    def disconnect(self) -> None:
        """The policy is gone; the next one may be asked from the same observation."""
        self._unused = self._unused or self._live
        self.connected, self._live, self.outrun = False, None, False

    def new_driver(self) -> None:
        """Nothing is known of this driver's observations."""
        self._observed_at = self._interval = None

    def cancel(self) -> None:
        """What was observed so far no longer holds, and no reply to it may run."""
        self._live = self._unused = self._observed_at = None

    def note(self, observed: Observed, has_observation: bool) -> None:
        """The driver spoke. If it sends no observations, the policy has cameras of its own."""
        if has_observation:
            before, self._observed_at = self._observed_at, observed.time
            self._interval = (self._interval or 0.0) if before is None else observed.time - before
        elif self._interval is not None or self._needs_observation:
            return
        self._unused = observed

    def next(self, now: float, driver: Driver, episode: int, last_move: int) -> Request | None:
        """The request to send now, if one is due. `last_move` is the last moving command."""
        observed = self._unused
        if not self.connected or observed is None or now - observed.time > self._max_age:
            return None
        if self._live and now - self._live.time <= self._max_age:
            return None
        if not self._due(driver, observed.sequence >= last_move):
            return None
        self._live, self._unused = observed, None
        self._last_id += 1
        return Request(self._last_id, episode, observed.mark.odometer)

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

    def pace(self, chunk: Chunk, driver: Driver, latency: float) -> Pace:
        """How to run a reply that took that long."""
        player, rows = self._player, len(chunk.rows)
        guarded, pace = isinstance(player.rule, Guarded), STOP_AND_WAIT
        if not driver.lockstep:
            self.latency.note(latency)
            if guarded:
                pace = self.latency.pace(rows, chunk.horizon, player.rate, self._gap(driver))
                self.outrun = not pace.overlap
        elif guarded and driver.batch > 1:
            periods = driver.batch * player.periods
            pace = Pace(False, rows, rows / periods, batch=periods)
        self._overlaps = pace.overlap
        return pace

    def _gap(self, driver: Driver) -> float:
        return max(1 / driver.hz, self._interval or 0.0)

    def _due(self, driver: Driver, up_to_date: bool) -> bool:
        player = self._player
        if player.running is None:
            return up_to_date or self._overlaps
        if player.waiting or not player.started:
            return False
        to_horizon, to_end = player.periods_left()
        if driver.lockstep:
            batch = driver.batch * player.periods
            return driver.batch > 1 and up_to_date and to_horizon < batch - 1e-9
        return self._overlaps and self.latency.due(to_horizon, to_end, self._gap(driver))

"""The rules of the stream, as one state machine.

Invariants, true after every call:

- Only `tick` moves the cursor, and only while a driver is connected and keeping up.
- A call that raises RefusalError leaves the queue and the rate as they were.
- A pause, a reset and a lost driver each *interrupt*: nothing that was planned before one may run
  after it, and targets move again only from a state measured after it. `epoch` counts them.

`now` is seconds on any monotonic clock. In lockstep it is ignored.
"""

import math

from numpy.typing import ArrayLike

from freespeed.engine.checkpoint import Checkpoint
from freespeed.engine.chunk import Chunk
from freespeed.engine.messages import (
    Command,
    Driver,
    Hold,
    Receipt,
    Request,
    Settings,
    State,
    Status,
    Submission,
    Totals,
)
from freespeed.engine.outbox import Outbox
from freespeed.engine.overlap import Observed
from freespeed.engine.player import Move, Player
from freespeed.engine.requests import Requests
from freespeed.engine.timeline import Timeline
from freespeed.motion.checks import check_start, check_state, is_jump
from freespeed.motion.guarded import Limiter
from freespeed.motion.profile import Profile
from freespeed.motion.rates import check_rate
from freespeed.motion.refusal import Reason, RefusalError
from freespeed.motion.rules import Rule, make_rule
from freespeed.motion.space import Row, Space

_PLAIN = Submission()
_DEFAULTS = Settings()


class Engine:
    """Fed chunks, rates and the time, returns commands."""

    def __init__(
        self,
        profile: Profile,
        rule: str | Rule = "guarded",
        rate: float = 1.0,
        settings: Settings = _DEFAULTS,
    ) -> None:
        self.space = Space(profile)
        self.settings = settings
        self.totals = Totals()
        self.driver: Driver | None = None
        self.problem = ""
        self._player = Player(
            self.space, make_rule(rule, profile), check_rate(rate, settings.max_rate)
        )
        self.resume_rate = self.rate or min(1.0, settings.max_rate)
        self._requests = Requests(self._player, settings.max_age)
        self.timeline = Timeline(settings.max_age)
        self.outbox = Outbox(profile.hz, self.totals, self._player.mark)
        self._state: Row | None = None
        self._final_hold: Row | None = None
        self._ready_since = self._rate_at_shutdown = 0.0
        self._window, self._expiry, self._patience = 1, math.inf, math.inf
        self._lockstep = self._refused = self._shutting_down = False

    @property
    def episode(self) -> int:
        """Counts up from 1."""
        return self.timeline.episode

    @property
    def epoch(self) -> int:
        """Rises with every interruption."""
        return self.timeline.epoch

    @property
    def sequence(self) -> int:
        """The number of the last command."""
        return self.outbox.sequence

    @property
    def rate(self) -> float:
        """The commanded rate; 0 while paused."""
        return self._player.rate

    @property
    def position(self) -> float:
        """Source steps covered in this episode."""
        return self._player.odometer

    @property
    def wants_chunk(self) -> bool:
        """Whether a policy that observes now would plan from the end of all that is queued."""
        executed = not self._lockstep or self.outbox.acknowledged >= self.outbox.last_move
        return bool(self.rate and self.driver and self._player.running is None and executed)

    @property
    def has_room(self) -> bool:
        """Whether a chunk could wait without replacing another."""
        return bool(self.rate and self.driver and self._player.waiting is None)

    # The operator

    def set_rate(self, now: float, rate: float | None) -> None:
        """Change the rate from the next tick on; 0 pauses."""
        try:
            if self._shutting_down:
                raise RefusalError(Reason.BUSY, "the sidecar is shutting down")
            rate = check_rate(rate, self.settings.max_rate)
        except RefusalError as refusal:
            self.totals.refusals[refusal.reason] += 1
            raise
        self._change_rate(now, rate)

    def reset(self, now: float) -> None:
        """Start a new episode: drop all that is queued or in flight, and keep the rate."""
        if not self._lockstep:
            self._prepare_last_word()
        self._player.discard("the episode was reset")
        self._invalidate(now)
        self._player.new_episode()
        self.timeline.episode += 1
        self.outbox.new_episode(self._player.mark)
        self._state, self._refused = None, False

    def shut_down(self, now: float) -> None:
        """Come to rest for good. The driver is told the rate as it was, for the next sidecar."""
        self._rate_at_shutdown = self._reported_rate
        self._change_rate(now, 0.0)
        self._shutting_down = True

    # The driver

    def connect_driver(
        self, now: float, driver: Driver, remembered: tuple[float, float] | None = None
    ) -> None:
        """Take a driver. `remembered` is the rate and resume rate of a sidecar before this one."""
        if self.driver:
            raise self._count(RefusalError(Reason.BUSY, "another driver is connected"))
        if remembered:
            rate, resume_rate = check_rate(remembered[0]), check_rate(remembered[1])
            self._change_rate(now, min(self.rate, rate))
            self.resume_rate = min(self.resume_rate, resume_rate or self.resume_rate)
        self.driver, self._lockstep, self._window = driver, driver.lockstep, driver.window
        self._player.set_clock(self.space.profile.hz / driver.hz, seamless=driver.lockstep)
        self._expiry, self._patience = driver.expiry, driver.patience
        self.outbox.new_driver(self._player.mark)
        self._requests.new_driver()

    def disconnect_driver(self, now: float) -> None:
        """The driver is gone, and so is everything that was planned for it."""
        self._player.discard("the driver disconnected")
        self._lose_driver(now)
        self.driver, self._lockstep = None, False

    def observe(
        self, now: float, ack: int | None, state: ArrayLike | None, has_observation: bool
    ) -> None:
        """The driver has executed the commands up to `ack` (None: all) and may have looked around.

        A bad `state` is refused and forgets the one before it; the rest still counts.
        """
        self._watch(now)
        outbox = self.outbox
        outbox.acknowledge(ack)
        try:
            if state is not None and self.space.targets:
                self._state = None
                self._state = check_state(self.space, state)
                self._notice_displacement(now, self._state)
        except RefusalError as refusal:
            raise self._count(refusal) from None
        finally:
            observed = Observed(self._time(now), outbox.acknowledged, outbox.executed, self._state)
            self._requests.note(observed, has_observation)

    def tick(self, now: float) -> Command | None:
        """The next command. None while the driver is behind, or lockstep awaits the policy."""
        driver, player = self.driver, self._player
        if driver is None or (driver.paced and self.outbox.unacknowledged >= self._window):
            return None
        self._watch(now)
        if self._was_away(now):
            player.restart_from_rest()
        if self._lockstep and self._requests.live:
            return None
        if player.running and not player.started:
            self._start()
        if move := player.advance() if player.started else None:
            self._ready_since = now
            return self._send(now, move, None)
        hold = self._why_hold()
        if self._lockstep and hold in (Hold.FIRST_CHUNK, Hold.STARVED):
            return None
        if not self.rate:
            self._stop()
        player.rest()
        self._refused &= not self._lockstep
        action = self.space.hold(player.last) if player.last else self._last_word(now)
        limiter = Limiter.LATENCY if self._awaits_policy(False) else Limiter.NONE
        return self._send(now, Move(action or [], 0.0, 0.0, limiter), hold)

    def watch(self, now: float) -> bool:
        """Let time pass. Returns whether that lost the driver or made a queued chunk too old."""
        return self._watch(now)

    # The policy

    def connect_policy(self, needs_observation: bool = False) -> None:
        """Take a policy that answers requests."""
        if self._requests.connected:
            raise self._count(RefusalError(Reason.BUSY, "another policy is connected"))
        self._requests.connect(needs_observation)

    def disconnect_policy(self) -> None:
        """The policy is gone; what it sent still runs up to its horizon."""
        self._requests.disconnect()
        self._player.end_at_horizon()

    def request(self, now: float) -> Request | None:
        """The request to send to the policy, if one is due. Call it after `observe`."""
        if (
            not (self.driver and self.rate)
            or self._lacks_state
            or (self._lockstep and self._refused)
        ):
            return None
        return self._requests.next(
            self._time(now), self.driver, self.episode, self.outbox.last_move
        )

    def submit(self, now: float, actions: ArrayLike, about: Submission = _PLAIN) -> Receipt:
        """Take a chunk, or raise a RefusalError that says why not."""
        self._watch(now)
        try:
            self.timeline.check_episode(about)
            if not self.rate:
                state = "shutting down" if self._shutting_down else "paused"
                raise RefusalError(Reason.PAUSED, f"the sidecar is {state} and takes no chunk")
            if about.request is None:
                receipt = self._queue(now, actions, about)
            else:
                receipt = self._splice(self._time(now), actions, about.request, about.width)
        except RefusalError as refusal:
            raise self._count(refusal) from None
        self.totals.chunks += 1
        self.problem, self._refused = "", False
        return receipt

    def status(self, now: float) -> Status:
        """The engine at this moment."""
        player, motion, driver = self._player, self.outbox.motion, self.driver
        moving = motion is not None
        if moving:
            state = State.MOVING
        else:
            state = (State.HOLDING if driver else State.NO_DRIVER) if self.rate else State.PAUSED
        limiter = motion.limiter if motion else Limiter.NONE
        if limiter in (Limiter.NONE, Limiter.QUEUE) and self.rate and self._awaits_policy(moving):
            limiter = Limiter.LATENCY
        waiting = player.running if self._lacks_state else None
        return Status(
            state=state,
            hold=None if moving or not driver else self._why_hold(),
            limiter=limiter,
            rate=self.rate,
            resume_rate=self.resume_rate,
            realized_rate=self.outbox.realized_rate(now, driver) if driver else 0.0,
            inconsistency=player.inconsistency,
            episode=self.episode,
            position=player.odometer,
            queued=(player.running is not None) + (player.waiting is not None),
            driver=driver,
            policy_connected=self._requests.connected,
            latency=self._requests.latency.seconds,
            problem=self.problem,
            next_target=waiting.rows[int(waiting.skip)].tolist() if waiting else None,
        )

    def checkpoint(self) -> Checkpoint | None:
        """All that the engine knows just after a reset; None if it is shutting down."""
        if self._shutting_down:
            return None
        outbox = self.outbox
        return Checkpoint(
            self.rate,
            self.resume_rate,
            self.episode,
            self.epoch,
            self.driver,
            outbox.sequence,
            outbox.unacknowledged,
            outbox.sent_at,
            self._requests.conversation,
        )

    def restore(self, point: Checkpoint) -> None:
        """Bring a new engine to where another stood."""
        self._player.set_rate(check_rate(point.rate, self.settings.max_rate))
        self.resume_rate = check_rate(point.resume_rate, self.settings.max_rate)
        self.timeline.episode, self.timeline.epoch = point.episode, point.epoch
        self.outbox.sequence = point.sequence
        if point.driver:
            self.connect_driver(0.0, point.driver)
            self.outbox.sent_at = None if self._lockstep else point.sent_at
            self.outbox.await_acknowledgements(min(point.unacknowledged, self._window))
        self._requests.take_up(point.conversation)

    # Chunks

    def _queue(self, now: float, actions: ArrayLike, about: Submission) -> Receipt:
        space, player = self.space, self._player
        chunk = Chunk.checked(space, actions, space.profile.horizon, about.width)
        if not (0 <= about.skip < chunk.horizon and about.age >= 0):
            raise RefusalError(
                Reason.BAD_REQUEST,
                f"skip must be 0 or more and below {chunk.horizon}; age, 0 or more",
            )
        age = 0.0 if self._lockstep else about.age
        self.timeline.check_fresh(now, about.epoch, age)
        chunk.skip, chunk.continues = about.skip, about.continues
        if about.origin is not None:
            chunk.origin = check_state(space, about.origin)
        elif not about.continues:
            chunk.origin = self._state
        anchor = player.last or self._state
        if space.targets and anchor and player.running is None:
            check_start(space, chunk.targets(space, anchor)[int(chunk.skip)].tolist(), anchor)
        replaced = False
        if player.running and not player.started and not about.continues and not self._can_start:
            # While nothing can move, each chunk is planned from the same pose: keep the newest.
            player.discard("a newer chunk replaced it")
            replaced = True
        if player.running is None:
            self._ready_since = now - age
        replaced |= player.queue(chunk)
        if self._requests.live:
            self._requests.cancel()
        return Receipt(chunk, replaced, None)

    def _splice(self, now: float, actions: ArrayLike, request: int, width: int | None) -> Receipt:
        observed = self._requests.close(request, now)
        assert self.driver is not None
        self._refused = True
        chunk = Chunk.checked(self.space, actions, self.space.profile.horizon, width)
        chunk.origin = observed.state
        if self._lacks_state:
            raise RefusalError(Reason.BAD_STATE, "there is no measured state to set out from")
        latency = now - observed.time
        pace = self._requests.pace(chunk, self.driver, latency)
        self._player.splice(chunk, self._state, observed.mark, pace)
        return Receipt(chunk, False, None if self._lockstep else latency)

    def _start(self) -> None:
        player = self._player
        if self._lacks_state or not (self.rate or player.moving):
            return
        try:
            player.start(self._state)
            player.join_waiting()
        except RefusalError as refusal:
            self._count(refusal)
            self._refused = True
            if player.started:
                player.drop_waiting(refusal.message)
            else:
                player.discard(refusal.message)

    # Commands

    def _send(self, now: float, move: Move, hold: Hold | None) -> Command:
        assert self.driver is not None
        player, outbox = self._player, self.outbox
        command = Command(
            outbox.sequence + 1,
            self.timeline.episode,
            move.action or None,
            hold,
            player.odometer,
            move.stride,
            move.limiter,
            self._reported_rate,
            self.resume_rate,
        )
        outbox.add(now, self.driver, command, move.worth, player.mark)
        self._final_hold = None
        return command

    def _prepare_last_word(self) -> None:
        """Some controllers keep their last velocity until they are told otherwise."""
        if self.space.velocities and self.outbox.motion and self._player.last:
            self._final_hold = self.space.hold(self._player.last)

    def _last_word(self, now: float) -> Row | None:
        """The hold that zeroes the velocities, once, after the targets have been let go."""
        hold, state = self._final_hold, self._state
        if hold and self.space.targets and self._was_away(now):
            if state is None:
                return None
            for column in self.space.targets:
                hold[column] = state[column]
        return hold

    def _was_away(self, now: float) -> bool:
        """Whether the driver's last command ran out before it came for this one."""
        return self.outbox.silence(now) > self._expiry

    def _why_hold(self) -> Hold:
        if not self.rate:
            return Hold.SHUTDOWN if self._shutting_down else Hold.PAUSED
        if self._lacks_state:
            return Hold.NO_STATE
        if self._refused:
            return Hold.REFUSED
        if self._requests.blind and self._player.running is None:
            return Hold.NO_OBSERVATION
        return Hold.STARVED if self._player.odometer else Hold.FIRST_CHUNK

    def _awaits_policy(self, moving: bool) -> bool:
        if moving:
            return self._requests.outrun
        return self._requests.live and self._player.odometer > 0 and not self._lockstep

    # Interruptions

    def _watch(self, now: float) -> bool:
        """`watch` within another call, which a recording must not list as a call of its own."""
        player = self._player
        if self._lockstep:
            return False
        if self.outbox.silence(now) > self._patience:
            # A chunk that came while the robot was at rest is still good, until it is too old.
            if player.started or player.moving:
                player.discard(f"the driver took no command for {self._patience:g} s")
            self._lose_driver(now)
            return True
        if (
            player.running
            and not player.started
            and now - self._ready_since > self.settings.max_age
        ):
            why = f"the chunk could not start within {self.settings.max_age:g} s (max-age)"
            player.discard(self._count(RefusalError(Reason.STALE, why)).message)
            return True
        return False

    def _change_rate(self, now: float, rate: float) -> None:
        player, before = self._player, self.rate
        if bool(rate) != bool(before):
            self._invalidate(now)
        if rate and not before:
            self._stop()
            self._state = None  # The arm may have been moved since it was last measured.
        player.set_rate(rate)
        self.resume_rate = rate or self.resume_rate
        if not (rate or player.moving):
            self._stop()

    def _stop(self) -> None:
        """A pause has come to rest. Targets are let go, so that the arm can be moved by hand."""
        self._player.discard("the sidecar was paused")
        if self.space.targets:
            self._prepare_last_word()
            self._player.last = None

    def _notice_displacement(self, now: float, state: Row) -> None:
        """Do not pull back an arm that was moved while its driver took no commands."""
        last = self._player.last
        if last and self._was_away(now) and is_jump(self.space, last, state):
            self._player.discard("the arm was moved while the driver took no commands")
            self._lose_driver(now)
            self._state = state

    def _lose_driver(self, now: float) -> None:
        """Commands may have gone missing, so nothing says where the robot is."""
        self._invalidate(now)
        self._player.restart_from_rest()
        self._player.last = self._state = self._final_hold = None
        self.outbox.lose_driver()

    def _invalidate(self, now: float) -> None:
        self.timeline.interrupt(now)
        self._requests.cancel()

    def _count(self, refusal: RefusalError) -> RefusalError:
        self.totals.refusals[refusal.reason] += 1
        self.problem = refusal.message
        return refusal

    def _time(self, now: float) -> float:
        return self.driver.time(now, self.outbox.sequence) if self.driver else now

    @property
    def _reported_rate(self) -> float:
        return self._rate_at_shutdown if self._shutting_down else self.rate

    @property
    def _lacks_state(self) -> bool:
        return bool(self.space.targets) and self._player.last is None and self._state is None

    @property
    def _can_start(self) -> bool:
        return self.driver is not None and not self._lacks_state

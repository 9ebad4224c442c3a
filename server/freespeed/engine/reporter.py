"""What the engine says of itself: its status, and why the robot holds or is slower than asked."""

from freespeed.engine.driver import Driver
from freespeed.engine.intake import Intake
from freespeed.engine.learnt import ResponseUse
from freespeed.engine.outbox import Outbox
from freespeed.engine.player import Player
from freespeed.engine.rates import Rates
from freespeed.engine.requests import Requests
from freespeed.engine.state import Figure, Hold, LimitStatus, State, Status
from freespeed.engine.stats import Measured
from freespeed.motion.rules.envelope import LimitedBy

_NOTICEABLE = 0.9
"""The driver or the policy is named once it leaves less than this share of the speed."""


class Reporter:
    """Reads the other parts of the engine, and changes none of them."""

    def __init__(self, player: Player, intake: Intake, requests: Requests, outbox: Outbox) -> None:
        self._player, self._intake, self._requests, self._outbox = player, intake, requests, outbox
        self.arm: Hold | None = None
        """What the supervisor found wrong with the arm on the last tick."""
        self.problem, self.problem_at = "", 0.0
        """The last refusal or fault, until a chunk is taken again, and when it happened."""
        self._figures_of: object = None
        self._known: tuple[Figure, ...] = ()

    def status(self, now: float, rates: Rates, driver: Driver | None) -> Status:
        """The engine at this moment."""
        player, outbox, lockstep = self._player, self._outbox, bool(driver and driver.lockstep)
        state = State.MOVING if outbox.motion else State.HOLDING if driver else State.NO_DRIVER
        holding = state is State.HOLDING
        measured = outbox.measure(now, driver) if driver else Measured()
        first = player.queue.running if self._intake.lacks_state else None
        return Status(
            state=state if outbox.motion or rates.commanded else State.PAUSED,
            hold_reason=self.why_hold(rates, lockstep) if holding else None,
            limited_by=self._why_slow(rates, driver, measured),
            commanded_rate=rates.commanded,
            resume_rate=rates.resume_rate,
            allowed_rate=rates.allowed,
            limits=tuple(LimitStatus.of(limit, now) for limit in rates.limits.each),
            binding_limit=self.binding_limit(rates),
            realized_rate=measured.rate,
            inconsistency=player.inconsistency,
            episode=self._intake.episode,
            source_position=player.position,
            queued_chunks=len(player.queue),
            driver_connected=driver is not None,
            driver_hz=driver.hz if driver else 0.0,
            driver_measured_hz=0.0 if lockstep else measured.hz,
            policy_connected=self._requests.connected,
            policy_latency=self._requests.latency.seconds,
            policy_wait=outbox.policy_wait if measured.starved else 0.0,
            problem=self.problem,
            problem_age=now - self.problem_at if self.problem else 0.0,
            next_target=first.rows[int(first.skip)].tolist() if first else None,
            response=player.learner.use,
            figures=self._figures(),
        )

    def binding_limit(self, rates: Rates) -> str:
        """The name of the limit that keeps the robot below the operator's rate, or would."""
        binds = rates.limits.ceiling < rates.resume_rate or (
            self._player.dial.limited and rates.allowed
        )
        return rates.limits.lowest if binds else ""

    def why_hold(self, rates: Rates, lockstep: bool) -> Hold:
        """Why a command would be a hold."""
        player = self._player
        if not rates.commanded:
            return Hold.SHUTDOWN if rates.shutting_down else Hold.PAUSED
        if not rates.limits.ceiling:
            return Hold.LIMIT
        if self._intake.lacks_state:
            return Hold.NO_STATE
        if self.arm and (player.started or player.awaits_arm or not lockstep):
            return self.arm
        if self._intake.refused:
            return Hold.REFUSED
        if self._requests.lacks_observation and player.queue.running is None:
            return Hold.NO_OBSERVATION
        return Hold.STARVED if player.position else Hold.FIRST_CHUNK

    def limited_by(self, cause: LimitedBy, hold: Hold | None, lockstep: bool) -> LimitedBy:
        """What limits one command, for which the player gave `cause`."""
        if hold is Hold.LIMIT:
            return LimitedBy.LIMIT
        if self.arm:
            return LimitedBy.BLOCKED if self.arm is Hold.BLOCKED else LimitedBy.FOLLOWING
        awaited = hold and self._requests.live and self._player.position > 0 and not lockstep
        return LimitedBy.LATENCY if awaited else cause

    def _figures(self) -> tuple[Figure, ...]:
        learner = self._player.learner
        known, lags = learner.profile, learner.use is not ResponseUse.DISAGREES
        if self._figures_of != (known, lags):
            self._known = Figure.each(known, self._player.space.profile, lags)
            self._figures_of = (known, lags)
        return self._known

    def _why_slow(self, rates: Rates, driver: Driver | None, measured: Measured) -> LimitedBy:
        """What costs most of the speed: in the last command, or in the last second."""
        motion, lockstep = self._outbox.motion, bool(driver and driver.lockstep)
        if not motion:
            return self.limited_by(LimitedBy.NONE, self.why_hold(rates, lockstep), lockstep)
        cause = self.limited_by(motion.limited_by, None, lockstep)
        if self.arm or lockstep or not (driver and rates.allowed):
            return cause
        # On the sidecar's clock, few ticks are the driver's doing only if some had to wait for it.
        taken = measured.hz / driver.hz if measured.hz and measured.driver_led else 1.0
        share, culprit = min((taken, LimitedBy.DRIVER), (1 - measured.starved, LimitedBy.LATENCY))
        own = 1.0 if cause is LimitedBy.NONE else motion.stride / rates.allowed
        if share < min(_NOTICEABLE, own):
            return culprit
        outrun = self._requests.outrun and cause in (LimitedBy.NONE, LimitedBy.QUEUE)
        return LimitedBy.LATENCY if outrun else cause

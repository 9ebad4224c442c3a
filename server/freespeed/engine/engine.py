"""The rules of the stream, as one state machine.

Invariants, true after every event:

- Only a `Tick` moves the cursor, and only while a driver is connected and keeping up.
- An event that is refused leaves the queue and the rate as they were.
- A pause, a limit of 0, a reset and a lost driver each *interrupt*: nothing that was planned before
  one may run after it, and targets move again only from a state measured after it. `epoch` counts
  them.

`now` is seconds on any monotonic clock. In lockstep it counts only for leases.
"""

import math
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from freespeed.engine import events
from freespeed.engine.checkpoint import Checkpoint, EpisodeStart, Policy
from freespeed.engine.driver import Driver
from freespeed.engine.events import Answer, Event
from freespeed.engine.intake import Intake
from freespeed.engine.learnt import Learnt
from freespeed.engine.limits import Limit, Limits
from freespeed.engine.marks import Move
from freespeed.engine.outbox import Outbox
from freespeed.engine.player import Player
from freespeed.engine.rates import Rates
from freespeed.engine.reporter import Reporter
from freespeed.engine.requests import Observed, Requests
from freespeed.engine.state import Command, Hold, Receipt, Request, Settings, Status
from freespeed.engine.stats import Totals
from freespeed.engine.supervisor import Resting
from freespeed.motion.checks import GiveWay, check_state
from freespeed.motion.profile import Profile
from freespeed.motion.refusal import OvertakenError, Reason, RefusalError
from freespeed.motion.rules import Rule, make_rule
from freespeed.motion.rules.envelope import LimitedBy
from freespeed.motion.space import Space

_DEFAULTS = Settings()
_ANSWERED = (events.SetRate, events.Resume, events.SetLimit, events.ClearLimit)
"""Their refusal goes to whoever asked, and is no problem of the robot's."""


class Engine:
    """Fed events and the time, returns commands."""

    def __init__(
        self,
        profile: Profile,
        rule: str | Rule = "guarded",
        rate: float = 1.0,
        settings: Settings = _DEFAULTS,
    ) -> None:
        self.space, self.settings = Space(profile), settings
        self.rates = Rates.starting(rate, settings.max_rate)
        self.rate = self.rates.allowed
        """The rate to move at: the lowest of all its sources."""
        self.driver: Driver | None = None
        self._stopped_by = ""
        self._player = player = Player(self.space, make_rule(rule, profile), self.rate)
        self.totals = Totals(mended=player.mended)
        self._requests = Requests(player, settings.max_age)
        self._intake = Intake(player, self._requests, settings.max_age)
        self._outbox = Outbox(profile.hz, self.totals, player.mark)
        self._reporter = Reporter(player, self._intake, self._requests, self._outbox)
        self._handlers: dict[type, Callable[[float, Any], Any]] = {
            events.SetRate: self._set_rate,
            events.Resume: self._resume,
            events.SetLimit: self._set_limit,
            events.ClearLimit: self._clear_limit,
            events.Recall: self._recall,
            events.Remember: self._remember,
            events.Reset: self._reset,
            events.ShutDown: self._shut_down,
            events.Watch: self._watch,
            events.ConnectDriver: self._connect_driver,
            events.DisconnectDriver: self._disconnect_driver,
            events.Stall: self._stall,
            events.Report: self._report,
            events.Tick: self._tick,
            events.ConnectPolicy: self._connect_policy,
            events.DisconnectPolicy: self._disconnect_policy,
            events.Ask: self._ask,
            events.Submit: self._submit,
        }

    def handle(self, now: float, event: Event[Answer]) -> Answer:
        """The only way to change an engine. A RefusalError says why `event` was not taken."""
        try:
            answer: Answer = self._handlers[type(event)](now, event)
        except RefusalError as refusal:
            if not isinstance(refusal, OvertakenError):
                self._count(now, refusal, shown=type(event) not in _ANSWERED)
            raise
        return answer

    def check(self, event: events.Submit, give_way: GiveWay | None = None) -> events.Submit:
        """`event`, with the costly checks of its rows done. Any thread may call it at any time."""
        return replace(event, checked=self._intake.check(event, give_way))

    @property
    def episode(self) -> int:
        """Counts up from 1."""
        return self._intake.episode

    @property
    def epoch(self) -> int:
        """Rises with every interruption."""
        return self._intake.epoch

    @property
    def sequence(self) -> int:
        """The number of the last command."""
        return self._outbox.sequence

    @property
    def position(self) -> float:
        """Source steps covered in this episode."""
        return self._player.position

    @property
    def executed_steps(self) -> float:
        """A clock for frames: the source steps that the driver has executed, and those it held."""
        held = self.totals.holds.total() * self._player.periods
        return self._outbox.executed.position + held

    @property
    def wants_chunk(self) -> bool:
        """Whether a policy that observes now would plan from where all that is queued ends."""
        executed = not self._lockstep or self._outbox.acknowledged >= self._outbox.last_move
        ended = self._player.queue.running is None and not self._player.trailing
        due = (ended or self._intake.stuck) and not self._player.awaits_arm
        return self.has_room and executed and due

    @property
    def has_room(self) -> bool:
        """Whether a chunk could wait without replacing another."""
        return bool(self.rate and self.driver and self._player.queue.waiting is None)

    @property
    def braking_seconds(self) -> float:
        """How long the commands need to come to rest."""
        return self._player.tracker.braking_periods / self.space.profile.hz

    @property
    def binding_limit(self) -> str:
        """The name of the limit that keeps the robot below the operator's rate, or would."""
        return self._reporter.binding_limit(self.rates)

    @property
    def problem(self) -> str:
        """The last refusal or fault, until a chunk is taken again."""
        return self._reporter.problem

    @property
    def contact(self) -> float:
        """The highest stride for an arm that strays from its model as this one does now."""
        return self._player.learner.contact

    @property
    def learnt(self) -> Learnt:
        """What the measured state has shown of the robot, for a `Remember`."""
        return self._player.learner.learnt

    @property
    def learnt_profile(self) -> Profile:
        """The profile, with the learnt figures in use. It is a new object only if they change."""
        return self._player.learner.profile

    def status(self, now: float) -> Status:
        """The engine at this moment."""
        return self._reporter.status(now, self.rates, self.driver)

    def report_problem(self, now: float, problem: str) -> None:
        """Show `problem` in the status until a chunk is taken again."""
        self._reporter.problem, self._reporter.problem_at = problem, now

    def restore(self, now: float, start: EpisodeStart) -> None:
        """Bring a new engine to where another stood at the `start` of an episode, `now`."""
        point, player = start.checkpoint, self._player
        assert point is not None
        rates = self.rates.resumed().set(point.resume_rate).set(point.rate)
        self._obey(now, rates.within(Limits(point.limits)))
        self._intake.interrupt(now)
        self._intake.episode, self._intake.epoch = start.episode, point.epoch
        self._outbox.sequence = point.sequence
        if point.driver:
            self._connect_driver(0.0, events.ConnectDriver(point.driver))
            self._outbox.sent_at = None if self._lockstep else point.ticked_at
            self._outbox.await_acknowledgements(min(point.unacknowledged, point.driver.window))
        self._requests.restore(point)
        if point.braking:
            player.tracker.brake_from(list(point.braking), list(point.inertia))
        player.learner.recall(point.learnt)
        if point.released:
            player.supervisor.resting = Resting.restored(self.space, point.released)

    # The operator and the limits

    def _set_rate(self, now: float, event: events.SetRate) -> None:
        self._obey(now, self.rates.set(event.rate))

    def _resume(self, now: float, _: events.Resume) -> None:
        self._obey(now, self.rates.resumed())

    def _set_limit(self, now: float, event: events.SetLimit) -> None:
        limit = Limit(event.name, event.rate, event.lease, event.fallback, renewed_at=now)
        self._obey(now, self.rates.within(self.rates.limits.set(limit)))

    def _clear_limit(self, now: float, event: events.ClearLimit) -> None:
        self._obey(now, self.rates.within(self.rates.limits.cleared(event.name)))

    def _recall(self, now: float, event: events.Recall) -> None:
        rates = self.rates.lowered_to(event.rate, event.resume_rate)
        self._obey(now, rates.within(Limits(event.limits)))

    def _remember(self, now: float, event: events.Remember) -> None:
        self._player.learner.recall(event.learnt)

    def _shut_down(self, now: float, _: events.ShutDown) -> None:
        self._obey(now, replace(self.rates, shutting_down=True))

    def _obey(self, now: float, rates: Rates) -> None:
        """Whatever source has changed, go over to the rate that follows."""
        before, self.rates, self.rate = self.rate, rates, rates.allowed
        if self.rate and not before:
            self._stop(now)
            self._player.lose_sight()
        if before and not self.rate:
            self._stopped_by = f"the sidecar was {self.rates.standstill}"
        if bool(self.rate) != bool(before):
            self._intake.interrupt(now)
        self._player.set_rate(rates.commanded, rates.limits.ceiling)
        if not (self.rate or self._player.moving or self._player.trailing):
            self._stop(now)

    def _stop(self, now: float) -> None:
        """A stop is complete. Targets are let go, so that the arm can be moved by hand."""
        self._player.discard(self._stopped_by)
        if self.space.targets:
            self._let_go(now, brake=True)

    def _reset(self, now: float, _: events.Reset) -> EpisodeStart:
        player, outbox, requests = self._player, self._outbox, self._requests
        player.discard("the episode was reset")
        self._let_go(now, brake=not self._lockstep)  # A simulation starts again at rest.
        player.new_episode()
        self._intake.new_episode(now)
        outbox.new_episode(player.mark)
        resting, tracker = player.supervisor.resting, player.tracker
        point = Checkpoint(
            rate=self.rates.asked,
            resume_rate=self.rates.resume_rate,
            limits=self.rates.limits.each,
            epoch=self.epoch,
            driver=self.driver,
            sequence=outbox.sequence,
            unacknowledged=outbox.unacknowledged,
            ticked_at=outbox.sent_at,
            policy=requests.policy,
            policy_connected=requests.connected,
            latencies=tuple(requests.latency.samples),
            observation_interval=requests.interval,
            released=resting.released if resting else None,
            braking=tuple(tracker.sent or ()),
            inertia=tuple(tracker.inertia.snapshot if tracker.inertia and tracker.sent else ()),
            learnt=self.learnt,
        )
        return EpisodeStart(self.episode, None if self.rates.shutting_down else point)

    def _let_go(self, now: float, brake: bool) -> None:
        tracker = self._player.tracker
        sent = tracker.sent if tracker.last or (tracker.inertia and tracker.inertia.moves) else None
        tracker.let_go(brake)
        if self.space.targets and sent:
            self._player.supervisor.release(self._time(now), [sent], self.position, tracker.stop)
        self._reporter.arm = None

    # The driver

    def _connect_driver(self, now: float, event: events.ConnectDriver) -> None:
        if self.driver:
            raise RefusalError(Reason.BUSY, "another driver is connected")
        if event.remembered:
            self._obey(now, self.rates.lowered_to(*event.remembered))
        if event.targets_dropped and (resting := self._player.supervisor.resting):
            resting.drop()
        self.driver = driver = event.driver
        self._player.set_clock(periods := self.space.profile.hz / driver.hz, driver.lockstep)
        self._player.dial.batch = driver.batch * periods if driver.batch > 1 else math.inf
        self._outbox.new_driver(self._player.mark)
        self._requests.new_driver()

    def _disconnect_driver(self, now: float, _: events.DisconnectDriver) -> None:
        self._player.discard("the driver disconnected")
        self._lose_driver(now)
        self.driver = None

    def _stall(self, now: float, _: events.Stall) -> None:
        self._player.discard("the driver stood still for too long")
        self._let_go(now, brake=False)
        self._interrupt_at_rest(now)

    def _lose_driver(self, now: float) -> None:
        """Commands may have gone missing, and the driver has stopped the robot by itself."""
        player = self._player
        if self.space.targets and player.mark.action:
            player.supervisor.release(self._time(now), self._outbox.maybe_executed, self.position)
        self._interrupt_at_rest(now)
        self._outbox.lose_driver()

    def _interrupt_at_rest(self, now: float) -> None:
        self._player.tracker.let_go(brake=False)
        self._player.lose_sight()
        self._player.restart_from_rest()
        self._intake.interrupt(now)
        self._reporter.arm = None

    def _watch(self, now: float, _: events.Watch | None = None) -> bool:
        player, driver = self._player, self.driver
        if lapsed := now >= self.rates.limits.lapses_at:
            self._obey(now, self.rates.within(self.rates.limits.at(now)))
        if driver and driver.lockstep:
            return lapsed
        if driver and self._outbox.silence(now) > driver.patience:
            # A chunk that came while the robot was at rest is still good, until it is too old.
            if player.started or player.moving:
                player.discard(f"the driver took no command for {driver.patience:g} s")
            self._lose_driver(now)
            return True
        if refusal := self._intake.drop_old(now):
            self._count(now, refusal)
        return lapsed or refusal is not None

    def _report(self, now: float, report: events.Report) -> None:
        self._watch(now)
        outbox, supervisor = self._outbox, self._player.supervisor
        outbox.acknowledge(report.ack)
        try:
            if report.state is not None and self.space.targets and self.driver:
                self._measure(now, report, self.driver)
            if report.state is not None and self.driver:
                learner = self._player.learner
                learner.note(self._player.sent, outbox.executed, report.state)
                self.totals.fallbacks = learner.fallbacks
        finally:
            seen = Observed(self._time(now), outbox.acknowledged, outbox.executed, supervisor.state)
            self._requests.note(seen, report.has_observation)

    def _measure(self, now: float, report: events.Report, driver: Driver) -> None:
        player = self._player
        assert report.state is not None
        try:
            state = check_state(self.space, report.state)
        except RefusalError:
            if player.last is None:  # Targets must not set out from an earlier one.
                player.lose_sight()
            raise
        last = player.tracker.last
        away = self._outbox.silence(now) > driver.expiry
        if last and away and player.supervisor.displaced(state, last):
            player.discard("the arm was moved while the driver took no commands")
            self._lose_driver(now)
        executed = self._outbox.executed.position
        moved = player.supervisor.measure(
            self._time(now), state, player.tracker.last, executed, driver
        )
        if (last := player.tracker.last) and player.supervisor.comes_back(self._time(now), last):
            player.discard("the arm was blocked")
            self._requests.cancel()
        if moved and player.started:
            player.discard("the arm was moved before the chunk could start")
        # The commands that brake a base must not pull the arm back.
        if moved and player.tracker.braking and (braking := player.tracker.sent):
            place = player.supervisor.setting_out or state
            player.tracker.brake_from(self.space.with_targets(braking, place))
            player.supervisor.release(self._time(now), [place], self.position)

    def _tick(self, now: float, _: events.Tick) -> Command | None:
        driver, player, tracker = self.driver, self._player, self._player.tracker
        if driver is None or (driver.paced and self._outbox.unacknowledged >= driver.window):
            self._outbox.held_up_at = now
            return None
        self._watch(now)
        if away := self._outbox.silence(now) > driver.expiry:
            player.restart_from_rest()
        if driver.lockstep and self._requests.live:
            return None
        if not player.started and (refusal := self._intake.start()):
            self._count(now, refusal)
        move = player.advance() if player.started else None
        if self.space.targets:
            held_back = move is not None and move.limited_by is LimitedBy.FOLLOWING
            arm = player.supervisor.judge(self._time(now), player.last, held_back, driver)
            self._reporter.arm = arm
            self._intake.note_arm(self._time(now), arm is Hold.BLOCKED)
        if move and move.action:
            return self._send(now, move, None)
        hold = self._reporter.why_hold(self.rates, driver.lockstep)
        waits = hold in (Hold.FIRST_CHUNK, Hold.STARVED) and not player.trailing
        if driver.lockstep and self.rate and waits:
            return None
        if not (self.rate or player.trailing):
            self._stop(now)
        self._intake.refused &= not driver.lockstep
        stopping, action = player.trailing, player.rest()
        if stopping or tracker.braking:
            return self._send(now, Move(action, limited_by=LimitedBy.CHANGE), None)
        if away and self._intake.lacks_state:  # The arm may be anywhere by now.
            action = None
        return self._send(now, Move(action), hold)

    def _send(self, now: float, move: Move, hold: Hold | None) -> Command:
        assert self.driver is not None
        command = Command(
            self._outbox.sequence + 1,
            self._intake.episode,
            move.action,
            hold,
            self._player.position,
            move.stride,
            self._reporter.limited_by(move.limited_by, hold, self.driver.lockstep),
            self.rates.asked,
            self.rates.resume_rate,
            self.binding_limit if self.rates.limits.each else "",
        )
        self._outbox.add(now, self.driver, command, move.worth, self._player.mark)
        return command

    # The policy

    def _connect_policy(self, now: float, event: events.ConnectPolicy) -> None:
        self._requests.connect(Policy(event.needs_observation))

    def _disconnect_policy(self, now: float, _: events.DisconnectPolicy) -> None:
        self._requests.disconnect()
        self._player.end_at_horizon()

    def _ask(self, now: float, _: events.Ask) -> Request | None:
        driver, intake = self.driver, self._intake
        if not (driver and self.rate and intake.may_ask(now := self._time(now), driver)):
            return None
        last_move = None if self._player.trailing else self._outbox.last_move
        return self._requests.next(now, driver, intake.episode, last_move, intake.stuck)

    def _submit(self, now: float, event: events.Submit) -> Receipt:
        self._watch(now)
        self._requests.check_wanted(event.request)
        self._intake.check_episode(event)
        if not self.rate:
            why = f"the sidecar is {self.rates.standstill} and takes no chunk"
            raise RefusalError(Reason.PAUSED, why)
        receipt = self._intake.take(now, self._time(now), event, self.driver, self.rate)
        self.totals.chunks += 1
        self._reporter.problem = ""
        return Receipt(self.totals.chunks, *receipt)

    def _count(self, now: float, refusal: RefusalError, shown: bool = True) -> None:
        self.totals.refusals[refusal.reason] += 1
        if shown:
            self.report_problem(now, refusal.message)

    def _time(self, now: float) -> float:
        return self.driver.time(now, self._outbox.sequence) if self.driver else now

    @property
    def _lockstep(self) -> bool:
        return self.driver is not None and self.driver.lockstep

"""Takes each checked chunk through the other stages: splice, envelope, governor, tracker.

Its only measure of time is the tick.
"""

import math
from operator import add

import numpy as np
from msgspec.structs import replace

from freespeed.engine.agreement import ResponseUse
from freespeed.engine.governor import Governor
from freespeed.engine.grippers import Grippers
from freespeed.engine.leader import Leader
from freespeed.engine.marks import Mark, Move
from freespeed.engine.overlap import STOP_AND_WAIT, Pace
from freespeed.engine.queue import Queue
from freespeed.engine.ramp import RAMP_SECONDS
from freespeed.engine.supervisor import Supervisor
from freespeed.engine.tracker import Tracker
from freespeed.motion import splice as splices
from freespeed.motion.chunk import Chunk, Fate
from freespeed.motion.profile_fields import MAX_ROWS
from freespeed.motion.rates import MAX_RATE, MIN_RATE
from freespeed.motion.rules import Rule
from freespeed.motion.rules.base import Plan
from freespeed.motion.rules.caps import Easing
from freespeed.motion.rules.envelope import TINY, Envelope, LimitedBy, Situation
from freespeed.motion.space import Array, Row, Space
from freespeed.motion.splice import Since, Start
from freespeed.motion.splice.grippers import GripperHistory
from freespeed.motion.splice.layout import Splice

_SIGHT_ROWS = 64
_SIGHT_SECONDS = 0.5
_MOST_EASING = 0.25
"""Of the time between two observations of a driver that takes batches."""


class Player:
    """Plays the queue. A RefusalError from any method leaves it as it was."""

    def __init__(self, space: Space, rule: Rule, rate: float) -> None:
        self.space, self.rule = space, rule
        self.queue, self.supervisor = Queue(), Supervisor(space)
        self.governor, self.tracker = Governor(rule.stride(rate)), Tracker(space)
        self.inconsistency = 0.0
        self.limited = False
        """Whether a limit makes the motion slower than the operator's rate would."""
        self._rate, self._ceiling = rate or 1.0, math.inf
        """The operator's rate and the lowest limit, when they last allowed motion."""
        parts = (self.governor, self.tracker, self.supervisor)
        self.leader = Leader(space, self.tracker.lead, *parts) if self.tracker.lead else None
        self._plans: dict[tuple[bool, bool, bool], Plan] = {}
        self._planned: Plan | None = None
        """The one that the envelope was made for. None if the path must be simulated anew."""
        self._observation: int | None = None
        self._splice: Splice | None = None
        self._start: Start | None = None
        self._lay_out_after = math.inf
        self._heading: Array | None = None
        self._owed = False
        """Whether the last rows were those of a recording, whose end the robot must reach."""
        self._pace, self._whole_ticks, self._ends_early = STOP_AND_WAIT, True, False
        self.set_clock(1.0, lockstep=False)
        self.new_episode()

    @property
    def started(self) -> bool:
        """Whether a chunk is under way."""
        return self._splice is not None

    @property
    def moving(self) -> bool:
        """Whether the last tick moved and the next one has rows to go on with."""
        return self.governor.stride > 0 and self.queue.running is not None

    @property
    def last(self) -> Row | None:
        """The action at the cursor: the last one, or where a first chunk is to set out from."""
        return self.tracker.last or (self._start.last if self._start and self._splice else None)

    @property
    def mark(self) -> Mark:
        """How far the commands have come."""
        tracker = self.tracker
        sent, modelled = tracker.last and tracker.sent, None
        if tracker.lead:
            modelled = (self._clock, tracker.lead.robot.now)
        return Mark(self.position, self._grippers.log, self._travel, sent, modelled)

    @property
    def plan(self) -> Plan:
        """The rule's terms at the rate, or at the one before a stop."""
        rate = self._ceiling if self._ceiling < self._rate else self._rate
        trusted = self.leader is not None and self.leader.use is not ResponseUse.DISAGREES
        if (plan := self._plans.get(key := (rate < 1, rate > 1, trusted))) is None:
            plan = self.rule.plan(self.space.profile, rate, trusted)
            plan = self._plans[key] = next((p for p in self._plans.values() if p == plan), plan)
        return plan

    @property
    def trailing(self) -> bool:
        """Whether commands must still go out once the cursor has stopped."""
        return self.tracker.trailing or self._returning

    def set_clock(self, periods: float, lockstep: bool) -> None:
        """A tick lasts that many policy periods. In lockstep, time stands still for a chunk."""
        self.periods, self._lockstep = periods, lockstep
        self.tracker.set_clock(periods, lockstep)
        ticks = int(RAMP_SECONDS * self.space.profile.hz / periods + TINY)
        self.governor.set_clock(periods, max(1, ticks - self.tracker.tail), lockstep)

    def set_rate(self, rate: float, ceiling: float) -> None:
        """Ramp to the lower of the operator's `rate` and the limits', from the next tick on."""
        stride = 0.0
        if rate and ceiling:
            self._rate, self._ceiling = rate, ceiling
            stride = self._choose_stride()
        if stride != self.governor.rate:
            self.governor.set_rate(stride)
            if self._splice:
                self.governor.plan()

    def new_episode(self) -> None:
        """Forget what the commands did so far."""
        self._take_up(top_rate=1.0)
        self.position = self._clock = 0.0
        """Source steps covered in this episode."""
        self._travel, self._carried = [0.0] * self.space.width, np.zeros(self.space.width)
        self._grippers = Grippers(self.governor)
        if self.tracker.lead:
            self.tracker.lead.robot.halt()
        self.lose_sight()

    def lose_sight(self) -> None:
        """The robot may be anywhere, and must be measured again."""
        self.supervisor.forget()
        if self.leader:
            self.leader.agreement.forget()

    # Chunks

    def start_for(self, chunk: Chunk) -> Start:
        """Where `chunk` would set out from, if nothing else were running."""
        last, heading, supervisor = self.tracker.last, self._heading, self.supervisor
        if last is None:
            # Never the measured gripper: fingers blocked by an object read as partly open.
            targets = supervisor.setting_out or self.space.neutral
            last = self.space.with_targets(chunk.rows[int(chunk.skip)].tolist(), targets)
        if supervisor.state and (supervisor.resting or supervisor.is_behind(last)):
            heading = np.array(self.space.gap(supervisor.state, last))
        return Start(last, supervisor.current(self.position), self._grippers.log.grips, heading)

    def put(self, chunk: Chunk) -> bool:
        """Run `chunk` next. Returns whether it replaced a waiting one."""
        self._join(chunk)
        return self.queue.put(chunk)

    def start(self) -> None:
        """Set out on the first chunk in the queue."""
        chunk = self.queue.running
        assert chunk is not None
        start, sight = self.start_for(chunk), self._sight(STOP_AND_WAIT)
        splice = splices.begin(self.space, chunk, start, self.rule, self._grid_rate, sight)
        self._run(splice, start, STOP_AND_WAIT)

    def join_waiting(self) -> None:
        """Look ahead into a chunk that was waiting before the running one started."""
        if self.queue.waiting:
            self._join(self.queue.waiting)

    def switch(self, chunk: Chunk, observed: Mark, pace: Pace) -> None:
        """Switch at once to a reply whose observation was made at `observed`."""
        space, start, sight = self.space, self.start_for(chunk), self._sight(pace)
        plan = self.plan
        if self.rule.live:
            behind = self.supervisor.is_behind(start.last)
            ahead = self.tracker.last is not None or self.supervisor.resting is not None
            # In lockstep, the policy gets exactly what it would get without us: at 1× or less, and
            # with a response, which has kept the arm as far behind the path as it is at 1×.
            further_behind = min(self._rate, self._ceiling) > 1 and not plan.tracks
            catch_up = behind or (ahead and (further_behind or not self._lockstep))
            bounded = not (behind or self._lockstep)
            since = self._since(observed)
            splice = splices.reply(
                space, chunk, start, since, pace.bridge, sight, catch_up, bounded
            )
        else:
            splice = splices.begin(space, chunk, start, self.rule, self._grid_rate, sight)
        if splice is None:
            chunk.discard("a gripper changed after its observation")
            return
        self.queue.finish()
        self.queue.put(chunk)
        if self.leader and plan.from_measured and not pace.overlap:
            self.leader.correct()
        self._run(splice, start, pace)
        if pace.batch:
            # The policy is asked again after the last whole batch before the horizon.
            batches = max(1, int(self.periods_to_horizon() / pace.batch + TINY))
            seconds = max(plan.easing_seconds, self._least_easing)
            easing = min(pace.batch, round(seconds * space.profile.hz))
            # A short batch ends before the easing does, or it would be little else.
            eased = min(easing, max(1, int(_MOST_EASING * batches * pace.batch + TINY)))
            self._observation = self.governor.row_after(batches * pace.batch - eased) + int(easing)
            self.governor.observe_at(self._observation)

    def periods_to_horizon(self) -> float:
        """The policy periods until the running chunk reaches it."""
        assert self._splice is not None
        return self.governor.periods_to(min(self._splice.running.horizon, self._splice.end))

    def horizon_row(self) -> Row:
        """The action at the horizon of the chunk that is under way."""
        assert self._splice is not None
        return self._splice.ending(self.governor.position)[1]

    def end_at_horizon(self) -> None:
        """Give up the rows that were to bridge a late reply: none is coming."""
        splice, governor = self._splice, self.governor
        if splice and not splice.waiting:
            braked = math.ceil(governor.position + 2 * max(0.0, governor.stride - 1))
            splice = splice.ending_at(min(splice.end, max(splice.running.horizon, braked)))
            self._go_on(splice.laid_out(governor.position, self._sight(self._pace)))

    def drop_waiting(self, why: str) -> None:
        """Take the waiting chunk out of the queue."""
        self.queue.drop_waiting(why)
        if self._splice and self._splice.waiting:
            self._join(None)

    def discard(self, why: str) -> None:
        """Empty the queue."""
        self.queue.clear(why)
        self._splice, self._heading, self._owed = None, None, False
        self.governor.rest()
        if self.tracker.lead:
            self.tracker.lead.drop()

    # Ticks

    def advance(self) -> Move | None:
        """One tick on the chunk that is under way. None if a pause has come to rest.

        A move without an action means that the cursor waits for the arm.
        """
        splice, last, governor, tracker = self._splice, self.last, self.governor, self.tracker
        assert splice is not None
        assert last is not None
        if governor.position > self._lay_out_after:
            self._follow(splice := splice.laid_out(governor.position, self._sight(self._pace)))
        if (plan := self.plan) is not self._planned:
            self._follow(splice := replace(splice, position=governor.position), self._observation)
        action = before = last

        # Quoted, or the annotation would be built anew on every tick.
        def fit(begin: float, end: float) -> "tuple[float, LimitedBy | None]":
            nonlocal action
            action = tracker.command(begin, end)
            excess = tracker.excess(before, action, end > int(begin) + 1, governor.slow_rate)
            if excess > 1 + TINY:
                return 1 / excess, None
            share = self.supervisor.share(before, action) if self.space.targets else 1.0
            return share, LimitedBy.FOLLOWING

        stretch = governor.advance(fit, self._whole_ticks and not self._ends_early)
        if stretch is None:
            return None
        if stretch.end == stretch.begin:
            return Move(None, limited_by=stretch.limited_by)
        part, row, length = splice.running, math.ceil(stretch.end) - 1, stretch.end - stretch.begin
        part.rows.chunk.covered, part.rows.chunk.observed_at = part.covered(stretch.end), None
        self.position += (covered := length * part.rows.source_steps)
        if plan.early_seconds and stretch.limited_by is not LimitedBy.FOLLOWING:
            self._hasten_grippers(plan, splice, row)
        self._grippers.send(action, splice, row, self._clock, self.periods)
        self._clock += self.periods
        if self.space.still:
            self._travel = list(map(add, self._travel, action))
        limited_by = stretch.limited_by
        if limited_by is LimitedBy.NONE and part.rows.shortened(row - part.start):
            limited_by = LimitedBy.STEP
        if self.limited and limited_by is LimitedBy.NONE:
            limited_by = LimitedBy.LIMIT
        if stretch.end >= part.end or (self._ends_early and self._is_scrap(splice, row + 1)):
            self._finish(splice)
        worth, stride = length * part.rows.worth(row - part.start), covered / self.periods
        tracker.reach(action, stretch.end)
        if not self.leader:
            return Move(tracker.send(before, action), stride, worth, limited_by)
        begin = stretch.begin if plan.tracks and not self._returning else None
        sent = self.leader.send(before, action, begin, stride, self._dry)
        return Move(sent, stride, worth, limited_by)

    def rest(self) -> Row | None:
        """Let a tick pass in which the cursor stands still. Returns its action."""
        self._clock += self.periods
        self.governor.rest()
        if self.leader and (last := self.tracker.last) and self._returning:
            return self.leader.send(last, self.space.hold(last), None, 0.0, self._dry)
        return self.tracker.coast()

    def restart_from_rest(self) -> None:
        """The robot has stood still between two ticks, so it must gather speed again."""
        self.governor.rest()
        self.tracker.halt()
        if self.leader:
            self.leader.agreement.forget()
            self._planned = None
        if self._splice:
            self.governor.plan()

    @property
    def _least_easing(self) -> float:
        """A robot that waits between two batches runs on to its last target, lead and all."""
        return Easing.seconds if self._pace.batch and self.plan.tracks else 0.0

    @property
    def _dry(self) -> bool:
        """Whether the rows have run out. In lockstep the robot waits for more, if any can come."""
        return self.queue.running is None and (self._owed or not self._lockstep)

    @property
    def _returning(self) -> bool:
        return self.leader is not None and self.leader.returning(self._dry, self._owed)

    def _hasten_grippers(self, plan: Plan, splice: Splice, row: int) -> None:
        """Not while their last change takes effect, nor if the policy looks during the chunk: its
        last word before a grasp would be passed over."""
        grippers, pace, hz = self._grippers, self._pace, self.space.profile.hz
        settled = grippers.since(self._clock) >= plan.gripper_seconds * hz - TINY
        if settled and not (pace.overlap or pace.batch):
            grippers.hasten(splice, row, self.periods, plan.early_seconds * hz)

    def _is_scrap(self, splice: Splice, row: int) -> bool:
        """Whether the running chunk's rest, from `row` on, is under a tick and has no gripper."""
        end, governor = splice.running.end, self.governor
        short = governor.rate > 0 and governor.periods_to(end) < self.periods - TINY
        return short and splice.path.gripper_rows.isdisjoint(range(row, end))

    @property
    def _grid_rate(self) -> float:
        """The rate for a rule to rewrite a chunk at.

        A limit lowers it only to a whole number, where rows are even. The stride does the rest.
        """
        return min(self._rate, math.ceil(min(self._ceiling, MAX_RATE)))

    def _take_up(self, top_rate: float) -> None:
        """The rows that run from now on have that top rate."""
        self._top_rate = top_rate
        self.governor.take_up(self._choose_stride())

    def _choose_stride(self) -> float:
        """The rule's stride, or less if some row would then be faster than the limits allow."""
        wanted, highest = self.rule.stride(self._rate), self._ceiling / self._top_rate
        self.limited = self._ceiling < self._rate or highest < wanted - TINY
        return min(wanted, highest)

    def _sight(self, pace: Pace) -> int:
        """The rows to look ahead to: enough to brake, to guard a grasp and to ask in time."""
        if self._lockstep:  # No tick has a deadline, and a batch may have any length.
            return math.ceil(MAX_ROWS / MIN_RATE)
        hz = self.space.profile.hz
        periods = pace.latency * hz + self.periods
        return _SIGHT_ROWS + math.ceil(_SIGHT_SECONDS * hz + MAX_RATE * periods)

    def _since(self, observed: Mark) -> Since:
        space = self.space
        settled = self._clock - self.plan.gripper_seconds * space.profile.hz
        per_action = np.where(space.velocity_mask, self.periods, space.scalable)
        return Since(
            self.position - observed.position,
            np.subtract(self._travel, observed.travel) * per_action,
            self._carried,
            GripperHistory(observed.grippers, self._grippers.log, settled),
        )

    def _join(self, chunk: Chunk | None) -> None:
        if self._splice and self.rule.live:
            sight = self._sight(self._pace)
            self._go_on(splices.join(self._splice, self.governor.position, chunk, sight))
            self._whole_ticks = self._ends_early = False

    def _go_on(self, splice: Splice) -> None:
        if splice.position < splice.end:
            self._follow(splice)
        else:
            self._finish(splice)

    def _run(self, splice: Splice, start: Start, pace: Pace) -> None:
        self._start, self._pace, self._whole_ticks = start, pace, not pace.bridge
        anew = not splice.running.rows.chunk.continues
        # With a tuned horizon, a chunk ends with its last whole tick, and is not stretched.
        self._ends_early = self._lockstep and anew and not pace.bridge and bool(self.plan.horizon)
        self._carried, self._planned = splice.running.rows.carried, None
        self._grippers.new_path()
        if splice.running.rows.top_rate != self._top_rate:
            self._take_up(splice.running.rows.top_rate)
        self._enter(splice, splice.position)
        self.tracker.new_path()
        if self.tracker.lead and anew:
            self.tracker.lead.drop()
        self._follow(splice, anew=anew)

    def _enter(self, splice: Splice, position: float) -> None:
        chunk = splice.running.rows.chunk
        chunk.fate, chunk.covered = Fate.RUNNING, splice.running.covered(position)
        self.inconsistency = chunk.inconsistency

    def _finish(self, splice: Splice) -> None:
        """The running chunk is at its end: the waiting one takes its place."""
        self.queue.finish()
        if splice.waiting:
            self._splice = splice = Splice(splice.path, splice.position, splice.waiting)
            self._enter(splice, position := self.governor.position)
            if position > splice.running.start:
                splice.running.rows.chunk.observed_at = None
            if position >= splice.end:
                self._finish(splice)
        else:
            self._splice, self._heading = None, splice.path.steps[splice.end - 1]
            part = splice.running
            self._owed = part.rows.chunk.continues and (part.end >= part.last or not self._lockstep)

    def _follow(self, splice: Splice, observation: int | None = None, anew: bool = False) -> None:
        """Hand a path that was just laid out to the later stages."""
        pace, running = self._pace, splice.running
        if not (pace.overlap or pace.batch or splice.waiting or running.rows.chunk.continues):
            observation = running.horizon
        plan, lead, moves = self.plan, self.tracker.lead, splice.path.steps
        cut = round(self.governor.position - splice.position)
        self._grippers.cut(cut)
        if lead and plan.tracks:
            if not (self._planned and self._planned.tracks):
                cut = 0
                lead.set_out(int(splice.position), anew)
            moves = lead.follow(splice.path, cut)
        now = Situation(
            splice.position,
            self.periods,
            self._grippers.since(self._clock),
            observation,
            pace.latency,
            pace.fed_stride,
            moves,
            plan.tracks,
            self._least_easing,
        )
        self._splice, self._planned, self._observation = splice, plan, observation
        self._lay_out_after = splice.short_after(self._sight(pace))
        self.governor.follow(splice, Envelope(splice.path, plan.caps, now))
        self.tracker.follow(splice)

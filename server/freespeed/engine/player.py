"""Takes each checked chunk through the other stages: enter, envelope, governor, tracker.

Its only measure of time is the tick.
"""

import math
from collections import Counter

import numpy as np
from msgspec.structs import replace

from freespeed.engine.dial import Dial
from freespeed.engine.governor import Governor
from freespeed.engine.grippers import Grippers
from freespeed.engine.lead import Lead
from freespeed.engine.learner import Learner
from freespeed.engine.marks import Mark, Move
from freespeed.engine.queue import Queue
from freespeed.engine.ramp import RAMP_SECONDS
from freespeed.engine.schedule import STOP_AND_WAIT, Schedule
from freespeed.engine.sent import Sent
from freespeed.engine.supervisor import Supervisor
from freespeed.engine.tracker import Tracker
from freespeed.motion import splice as splices
from freespeed.motion.chunk import Chunk, Fate
from freespeed.motion.profile_fields import MAX_ROWS
from freespeed.motion.rates import MAX_RATE, MIN_RATE
from freespeed.motion.rules import Rule
from freespeed.motion.rules.envelope import TINY, Envelope, LimitedBy, Situation
from freespeed.motion.space import Array, Row, Space
from freespeed.motion.splice import Start, Terms
from freespeed.motion.splice.grippers import GripperHistory, first_grasp
from freespeed.motion.splice.layout import Splice

_SIGHT_ROWS = 64
_SIGHT_SECONDS = 0.5
_HASTY_STRIDE, _SETTLING_PERIODS = 1.3, 2
_TOO_SUDDEN = "a grasp came too suddenly at this speed, so the policy is asked again"


class Player:
    """Plays the queue. A RefusalError from any method leaves it as it was."""

    def __init__(self, space: Space, rule: Rule, rate: float) -> None:
        self.space = space
        self.queue, self.supervisor, self.learner = Queue(), Supervisor(space), Learner(space)
        self.governor, self.tracker = Governor(rule.stride(rate)), Tracker(space)
        self.dial = Dial(rule, self.learner, rate)
        self.schedule: Schedule = STOP_AND_WAIT
        self.inconsistency, self.mended = 0.0, Counter[str]()
        self._planned = self.dial.plan
        """The one that the envelope was made for."""
        self._lead = Lead(space, self._planned.robot, self.tracker)
        self._observation: int | None = None
        self._splice: Splice | None = None
        self._at: Row = space.neutral
        """The path's own action at the cursor."""
        self._start: Row = space.neutral
        """The action that the path's first command follows, which may be ahead of that."""
        self._lay_out_after = math.inf
        self._heading: Array | None = None
        self._whole_ticks, self._awaits_reply = True, False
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
        """The last action, or where a first chunk is to set out from."""
        return self.tracker.last or (self._start if self._splice else None)

    @property
    def mark(self) -> Mark:
        """How far the commands have come."""
        tracker = self.tracker
        action, sent = tracker.sent if tracker.last or tracker.braking else None, self.sent
        stride = self.governor.stride
        return Mark(self.position, self._grippers.log, sent.count, sent.total, action, stride)

    @property
    def trailing(self) -> bool:
        """Whether commands must still go out once the cursor has stopped."""
        late = self._grippers.late and self._ended
        return self.tracker.trailing or late or self._way_back is not None

    @property
    def awaits_arm(self) -> bool:
        """Whether no chunk may start, because the targets have yet to settle on a blocked arm."""
        return bool(self.supervisor.block and self.supervisor.block.goal)

    def set_clock(self, periods: float, lockstep: bool) -> None:
        """A tick lasts that many policy periods. In lockstep, time stands still for a chunk."""
        self.periods, self._lockstep, self.sent = periods, lockstep, Sent(self.space, periods)
        self.learner.forget()
        self.tracker.set_clock(periods, lockstep)
        ticks = int(RAMP_SECONDS * self.space.profile.hz / periods + TINY)
        self.governor.set_clock(periods, max(1, ticks - self.tracker.tail))

    def set_rate(self, rate: float, ceiling: float) -> None:
        """Ramp to the lower of the operator's `rate` and the limits', from the next tick on."""
        stride = 0.0
        if rate and ceiling:
            self.dial.set(rate, ceiling)
            stride = self.dial.stride
        if stride != self.governor.rate:
            braking = self.tracker.inertia.braking_ticks if self.tracker.inertia else 0.0
            self.governor.set_rate(stride, braking)
            if self._splice:
                self.governor.plan()

    def new_episode(self) -> None:
        """Forget what the commands did so far."""
        self._take_up(top_rate=1.0)
        self.position = 0.0
        """Source steps covered in this episode."""
        self._clock, self._corrected = 0.0, np.zeros(self.space.width)
        self._grippers, self.sent = Grippers(self.space), Sent(self.space, self.periods)
        self.lose_sight()

    def lose_sight(self) -> None:
        """The robot may be anywhere, and must be measured again."""
        self.supervisor.forget()
        self.learner.forget()
        if self.tracker.last is None:  # Otherwise the next hold would send what waits.
            self._grippers.drop()
        self.sent.settle()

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
        assert self.queue.running is not None
        self._run(self._begin(self.queue.running), STOP_AND_WAIT)
        self._awaits_reply = False

    def join_waiting(self) -> None:
        """Look ahead into a chunk that was waiting before the running one started."""
        if self.queue.waiting:
            self._join(self.queue.waiting)

    def switch(self, chunk: Chunk, observed: Mark, schedule: Schedule) -> None:
        """Switch at once to a reply whose observation was made at `observed`."""
        if (row := self._sudden_grasp(chunk, observed, schedule)) is not None:
            if row < self.position - observed.position + 1:
                chunk.discard(_TOO_SUDDEN)
                self.discard(_TOO_SUDDEN)
                return
            chunk.rows, chunk.horizon = chunk.rows[:row], min(chunk.horizon, row)
        entered = (
            self._enter(chunk, observed, schedule) if self.dial.rule.live else self._begin(chunk)
        )
        if entered is None:
            chunk.discard("a gripper changed after its observation")
            return
        self.queue.finish()
        self.queue.put(chunk)
        self._run(entered, schedule)
        self._awaits_reply = self._lockstep
        easing = round(self._planned.easing_seconds * self.space.profile.hz)
        if (row := schedule.batch_end(self.governor, self._horizon, easing)) is not None:
            self._observation = row
            self.governor.observe_at(row)

    def reply_due(self, up_to_date: bool) -> bool:
        """Whether the chunk that is under way has come to where the policy is asked again."""
        return self.started and self.schedule.due(self.governor, self._horizon, up_to_date)

    def horizon_row(self) -> Row:
        """The action at the horizon of the chunk that is under way."""
        assert self._splice is not None
        return self._splice.ending(self.governor.position)[1]

    def end_at_horizon(self) -> None:
        """Give up the rows that were to bridge a late reply: none is coming."""
        splice, governor, self._awaits_reply = self._splice, self.governor, False
        if splice and not splice.waiting:
            braked = governor.position + 2 * max(0.0, governor.stride - 1)
            braked += max(0.0, governor.stride - 1) * self._planned.robot.model.lags.max(initial=0)
            end = max(splice.running.horizon, math.ceil(braked))
            splice = splice.ending_at(min(splice.end, end))
            self._go_on(splice.laid_out(governor.position, self._sight(self.schedule)))

    def drop_waiting(self, why: str) -> None:
        """Take the waiting chunk out of the queue."""
        self.queue.drop_waiting(why)
        if self._splice and self._splice.waiting:
            self._join(None)

    def discard(self, why: str) -> None:
        """Empty the queue."""
        self.queue.clear(why)
        self._splice, self._heading = None, None
        self.governor.rest()

    # Ticks

    def advance(self) -> Move | None:
        """One tick on the chunk that is under way. None if a pause has come to rest.

        A move without an action means that the cursor waits for the arm.
        """
        splice, last, governor, tracker = self._splice, self.last, self.governor, self.tracker
        assert splice is not None
        assert last is not None
        if governor.position > self._lay_out_after:
            self._follow(splice := splice.laid_out(governor.position, self._sight(self.schedule)))
        if (plan := self.dial.plan) is not self._planned:
            self._follow(splice := replace(splice, position=governor.position), self._observation)
        governor.touch(self._contact)
        action = before = self._at

        # Quoted, or the annotation would be built anew on every tick.
        def fit(begin: float, end: float) -> "tuple[float, LimitedBy | None]":
            nonlocal action
            action = tracker.command(begin, end)
            excess = tracker.excess(before, action, end > int(begin) + 1, governor.slow_rate)
            if excess > 1 + TINY:
                return 1 / excess, None
            share = self.supervisor.share(before, action) if self.space.targets else 1.0
            return share, LimitedBy.FOLLOWING

        stretch = governor.advance(fit, self._whole_ticks)
        if stretch is None:
            return None
        if stretch.end == stretch.begin:
            return Move(None, limited_by=stretch.limited_by)
        part, row, length = splice.running, math.ceil(stretch.end) - 1, stretch.end - stretch.begin
        part.rows.chunk.covered, part.rows.chunk.observed_at = part.covered(stretch.end), None
        self.position += (covered := length * part.rows.source_steps)
        self._grippers.enter(
            splice.path, row, self._clock, plan.travel_seconds * self.space.profile.hz
        )
        limited_by = stretch.limited_by
        if limited_by is LimitedBy.NONE and part.rows.shortened(row - part.start):
            limited_by = LimitedBy.STEP
        if limited_by is LimitedBy.NONE and self.dial.limited:
            limited_by = LimitedBy.LIMIT
        led, step = self._lead.command(last, before, action, stretch.begin, governor, self._fits)
        if stretch.end >= part.end:
            self._finish(splice)
        self._at = action
        sent = self._send(tracker.send(led, step, stretch.end, governor.slow_rate), step)
        worth = length * part.rows.worth(row - part.start)
        return Move(sent, covered / self.periods, worth, limited_by)

    def rest(self) -> Row | None:
        """Let a tick pass in which the cursor stands still. Returns its action."""
        self.governor.rest()
        if (goal := self._way_back) and (last := self.tracker.last):
            return self._come_back(last, goal)
        if self._splice:
            self._lead.coast()
        action = self.tracker.coast(self.governor.slow_rate)
        return self._send(action, [0.0] * self.space.width, resting=True)

    def restart_from_rest(self) -> None:
        """The robot has stood still between two ticks, so it must gather speed again."""
        self.governor.rest()
        self.tracker.halt()
        self.sent.settle()
        self.learner.forget()
        if self._splice:
            self._follow(replace(self._splice, position=self.governor.position), self._observation)

    def _come_back(self, last: Row, goal: Row) -> Row | None:
        """The targets go toward a blocked arm, as fast as a step may."""
        space, slow_rate = self.space, self.governor.slow_rate
        size = space.size(space.gap(last, goal), self.periods, slow_rate)
        action = space.between(last, goal, 1 / max(1.0, size))
        step = space.step(last, action)
        sent = self._send(self.tracker.send(action, step, None, slow_rate), step)
        self.sent.settle()
        self.learner.forget()
        return sent

    def _send(self, action: Row | None, step: Row, resting: bool = False) -> Row | None:
        self._clock += self.periods
        self.sent.add(step)
        if not (action and self.space.grippers):
            return action
        # A hold moves no gripper, even if a new rate has shortened the wait.
        wait = math.inf if resting and self._grippers.late else self.dial.wait
        wait = 0.0 if self._ended else wait
        self.tracker.sent = self._grippers.delay(action, self.position, wait, self._clock)
        return self.tracker.sent

    def _fits(self, before: Row, action: Row, step: Row) -> bool:
        if self.space.size(step, self.periods, self.governor.slow_rate) > 1 + TINY:
            return False
        return not self.space.targets or self.supervisor.share(before, action) >= 1

    @property
    def _way_back(self) -> Row | None:
        """The place near a blocked arm that the targets have yet to reach."""
        block, last = self.supervisor.block, self.tracker.last
        return block.goal if block and last and block.goal != last and self.governor.rate else None

    @property
    def _ended(self) -> bool:
        """Whether the cursor is stopping, or has no rows to go on with before time does."""
        return not self.governor.rate or not (self.queue.running or self._awaits_reply)

    @property
    def _horizon(self) -> int:
        assert self._splice is not None
        running = self._splice.running
        if self.dial.wait and self._grippers.under_way(self._clock):
            return self._splice.end  # The policy has never seen fingers so far out of step.
        return min(running.horizon, self._splice.end, max(0, running.start + self._look_after))

    @property
    def _drifts(self) -> bool:
        """No servo takes back the error of increments that are led or wait. The policy must."""
        return bool(self.space.increments and (self.dial.plan.robot.columns or self.dial.wait))

    @property
    def _contact(self) -> float:
        return self.learner.contact if self._planned.robot.columns else MAX_RATE

    def _take_up(self, top_rate: float) -> None:
        """The rows that run from now on have that top rate."""
        self.dial.top_rate = top_rate
        self.governor.take_up(self.dial.stride)

    def _sight(self, schedule: Schedule) -> int:
        """The rows to look ahead to: enough to brake, to guard a grasp and to ask in time."""
        if self._lockstep:  # No tick has a deadline, and a batch may have any length.
            return math.ceil(MAX_ROWS / MIN_RATE)
        periods = schedule.latency + 2 * self.periods
        return _SIGHT_ROWS + math.ceil(_SIGHT_SECONDS * self.space.profile.hz + MAX_RATE * periods)

    def _begin(self, chunk: Chunk) -> splices.Entered:
        space, start, sight = self.space, self.start_for(chunk), self._sight(STOP_AND_WAIT)
        splice = splices.begin(space, chunk, start, self.dial.rule, self.dial.grid_rate, sight)
        state = self.sent.state(self.dial.plan.robot, self.sent.count)
        return splices.Entered(splice, start.last, start.last, np.zeros(space.width), state)

    def _sudden_grasp(self, chunk: Chunk, observed: Mark, schedule: Schedule) -> int | None:
        """The row of a late reply's grasp, if increments are too fast to slow down for it.

        They would drift off the place while the fingers close. So they stop short of that row, and
        the policy looks again.
        """
        stride, last = self.governor.stride, self.tracker.last
        if not (last and schedule.latency and stride > _HASTY_STRIDE and self._drifts):
            return None
        near = math.ceil(self.position - observed.position + _SETTLING_PERIODS * stride)
        return first_grasp(self.space, chunk.rows[:near], last, self._history(observed))

    def _history(self, observed: Mark) -> GripperHistory:
        settled = self._clock - self.dial.plan.travel_seconds * self.space.profile.hz
        return GripperHistory(observed.grippers, self._grippers.log, settled)

    def _enter(self, chunk: Chunk, observed: Mark, schedule: Schedule) -> splices.Entered | None:
        plan, sent, start = self.dial.plan, self.sent, self.start_for(chunk)
        since = sent.since(observed, self.mark, plan.robot, self._corrected)
        history = self._history(observed)
        behind = self.supervisor.is_behind(start.last)
        ahead = self.tracker.last is not None or self.supervisor.resting is not None
        # In lockstep at 1× or less, the policy gets exactly what it would get without us.
        exact = self._lockstep and self.dial.rate <= 1
        catch_up = behind or (ahead and not exact and not self.learner.touching)
        terms = Terms(schedule.bridge, self._sight(schedule), catch_up, behind or self._lockstep)
        return splices.reply(self.space, plan.robot, chunk, start, since, history, terms)

    def _join(self, chunk: Chunk | None) -> None:
        if self._splice and self.dial.rule.live:
            sight = self._sight(self.schedule)
            self._go_on(splices.join(self._splice, self.governor.position, chunk, sight))
            self._whole_ticks = False

    def _go_on(self, splice: Splice) -> None:
        if splice.position < splice.end:
            self._follow(splice)
        else:
            self._finish(splice)

    def _run(self, entered: splices.Entered, schedule: Schedule) -> None:
        splice, rows = entered.splice, entered.splice.running.rows
        self.schedule, self._whole_ticks = schedule, not schedule.bridge
        self._start, self._at, self._corrected = entered.last, entered.anchor, rows.corrected
        if rows.top_rate != self.dial.top_rate:
            self._take_up(rows.top_rate)
        self._note_running(splice, splice.position)
        self.tracker.new_path(entered.last)
        self._planned = plan = self.dial.plan
        self._lead.set_out(plan.robot, entered.state, int(splice.position), entered.offset.tolist())
        self.governor.position = splice.position
        if not self._grippers.log.grips and self.learner.would_close(splice.path.point(1)):
            self._grippers.busy_until = self._clock + plan.travel_seconds * self.space.profile.hz
        self._follow(splice)
        self._look_after = schedule.look_after(splice) if self._drifts else rows.count

    def _note_running(self, splice: Splice, position: float) -> None:
        chunk = splice.running.rows.chunk
        chunk.fate, chunk.covered = Fate.RUNNING, splice.running.covered(position)
        self.inconsistency = chunk.inconsistency
        self.mended += chunk.mended

    def _finish(self, splice: Splice) -> None:
        """The running chunk is at its end: the waiting one takes its place."""
        self.queue.finish()
        if splice.waiting:
            self._splice = splice = Splice(splice.path, splice.position, splice.waiting)
            self._note_running(splice, position := self.governor.position)
            if position > splice.running.start:
                splice.running.rows.chunk.observed_at = None
            if position >= splice.end:
                self._finish(splice)
        else:
            self._splice, self._heading = None, splice.path.steps[splice.end - 1]

    def _follow(self, splice: Splice, observation: int | None = None) -> None:
        """Hand a path that was just laid out to the later stages."""
        schedule, plan, row = self.schedule, self.dial.plan, int(self.governor.position)
        if plan is not self._planned:
            # From here on, the policy means the robot to go on as now, but at 1×.
            state = self.sent.state(plan.robot, self.sent.count) / max(1.0, self.governor.stride)
            self._lead.set_out(plan.robot, state, row)
        moves, lead_fits = self._lead.follow(splice, row, self.sent)
        now = Situation(
            position=splice.position,
            periods=self.periods,
            fingers_busy=self._grippers.busy_for(self._clock, self.periods),
            next_observation=schedule.observation(splice) or observation,
            latency=schedule.latency and schedule.latency + self.periods,
            fed_stride=schedule.fed_stride,
            moves=moves,
            lead_fits=lead_fits,
            contact=self._contact,
        )
        self._splice, self._planned, self._observation = splice, plan, observation
        self._lay_out_after = splice.short_after(self._sight(schedule))
        brakes = not self._lockstep or schedule.overlaps
        self.governor.follow(splice, Envelope(splice.path, plan.caps, now), brakes)
        self.tracker.follow(splice, brakes)

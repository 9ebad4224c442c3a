"""The queue of chunks, and the motion that each tick takes from it."""

import math
from operator import add, sub

from msgspec import Struct

from freespeed.engine import course as courses
from freespeed.engine.chunk import Chunk, Fate
from freespeed.engine.course import Course
from freespeed.engine.grippers import Grippers
from freespeed.engine.ramp import Ramp
from freespeed.motion.guarded import GUARD_AFTER, Guarded, Limiter, Situation, Strides
from freespeed.motion.rules import Rule
from freespeed.motion.space import Array, Row, Space
from freespeed.motion.splice import outdated


class Move(Struct, frozen=True):
    """The motion of one tick."""

    action: Row
    stride: float
    worth: float
    """The source steps' worth of motion in it. Only the paper's rescaling sets it apart from the
    source steps covered."""
    limiter: Limiter


class Mark(Struct, frozen=True):
    """How far the commands had come at some moment."""

    odometer: float
    grippers: Grippers
    travel: Row
    """The sum of the actions, which means something for increments and velocities."""


class Pace(Struct, frozen=True):
    """How to run a reply."""

    overlap: bool
    """Whether the next request goes out before the chunk ends."""
    bridge: int = 0
    """How many rows past the horizon may run while the next reply is late."""
    ceiling: float = math.inf
    """The highest stride."""
    lead: float = 0.0
    """With overlap, the seconds from an observation to its chunk."""
    batch: float = 0.0
    """If the driver observes only after a batch of commands, the policy periods in one."""


STOP_AND_WAIT = Pace(overlap=False)


class Player:
    """Runs one chunk while at most one waits. Its only measure of time is the tick."""

    def __init__(self, space: Space, rule: Rule, rate: float) -> None:
        self.space, self.rule, self.rate = space, rule, rate
        self.set_clock(1.0, seamless=False)
        self.running: Chunk | None = None
        self.waiting: Chunk | None = None
        self.last: Row | None = None
        """The last action, if the robot is known to be there."""
        self.odometer = 0.0
        """Source steps covered in this episode."""
        self.inconsistency = 0.0
        self._grippers = Grippers()
        self._course: Course | None = None
        self._heading: Array | None = None
        self._clock = 0.0
        self._stride = 0.0
        self._travel = [0.0] * space.width
        self._pace = STOP_AND_WAIT
        self._ramp: Ramp | None = None
        self._moving_rate = rate

    @property
    def started(self) -> bool:
        """Whether a chunk is under way."""
        return self._course is not None

    @property
    def moving(self) -> bool:
        """Whether the last tick moved and the next one has rows to go on with."""
        return self._stride > 0 and self.running is not None

    @property
    def mark(self) -> Mark:
        """How far the commands have come."""
        return Mark(self.odometer, self._grippers, self._travel)

    def set_clock(self, periods: float, seamless: bool) -> None:
        """A tick lasts that many policy periods.

        If `seamless`, time stands still for the next chunk, so that the queue cannot run dry.
        """
        self.periods, self.seamless = periods, seamless

    def periods_left(self) -> tuple[float, float]:
        """The policy periods until the horizon, and until the rows end or braking starts."""
        assert self._course is not None
        cursor = self._course.cursor
        end = cursor.end
        while end and cursor.limiters[end - 1] is Limiter.QUEUE:
            end -= 1
        return cursor.periods_to(min(self._course.horizon, cursor.end)), cursor.periods_to(end)

    def queue(self, chunk: Chunk) -> bool:
        """Run `chunk` next. Returns whether it replaced a waiting one."""
        if self.running is None:
            self.running = chunk
            return False
        if self._course and not self._course.plan:
            self._follow(courses.join(self._course, chunk))
        replaced, self.waiting = self.waiting, chunk
        if replaced:
            replaced.discard("a newer chunk replaced it")
        return replaced is not None

    def start(self, state: Row | None) -> None:
        """Set out on the running chunk, from the last action or else from the measured `state`.

        A RefusalError leaves the queue as it was.
        """
        chunk = self.running
        assert chunk is not None
        anchor = self._anchor(chunk, state)
        if isinstance(self.rule, Guarded):
            course = courses.start(self.space, chunk, anchor, self._grippers.levels, self._heading)
        else:
            course = courses.start_planned(self.space, chunk, anchor, self.rule, self._moving_rate)
        self._pace = STOP_AND_WAIT
        self._run(chunk, course)

    def join_waiting(self) -> None:
        """Look ahead into a chunk that was waiting before the running one started."""
        if self.waiting and self._course and not self._course.plan:
            self._follow(courses.join(self._course, self.waiting))

    def splice(self, chunk: Chunk, state: Row | None, observed: Mark, pace: Pace) -> None:
        """Switch at once to a reply whose observation was made at `observed`."""
        anchor = self._anchor(chunk, state)
        if isinstance(self.rule, Guarded):
            chunk.skip = self.odometer - observed.odometer
            end = min(len(chunk.rows), max(chunk.horizon, math.ceil(chunk.skip)) + pace.bridge)
            span = GUARD_AFTER * self.space.profile.hz
            history = self._grippers.since(observed.grippers, self._clock, span)
            if outdated(self.space, chunk.rows, chunk.skip, history):
                chunk.discard("a gripper changed after its observation")
                return
            travelled = list(map(sub, self._travel, observed.travel))
            for column in self.space.velocities:
                travelled[column] *= self.periods
            # In lockstep at 1× or less, the policy gets exactly what it would get without us.
            catch_up = self.last is not None and (self.rate > 1 or not self.seamless)
            course = courses.spliced(self.space, chunk, anchor, history, travelled, end, catch_up)
        else:
            course = courses.start_planned(self.space, chunk, anchor, self.rule, self._moving_rate)
        if self.running:
            self.running.fate = Fate.DONE
        self._pace, course.alone = pace, not pace.bridge
        self._run(chunk, course)
        if pace.batch and isinstance(self.rule, Guarded):
            # The policy is asked again after the last whole batch before the horizon.
            batches = max(1, int(self.periods_left()[0] / pace.batch + 1e-9))
            calm = min(pace.batch, round(self.rule.calm * self.space.profile.hz))
            course.look = course.cursor.row_after(batches * pace.batch - calm) + int(calm)
            if self.rate > 1 or self._ramp:  # At 1× or less there is nothing to ease off from.
                self._follow(course)

    def end_at_horizon(self) -> None:
        """Give up the rows that were to bridge a late reply: none is coming."""
        course = self._course
        if course and course.joined is None:
            cursor = course.cursor
            braking = 2 * max(0.0, self._stride - 1)
            cursor.end = min(cursor.end, max(course.horizon, math.ceil(cursor.position + braking)))
            if cursor.position < cursor.end:
                self._follow(course)
            else:
                self._next(course, cursor.end - 1)

    def set_rate(self, rate: float) -> None:
        """Ramp to `rate` from the next tick on."""
        before, self.rate = self.rate, rate
        self._moving_rate = rate or self._moving_rate
        if not isinstance(self.rule, Guarded):
            # The paper's rules play their rewritten rows at stride 1, so only a pause ramps.
            before, rate = float(before > 0), float(rate > 0)
        if rate == before:
            return
        if self._stride > 0:
            self._ramp = self._ramp or Ramp(before, self.periods / self.space.profile.hz)
            self._ramp.aim(rate, self._stride)
        if self._course:
            self._follow(self._course)

    def advance(self) -> Move | None:
        """One tick's motion on the chunk that is under way. None if a pause has come to rest."""
        course, chunk = self._course, self.running
        assert course is not None
        assert chunk is not None
        cursor, ramp = course.cursor, self._ramp
        if ramp and not ramp.advance():
            ramp = self._ramp = None
        if not (self.rate or ramp):
            return None
        periods = self.periods
        if course.alone and not ramp:
            periods = cursor.even_share(periods)
        begin = cursor.position
        while True:
            end, self._stride = cursor.reach(periods, ramp)
            action = cursor.path.command(begin, end, self.periods)
            excess = self._excess(action, ramp) if self.space.angle_turns else 0.0
            if excess <= 1 + 1e-12:
                break
            periods *= 0.999 / excess
        cursor.position, self.last = end, action
        row = math.ceil(end) - 1
        covered = worth = end - begin
        limiter = Limiter.RAMP if ramp else cursor.limiters[row]
        if course.plan:
            worth *= course.plan.worth[row]
            covered *= (chunk.horizon + course.zero) / cursor.end
            chunk.covered += covered
        else:
            chunk.covered = (
                end if course.joined is None else min(end, course.horizon)
            ) - course.zero
            for column, levels in cursor.path.levels.items():
                if levels[row + 1] != self._grippers.levels.get(column):
                    self._grippers = self._grippers.sent(
                        cursor.path.levels_at(row + 1), self._clock
                    )
        self.odometer += covered
        if self.space.still:
            self._travel = list(map(add, self._travel, action))
        self._clock += self.periods
        if end >= (cursor.end if course.joined is None else course.horizon):
            self._next(course, row)
        return Move(action, covered / self.periods, worth, limiter)

    def rest(self) -> None:
        """Let a tick pass without motion."""
        self._clock += self.periods
        self._stride, self._ramp = 0.0, None

    def restart_from_rest(self) -> None:
        """The robot has stood still between two ticks, so it must gather speed again."""
        self._stride, self._ramp = 0.0, None
        if self._course:
            self._follow(self._course)

    def drop_waiting(self, why: str) -> None:
        """Take the waiting chunk out of the queue."""
        assert self.waiting is not None
        self.waiting.discard(why)
        self.waiting = None

    def discard(self, why: str) -> None:
        """Empty the queue."""
        for chunk in (self.running, self.waiting):
            if chunk:
                chunk.discard(why)
        self.running = self.waiting = self._course = self._heading = None
        self._stride, self._ramp = 0.0, None

    def new_episode(self) -> None:
        """Forget where the robot is and what its grippers did."""
        self.last, self._grippers = None, Grippers()
        self.odometer = self._clock = 0.0
        self._travel = [0.0] * self.space.width

    def _anchor(self, chunk: Chunk, state: Row | None) -> Row:
        if self.last is not None:
            return self.last
        # Never the measured gripper: fingers blocked by an object read as partly open.
        anchor: Row = chunk.rows[int(chunk.skip)].tolist()
        for column in self.space.targets:
            assert state is not None
            anchor[column] = state[column]
        return anchor

    def _run(self, chunk: Chunk, course: Course) -> None:
        self.running, self.inconsistency = chunk, chunk.inconsistency
        chunk.fate, chunk.covered = Fate.RUNNING, course.cursor.position - course.zero
        self._follow(course)

    def _next(self, course: Course, row: int) -> None:
        """The running chunk is at its end: the waiting one takes its place."""
        assert self.running is not None
        self.running.fate = Fate.DONE
        chunk = self.running = self.waiting
        self.waiting, cursor = None, course.cursor
        if chunk and course.joined is not None:
            course.zero, course.horizon, course.joined = course.joined, cursor.end, None
            self.inconsistency = chunk.inconsistency
            chunk.fate, chunk.covered = Fate.RUNNING, cursor.position - course.zero
            if cursor.position >= cursor.end:
                self._next(course, row)
        else:
            self._course, self._heading = None, cursor.path.steps[row]

    def _follow(self, course: Course) -> None:
        """Work out the strides along `course`, for the rate and for a ramp that is under way."""
        self._course = course
        strides = self._strides(course, self.rate)
        course.cursor.set_strides(strides)
        if ramp := self._ramp:
            fastest = strides if ramp.top == self.rate else self._strides(course, ramp.top)
            ramp.envelope = fastest.values

    def _strides(self, course: Course, rate: float) -> Strides:
        cursor = course.cursor
        count = len(cursor.path.rows)
        if not rate:
            return Strides([0.0] * count, [Limiter.RAMP] * count)
        if course.plan:
            limiters = [Limiter.STEP if cut else Limiter.NONE for cut in course.plan.shortened]
            return Strides([1.0] * count, limiters)
        assert isinstance(self.rule, Guarded)
        span = self.rule.settling(self.space.profile.hz, self.periods)
        settling = max(self._grippers.settling(self._clock, span).values(), default=0.0)
        assert self.running is not None
        waits = course.joined is None and not (self._pace.overlap or self.running.continues)
        look = course.look if self._pace.batch else course.horizon
        situation = Situation(
            row=int(cursor.position),
            stride=self._stride,
            replan=look if waits else None,
            lead=self._pace.lead,
            stop=None if self.seamless else cursor.end,
            guarded_until=cursor.position + settling if settling > 1e-9 else 0.0,
            ceiling=self._pace.ceiling,
            periods=self.periods,
        )
        return self.rule.strides(cursor.path, rate, situation)

    def _excess(self, action: Row, ramp: Ramp | None) -> float:
        """The size of the action's angle increments against their limits.

        Rotations that are each inside a limit on every axis can compose to one slightly outside.
        """
        slow = self.rate < 1 and not ramp and isinstance(self.rule, Guarded)
        excess = 0.0
        for is_velocity, max_step, top_step in self.space.angle_limits:
            size = max_step.size(action)
            if slow:
                size = max(size, top_step.size(action) / self.rate)
            excess = max(excess, size if is_velocity else size / self.periods)
        return excess

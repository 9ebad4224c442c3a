"""A state machine that throws every kind of event at the engine, on a fake clock.

python -m tests.engine.machine --ticks 10000000
"""

import argparse
import dataclasses
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)
from msgspec.structs import replace

from freespeed.engine import events
from freespeed.engine.driver import Driver
from freespeed.engine.engine import Engine
from freespeed.engine.learnt import Evidence
from freespeed.engine.state import Hold
from freespeed.motion.refusal import Reason, RefusalError
from freespeed.motion.rules.envelope import LimitedBy
from freespeed.service.stored_state import NOTHING, Stored
from tests.engine import promises
from tests.engine.promises import Known, Run, Source, Tick
from tests.engine.robots import Arm
from tests.engine.worlds import (
    as_sent,
    pick,
    random_profile,
    random_rows,
    random_state,
    staying,
    with_response,
)

SEEN = promises.CHECKED
"""What the runs so far have come across."""


class Stream(RuleBasedStateMachine):
    """Plays policy, driver and operator, and keeps its own account of what may happen."""

    modelled = False

    @initialize(world=st.integers(0, 2**32))
    def start(self, world):
        self.rng = rng = np.random.default_rng(world)
        self.profile = random_profile(rng)
        if self.modelled:
            self.profile = with_response(rng, self.profile)
        self.engine = Engine(self.profile)
        self.space, self.targets = self.engine.space, self.engine.space.targets
        self.now, self.rate, self.episode, self.sequence = 0.0, 1.0, 1, 0
        self.paused, self.dial, self.stored = False, 1.0, NOTHING
        self.limits, self.after_restart = {}, {}
        self.arm = Arm.random(rng, self.profile, random_state(rng, self.profile))
        self.state = np.array(self.arm.measure())
        self.driver = self.last = self.ticked_at = self.live = None
        self.origins, self.unacknowledged, self.was_moved = [], [], True
        """The commands that the next may step from, unless the arm was moved far from them."""
        self.velocity = np.zeros(self.profile.width)
        self.measured = self.serving = self.stays = False
        self.queue, self.mail, self.stale, self.run, self.observed = {}, [], [], [], {}
        self.former, self.calm, self.latency, self.speeds = [], 0, 0.0, []
        self.known, self.summed, self.grips, self.longest = Known(), None, {}, []
        self.reconnect(paced=False, lockstep=False, ratio=1)
        self.toggle_policy()
        self.set_rate(pick(rng, [1, 2, 4]))

    def handle(self, event):
        return self.engine.handle(self.now, event)

    # The operator and the limits

    @rule(rate=st.sampled_from([0, 0.2, 0.3, 0.5, 1, 1.0001, 1.5, 2, 3, 4]))
    def set_rate(self, rate):
        self.handle(events.SetRate(rate))
        self.paused, self.dial = self.paused or not rate, rate or self.dial
        self.stored = replace(self.stored, **({"rate": rate} if rate else {"paused": True}))
        self.obey()

    @rule()
    def resume(self):
        self.handle(events.Resume())
        self.paused, self.stored = False, replace(self.stored, paused=False)
        self.obey()

    @rule(ticks=st.integers(0, 40), rate=st.sampled_from([0.3, 1, 4]))
    def pause_and_resume(self, ticks, rate):
        self.set_rate(0)
        self.few_ticks(ticks)
        self.set_rate(rate)
        self.few_ticks(ticks % 3)
        self.resume()

    @rule(
        name=st.sampled_from("ab"),
        rate=st.sampled_from([0, 0.05, 0.3, 0.3, 1, 1.5, 4]),
        lease=st.sampled_from([None, 0.15, 1, 4]),
        fallback=st.sampled_from([0, 0.1, 0.5]),
        ticks=st.integers(0, 40),
    )
    def limit(self, name, rate, lease, fallback, ticks):
        self.handle(events.SetLimit(name, rate, lease, fallback if lease else 0))
        self.limits[name] = (rate, self.now + (lease or math.inf), fallback)
        self.after_restart[name] = min(rate, fallback) if lease else rate
        self.obey()
        self.few_ticks(ticks)

    @rule(names=st.sampled_from(["a", "b", "ab", "ab"]))
    def clear_limits(self, names):
        for name in names:
            self.handle(events.ClearLimit(name))
            self.limits.pop(name, None), self.after_restart.pop(name, None)
            self.obey()

    @precondition(lambda self: not self.rate)
    @rule()
    def go_on(self):
        self.clear_limits("ab")
        self.resume()

    @rule()
    def restart(self):
        """The sidecar and the driver die together. Only the bytes of the state file are left."""
        self.lost()
        stored = Stored.decode(self.stored.with_limits(self.engine.rates.limits).encode())
        learnt, self.engine = self.engine.learnt, Engine(self.profile)
        self.handle(stored.recall(()))
        self.handle(events.Remember(learnt))
        self.handle(events.ConnectDriver(self.driver))
        if self.serving:
            self.handle(events.ConnectPolicy())
        self.limits = {name: (rate, math.inf, 0) for name, rate in self.after_restart.items()}
        self.dial, self.episode, self.sequence = min(1, self.stored.rate or 1), 1, 0
        self.obey()
        self.former, self.mail, self.stale, self.origins, self.was_moved = [], [], [], [], True
        SEEN["restarts"] += 1

    def obey(self):
        """Our own account of the lowest source."""
        rate = min([0 if self.paused else self.dial, *(x[0] for x in self.limits.values())])
        if rate and not self.rate:
            self.interrupted()
        elif not rate:
            self.expire_request()
        self.former.append((self.sequence, self.rate))
        self.rate = rate

    @rule(rate=st.sampled_from([None, math.nan, math.inf, -1, 0.19, 4.01]))
    def set_bad_rate(self, rate):
        self.refused(events.SetRate(rate), Reason.BAD_RATE)

    @rule()
    def reset(self):
        self.handle(events.Reset())
        self.episode += 1
        self.interrupted()
        self.last, self.run, self.grips = None, [], {}
        self.velocity *= not self.driver.lockstep

    # The robot

    @rule(
        lag=st.sampled_from([None, 0.05, 0.2, 0.2, 0.8]),
        delay=st.sampled_from([0, 0.1]),
        travel=st.sampled_from([0.1, 0.5, 2]),
        rate=st.sampled_from([0.3, 2, 4, 4]),
    )
    def believe(self, lag, delay, travel, rate):
        """What has been learnt gives way to nothing, or to figures that are not the robot's."""
        figures = (2 * [lag], 2 * [delay], 2 * [1.0], 0, (), (), [travel]) if lag else ()
        figures = [tuple(each) if isinstance(each, list) else each for each in figures]
        self.handle(events.Remember(tuple(Evidence(e.group, *figures) for e in self.engine.learnt)))
        self.calm = 0
        self.set_rate(rate)

    @rule(ticks=st.integers(10, 60))
    def stick(self, ticks):
        self.arm.stuck = True
        self.many_ticks(ticks, self.latency)
        self.submit(continues=False)
        self.arm.stuck = False

    @rule(
        paced=st.booleans(), lockstep=st.booleans(), ratio=st.sampled_from([1, 1, 0.5, 10 / 3, 33])
    )
    def reconnect(self, paced, lockstep, ratio):
        if self.driver:
            self.lost()
            self.refused(events.ConnectDriver(self.driver), Reason.BUSY)
            self.handle(events.DisconnectDriver())
            assert self.handle(events.Tick()) is None
        self.driver = Driver(self.profile.hz * ratio, paced, lockstep and not paced)
        self.handle(events.ConnectDriver(self.driver))

    @rule(seconds=st.sampled_from([0.3, 10.0]))
    def stall(self, seconds):
        """The driver goes quiet, while the sidecar's clock goes on."""
        sent = sum(self.tick(listening=False) for _ in range(12 * self.driver.paced))
        assert sent <= max(1, 0.05 * self.driver.hz + 1e-9)
        self.wait(seconds)
        self.calm = 0
        self.handle(events.Watch())

    def wait(self, seconds):
        self.now += seconds
        self.arm.run(seconds)
        silence = 0 if self.ticked_at is None or self.driver.lockstep else self.now - self.ticked_at
        self.velocity *= silence <= self.driver.expiry
        if silence > self.driver.patience:
            waiting = {c: s for c, s in self.queue.items() if not c.covered and silence < 5}
            self.lost()
            self.queue = waiting
            self.handle(events.Watch())
        if lapsed := [name for name, (_, end, _) in self.limits.items() if self.now >= end]:
            self.limits |= {name: (self.limits[name][2], math.inf, 0) for name in lapsed}
            self.handle(events.Watch())
            self.obey()
            SEEN["lapses"] += 1

    @rule(count=st.integers(1, 12))
    def few_ticks(self, count):
        for _ in range(count):
            self.tick()
        self.judge()

    @rule(count=st.integers(20, 300), latency=st.sampled_from([0, 0.02, 0.1, 0.4, 1.5]))
    def many_ticks(self, count, latency):
        self.latency = latency
        count = math.ceil(count / self.periods)
        for _ in range(count if self.rate and self.serving else count // 10):
            self.tick()
        self.judge()

    # The policy

    @rule()
    def toggle_policy(self):
        if self.serving:
            self.refused(events.ConnectPolicy(), Reason.BUSY)
            self.handle(events.DisconnectPolicy())
            self.expire_request()
            self.calm = 0
        self.serving = not self.serving or self.rng.random() < 0.7
        if self.serving:
            self.handle(events.ConnectPolicy())

    @precondition(lambda self: self.rate and self.serving and not self.driver.lockstep)
    @rule()
    def stay(self):
        """From its third reply on, a policy that says "stay" moves nothing but a braking base."""
        self.stays, replies = True, SEEN["stays"]
        for _ in range(math.ceil(60 / self.periods)):
            self.tick()
            if SEEN["stays"] >= replies + 3 and not self.velocity.any():
                self.few_ticks(math.ceil(1 / self.periods))
                here, led, block = self.last, self.leads, self.engine._player.supervisor.block
                self.few_ticks(math.ceil(10 / self.periods))
                # Commands that lead settle as the model does, and a blocked arm that sags sinks
                # a little way first. Other tests wait for both.
                moved = self.space.top_step.size(self.step(here, self.last))
                assert moved < 1e-6 or led or self.leads or block
                SEEN["rests"] += 1
                break
        self.stays = False

    @rule(continues=st.booleans())
    def submit(self, continues):
        rows, origin = self.plan(self.state), self.state
        event = events.Submit(rows, continues=continues, origin=origin)
        if not self.rate:
            self.refused(event, Reason.PAUSED)
        elif chunk := self.offer(event, origin):
            self.expire_request()
            self.queue[chunk] = Source(rows, origin, math.inf)
            self.observed[chunk] = math.inf if continues else self.now

    @rule(fault=st.sampled_from(["nan", "width", "empty", "episode", "leap", "late"]))
    def submit_bad(self, fault):
        rows, about = as_sent(self.profile, self.plan(self.state), self.state), {}
        if fault == "nan":
            rows[-1, -1] = math.nan
        elif fault == "leap":
            rows[-1] = 2e9
        elif fault == "episode":
            about = {"episode": self.episode - 1}
        elif fault == "late":
            about = {"request": self.stale[-1] if self.stale else 0}
        else:
            rows = rows[:0] if fault == "empty" else np.hstack((rows, rows))
        self.refused(events.Submit(rows, **about))

    # The account

    def plan(self, state):
        count = pick(self.rng, [1, self.profile.horizon, 2 * self.profile.horizon, 40, 40, 80])
        if self.stays:
            return staying(self.profile, count, state)
        return random_rows(self.rng, self.profile, count, state)

    def offer(self, event, origin):
        try:
            sent = replace(event, actions=as_sent(self.profile, event.actions, origin))
            chunk = self.handle(sent).chunk
        except RefusalError as refusal:
            SEEN[refusal.reason.value] += 1
            if refusal.reason is not (Reason.STALE if event.request else Reason.JUMP):
                raise
            return None
        self.calm = 0
        self.longest = [*self.longest[-3:], np.abs(self.space.steps(event.actions)).max(0)]
        assert self.engine.status(self.now).queued_chunks <= 2
        return chunk

    def refused(self, event, reason=None):
        self.handle(events.Watch())
        before = self.engine.status(self.now)._replace(problem="", problem_age=0)
        with pytest.raises(RefusalError) as caught:
            self.handle(event)
        assert reason in (None, caught.value.reason)
        assert self.engine.status(self.now)._replace(problem="", problem_age=0) == before

    def expire_request(self):
        if self.live:
            self.stale.append(self.live)
        self.live = None

    def interrupted(self):
        """From here on, nothing planned so far may run, and someone may move the arm."""
        self.judge()
        self.expire_request()
        self.queue, self.measured, self.calm, self.grips = {}, False, 0, {}
        if self.targets and self.rng.random() < 0.3:
            self.arm.put(random_state(self.rng, self.profile))
            self.was_moved = True

    def lost(self):
        self.origins = self.origins + self.unacknowledged
        self.interrupted()
        self.last, self.ticked_at, self.run, self.unacknowledged = None, None, [], []
        self.velocity *= 0

    def converse(self):
        if request := self.handle(events.Ask()):
            assert self.rate
            assert self.serving
            self.expire_request()
            self.live = request.id
            delay = 0 if self.driver.lockstep else self.latency * self.rng.uniform(0.7, 1.3)
            self.mail.append((self.now + delay, self.now, request, self.state))
        for letter in [letter for letter in self.mail if letter[0] <= self.now]:
            self.mail = [other for other in self.mail if other is not letter]
            _, asked_at, request, origin = letter
            event = events.Submit(rows := self.plan(origin), request.id)
            if request.id != self.live:
                self.refused(event)
                SEEN["late replies"] += 1
                continue
            self.live, skip = None, self.engine.position - request.source_position
            if (chunk := self.offer(event, origin)) and not chunk.why:
                if not self.leads:
                    assert skip - 1e-5 <= chunk.skip <= (math.inf if self.targets else skip + 1e-5)
                self.queue = {chunk: Source(rows, origin, self.corrected_by(chunk, rows, origin))}
                self.known, self.summed = Known(late=self.known.late), None
                travel = Known().after(self.engine.learnt_profile, [1]).travel
                self.queue[chunk].settling = chunk.skip + travel * self.profile.hz + 1
                self.observed = {chunk: asked_at}
                if chunk.covered < chunk.skip - 1e-5:
                    # Gripper changes that were never sent get rows of their own, before the rest.
                    self.queue[chunk].owed = int(chunk.skip) + 1
                SEEN["splices"] += skip > 0
                SEEN["stays"] += self.stays

    def corrected_by(self, chunk, rows, origin):
        """A position past a reply's correction, which is half of its largest steps a row."""
        asked = np.abs(self.space.steps(rows[: min(chunk.horizon, 64)], origin)).max(0)
        # Increments make up for the steps that went out in place of the rows that are skipped.
        way = 2 * math.ceil(chunk.skip) * np.max(self.longest, 0) * self.space.scalable
        needed = max(0.25 * self.profile.hz, (2.5 * way / (asked + 1e-30)).max())
        if self.targets and not self.driver.lockstep:
            longest = np.abs(self.space.steps(rows)).max(0) * self.space.target_mask
            first = rows[int(chunk.skip)]
            ways = [self.space.gap(first, start) for start in (self.state, *self.origins)]
            way = np.abs(ways).max(0) + longest
            needed = max(needed, (2.5 * way / (asked + 1e-30)).max())
        return math.ceil(chunk.skip + needed) + 2 if needed < 60 else 1e9

    def origin_of(self, action):
        """The targets that `action` steps from, and the velocities that the robot has."""
        origins, gap, jump = self.origins.copy(), self.space.gap, self.space.max_jump
        if self.was_moved:
            near = [o for o in origins if not self.measured or jump.size(gap(o, self.state)) < 1.3]
            origins = [self.state, *near]
        origins = origins or [self.state]
        if len(origins) > 1:
            steps = np.array([self.step(origin, action) for origin in origins])
            steps *= self.space.target_mask
            slow = self.space.top_step.sizes(steps) / self.rate if 0 < self.rate < 1 else 0
            origins = [origins[np.maximum(self.space.max_step.sizes(steps), slow).argmin()]]
        return np.where(self.space.velocity_mask, self.velocity, origins[0])

    def step(self, before, action):
        return self.space.step(before, action)

    def tick(self, listening=True):
        self.wait(1 / self.driver.hz)
        if listening:
            self.state, self.unacknowledged = np.array(self.arm.measure()), []
            self.handle(events.Report(self.sequence, self.state, True))
            self.measured = True
            self.converse()
        covered = {chunk: chunk.covered for chunk in self.queue}
        self.handle(events.Watch())
        self.under_way, self.trail = self.engine._player.started, self.engine._player.tracker._trail
        command = self.handle(events.Tick())
        if command is None:
            assert self.driver.lockstep or not listening
            self.calm = 0
            return False
        self.sequence, self.ticked_at = self.sequence + 1, self.now
        assert (command.sequence, command.episode) == (self.sequence, self.episode)
        assert command.rate == (0 if self.paused else self.dial)
        SEEN["ticks"] += 1
        (self.held if command.hold else self.moved)(command, covered)
        return True

    def held(self, command, _):
        SEEN[command.hold.value] += 1
        assert command.stride == 0
        assert (command.hold is Hold.PAUSED) == self.paused
        assert (command.hold is Hold.LIMIT) == (not self.paused and self.rate == 0)
        self.calm = 0
        if command.hold in (Hold.PAUSED, Hold.LIMIT, Hold.STARVED):
            # No value is left waiting for an arm that has stopped.
            assert all(self.last[column] == value for column, value in self.grips.items())
            SEEN["late grips"] += self.known.late and bool(self.grips)
            self.known, self.grips = Known(), {}
        if command.action is None:
            assert self.last is None or self.targets
            assert not self.velocity.any()
        elif self.last is None or (self.targets and not self.rate) or not self.measured:
            # Only to zero a velocity, once: never a target to go on holding.
            assert self.space.velocities or not self.targets
            assert not any(command.action[c] for c in self.space.velocities)
            self.origins = [*self.origins, np.array(command.action)]
        elif not (self.was_moved and self.velocity.any()):  # Else it is where the arm was put.
            # The engine may have begun to brake there before it saw that the driver had stalled.
            places = [self.last, self.state] if self.was_moved else [self.last]
            held = self.space.hold(self.last.tolist())
            assert command.action in [self.space.with_targets(held, x.tolist()) for x in places]
        if self.velocity.any():
            self.note(command, [])

    def moved(self, command, covered):
        assert self.measured or not (self.targets and command.stride)
        left, spans = command.stride * self.periods, []
        for chunk in [chunk for chunk in covered if chunk.covered != covered[chunk]]:
            source, end = self.queue[chunk], round(chunk.covered, 9)
            start = max(covered[chunk], round(end - left, 9))
            left -= end - start
            if source.trusted == math.inf:
                source.trusted = int(start + 1e-6) + 1 + (self.periods < 1)
                self.count_anew(source.rows[: int(start + 1e-6)])
            self.span, self.under_way = (source, start, end), True
            if end > start or not spans:
                spans.append(self.span)
            assert self.now - self.observed.pop(chunk, math.inf) <= 5 or self.driver.lockstep
        assert spans or not command.stride, "the robot moved on a chunk that should be dropped"
        self.queue = {c: s for c, s in self.queue.items() if c.fate.value in ("queued", "running")}
        if spans:
            binary = [g.columns[0] for g in self.profile.groups if g.gripper == "binary"]
            source, row = spans[-1][0], math.ceil(spans[-1][2]) - 1
            self.grips = {
                c: source.rows[row, c]
                for c in binary
                if row >= max(source.trusted, source.settling)
            }
        if any(start < source.owed for source, start, _ in spans):
            self.note(command, [])
            self.judge()
            self.run = []
        else:
            self.note(command, spans)
        self.calm += 1
        SEEN["moves" if spans else "ends of stops"] += 1

    def count_anew(self, skipped):
        """The sum of the increments counts from the start of a chunk that begins to run.

        Averaged commands may still trail the end of the last one.
        """
        if not self.under_way:
            self.summed = skipped.sum(0) + self.trail
        elif self.summed is not None:
            before, _, end = self.span
            self.summed = self.summed - before.rows[: round(end)].sum(0) + skipped.sum(0)

    def note(self, command, spans):
        action, ramp = np.array(command.action), promises.ramp_ticks(self.driver.hz)
        rates = (*(rate for at, rate in self.former if self.sequence - at < ramp), self.rate)
        before = self.origin_of(action)
        tick = Tick(action, before, command.stride, rates, spans, self.sequence, self.calm)
        tick.first, tick.final, tick.state = self.last is None, not self.queue, self.state
        speeds, self.speeds = self.speeds, [g.top_speed for g in self.engine.learnt_profile.groups]
        saturated = command.limited_by is LimitedBy.TOP_SPEED and speeds != self.speeds
        tick.held_back = saturated or command.limited_by in (LimitedBy.FOLLOWING, LimitedBy.BLOCKED)
        tick.known = self.known = self.known.after(self.engine.learnt_profile, rates)
        tick.summed = self.summed = None if self.summed is None else self.summed + action
        tick.following = next((s for s in self.queue.values() if s.trusted == math.inf), None)
        SEEN["led"] += bool(tick.known.led)
        self.run.append(tick)
        # A curve trails the last rows for part of a period.
        if spans and tick.known.led and self.targets and (self.calm + 1) * self.periods >= 1:
            self.judge_on_the_faded_rows(tick)
        self.unacknowledged += [before, action]
        self.velocity = action * self.space.velocity_mask
        self.origins = [action]
        if command.stride or self.last is not None:
            self.last, self.was_moved = action, self.was_moved and not command.stride
        self.arm.take(command.action)

    @property
    def leads(self):
        return self.rate > 1 and bool(self.engine.learnt_profile.modelled)

    @property
    def periods(self):
        return self.profile.hz / self.driver.hz

    def judge_on_the_faded_rows(self, tick):
        """Only the engine knows a reply's targets as its entry has left them."""
        governor = self.engine._player.governor
        splice, end = governor._splice, governor.position
        source = Source(splice.path.rows[: splice.stop], np.array(splice.path.point(0)))
        spans = [(source, max(0.0, end - tick.stride * self.periods), end)]
        tick = dataclasses.replace(tick, spans=spans, following=None, summed=None)
        promises.stop(Run(self.profile, self.periods, [tick]))

    def judge(self):
        if self.run:
            run = Run(self.profile, self.periods, self.run)
            for promise in promises.ALL:
                promise(run)
            self.run = self.run[-math.ceil(0.8 * self.driver.hz) :]


class ModelledStream(Stream):
    """The same, with a response that has nothing to do with the arm."""

    modelled = True


def simulate(ticks, first_seed=0, report=lambda next_seed, seen: None, kind=Stream, wanted=None):
    """Run seeded batches of the machine until the engine has sent that many commands.

    It goes on, up to five times as long, until it has seen the `wanted` counts.
    """
    options = settings(
        max_examples=20,
        stateful_step_count=60,
        deadline=None,
        database=None,
        derandomize=False,
        phases=[Phase.generate],  # The steps are printed; shrinking them would take hours.
        suppress_health_check=list(HealthCheck),
    )
    SEEN.clear()
    number = first_seed
    while SEEN["ticks"] < ticks * (5 if Counter(wanted) - SEEN else 1):
        run_state_machine_as_test(seed(number)(lambda: kind()), settings=options)
        number += 1
        report(number, SEEN)
    return SEEN


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ticks", type=int, default=10_000_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--response", action="store_true")
    arguments = parser.parse_args()
    simulate(
        arguments.ticks,
        arguments.seed,
        lambda n, seen: print(n, dict(seen), flush=True),
        ModelledStream if arguments.response else Stream,
    )

"""A state machine that throws every kind of event at the engine, on a fake clock.

python -m tests.engine.machine --ticks 10000000
"""

import argparse
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from freespeed.engine import events
from freespeed.engine.driver import Driver
from freespeed.engine.engine import Engine
from freespeed.engine.state import Hold
from freespeed.motion.refusal import Reason, RefusalError
from tests.engine import promises
from tests.engine.promises import Run, Source, Tick
from tests.engine.worlds import as_sent, pick, random_profile, random_rows, random_state

SEEN = Counter()
"""What the runs so far have come across."""


class Stream(RuleBasedStateMachine):
    """Plays policy, driver and operator, and keeps its own account of what may happen."""

    @initialize(world=st.integers(0, 2**32))
    def start(self, world):
        self.rng = rng = np.random.default_rng(world)
        self.profile = random_profile(rng)
        self.engine = Engine(self.profile)
        self.targets = [c for g in self.profile.groups if g.targets for c in g.columns]
        self.now, self.rate, self.episode, self.sequence = 0.0, 1.0, 1, 0
        self.pose = random_state(rng, self.profile)
        self.driver = self.last = self.ticked_at = self.live = None
        self.measured = self.serving = False
        self.queue, self.mail, self.stale, self.run = {}, [], [], []
        self.former, self.calm, self.latency = [], 0, 0.0
        self.reconnect(paced=False, lockstep=False, ratio=1)
        self.toggle_policy()

    # The operator

    @rule(rate=st.sampled_from([0, 0.2, 0.3, 0.5, 1, 1.0001, 1.5, 2, 3, 4]))
    def set_rate(self, rate):
        self.engine.handle(self.now, events.SetRate(rate))
        if rate and not self.rate:
            self.interrupted()
        elif not rate:
            self.expire_request()
        self.former.append((self.sequence, self.rate))
        self.rate = rate

    @rule(ticks=st.integers(0, 40), rate=st.sampled_from([0.3, 1, 4]))
    def pause_and_resume(self, ticks, rate):
        self.set_rate(0)
        self.few_ticks(ticks)
        self.set_rate(rate)

    @rule(rate=st.sampled_from([None, math.nan, math.inf, -1, 0.19, 4.01]))
    def set_bad_rate(self, rate):
        self.refused(lambda: self.engine.handle(self.now, events.SetRate(rate)), Reason.BAD_RATE)

    @rule()
    def reset(self):
        self.engine.handle(self.now, events.Reset())
        self.episode += 1
        self.interrupted()
        self.last, self.run = None, []
        self.pose = random_state(self.rng, self.profile)

    # The driver

    @rule(
        paced=st.booleans(), lockstep=st.booleans(), ratio=st.sampled_from([1, 1, 0.5, 10 / 3, 33])
    )
    def reconnect(self, paced, lockstep, ratio):
        if self.driver:
            self.lost()
            self.refused(
                lambda: self.engine.handle(self.now, events.ConnectDriver(self.driver)), Reason.BUSY
            )
            self.engine.handle(self.now, events.DisconnectDriver())
            assert self.engine.handle(self.now, events.Tick()) is None
        self.driver = Driver(self.profile.hz * ratio, paced, lockstep and not paced)
        self.engine.handle(self.now, events.ConnectDriver(self.driver))

    @rule(seconds=st.sampled_from([0.3, 10.0]))
    def stall(self, seconds):
        """The driver goes quiet, while the sidecar's clock goes on."""
        sent = sum(self.tick(listening=False) for _ in range(12 * self.driver.paced))
        assert sent <= max(1, 0.05 * self.driver.hz + 1e-9)
        self.wait(seconds)
        self.calm = 0
        self.engine.handle(self.now, events.Watch())

    def wait(self, seconds):
        self.now += seconds
        silence = 0 if self.ticked_at is None else self.now - self.ticked_at
        if silence > self.driver.patience and not self.driver.lockstep:
            waiting = {c: s for c, s in self.queue.items() if not c.covered and silence < 5}
            self.lost()
            self.queue = waiting
            self.engine.handle(self.now, events.Watch())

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
            self.refused(lambda: self.engine.handle(self.now, events.ConnectPolicy()), Reason.BUSY)
            self.engine.handle(self.now, events.DisconnectPolicy())
            self.expire_request()
            self.calm = 0
        self.serving = not self.serving or self.rng.random() < 0.7
        if self.serving:
            self.engine.handle(self.now, events.ConnectPolicy())

    @rule(continues=st.booleans())
    def submit(self, continues):
        rows, origin = self.plan(self.pose), self.pose
        about = {"continues": continues, "origin": origin.tolist()}
        if not self.rate:
            self.refused(
                lambda: self.engine.handle(self.now, events.Submit(rows, **about)), Reason.PAUSED
            )
        elif chunk := self.offer(rows, origin, about):
            self.expire_request()
            self.queue[chunk] = Source(rows, origin, math.inf)

    @rule(fault=st.sampled_from(["nan", "width", "empty", "episode", "leap", "late"]))
    def submit_bad(self, fault):
        rows, about = as_sent(self.profile, self.plan(self.pose), self.pose), {}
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
        self.refused(lambda: self.engine.handle(self.now, events.Submit(rows, **about)))

    # The account

    def plan(self, pose):
        count = pick(self.rng, [1, self.profile.horizon, 2 * self.profile.horizon, 40, 40, 80])
        return random_rows(self.rng, self.profile, count, pose)

    def offer(self, rows, origin, about):
        try:
            chunk = self.engine.handle(
                self.now, events.Submit(as_sent(self.profile, rows, origin), **about)
            ).chunk
        except RefusalError as refusal:
            SEEN[refusal.reason.value] += 1
            allowed = (Reason.JUMP, Reason.STALE) if "request" in about else (Reason.JUMP,)
            if refusal.reason not in allowed:
                raise
            return None
        self.calm = 0
        assert self.engine.status(self.now).queued_chunks <= 2
        return chunk

    def refused(self, call, reason=None):
        self.engine.handle(self.now, events.Watch())
        before = self.engine.status(self.now)._replace(problem="")
        with pytest.raises(RefusalError) as caught:
            call()
        assert reason in (None, caught.value.reason)
        assert self.engine.status(self.now)._replace(problem="") == before

    def expire_request(self):
        if self.live:
            self.stale.append(self.live)
        self.live = None

    def interrupted(self):
        """From here on, nothing planned so far may run, and the arm may be anywhere."""
        self.judge()
        self.expire_request()
        self.queue, self.measured, self.calm = {}, False, 0
        if self.targets:
            moved = random_state(self.rng, self.profile)
            self.pose = np.where(np.isin(range(len(moved)), self.targets), moved, self.pose)

    def lost(self):
        self.interrupted()
        self.last, self.ticked_at, self.run = None, None, []

    def converse(self):
        if request := self.engine.handle(self.now, events.Ask()):
            assert self.rate
            assert self.serving
            self.expire_request()
            self.live = request.id
            delay = 0 if self.driver.lockstep else self.latency * self.rng.uniform(0.7, 1.3)
            self.mail.append((self.now + delay, request, self.pose))
        for letter in [letter for letter in self.mail if letter[0] <= self.now]:
            self.mail = [other for other in self.mail if other is not letter]
            _, request, origin = letter
            rows, about = self.plan(origin), {"request": request.id}
            if request.id != self.live:
                self.refused(lambda: self.engine.handle(self.now, events.Submit(rows, **about)))  # noqa: B023
                SEEN["late replies"] += 1
                continue
            self.live, skip = None, self.engine.position - request.source_position
            if (chunk := self.offer(rows, origin, about)) and not chunk.why:
                assert skip - 1e-5 <= chunk.skip <= (math.inf if self.targets else skip + 1e-5)
                settled = math.ceil(chunk.skip + 0.25 * self.profile.hz) + 1
                self.queue = {chunk: Source(rows, origin, settled)}
                if chunk.covered < chunk.skip - 1e-5:
                    # Gripper changes that were never sent get rows of their own, before the rest.
                    self.queue[chunk].owed = int(chunk.skip) + 1
                SEEN["splices"] += skip > 0

    def tick(self, listening=True):
        self.wait(1 / self.driver.hz)
        if listening:
            self.engine.handle(self.now, events.Report(self.sequence, self.pose, True))
            self.measured = True
            self.converse()
        covered = {chunk: chunk.covered for chunk in self.queue}
        command = self.engine.handle(self.now, events.Tick())
        if command is None:
            assert self.driver.lockstep or not listening
            self.calm = 0
            return False
        self.sequence, self.ticked_at = self.sequence + 1, self.now
        assert (command.sequence, command.episode) == (self.sequence, self.episode)
        assert command.rate == self.rate
        SEEN["ticks"] += 1
        (self.held if command.hold else self.moved)(command, covered)
        return True

    def held(self, command, _):
        SEEN[command.hold.value] += 1
        assert command.stride == 0
        assert (command.hold is Hold.PAUSED) == (self.rate == 0)
        self.calm = 0
        if command.action is None:
            assert self.last is None or self.targets
        elif self.last is None or (self.targets and not self.rate) or not self.measured:
            # Only to zero a velocity, once: never a target to go on holding.
            assert self.engine.space.velocities or not self.targets
            assert not any(command.action[c] for c in self.engine.space.velocities)
        else:
            assert command.action == self.engine.space.hold(self.last.tolist())

    def moved(self, command, covered):
        assert self.measured or not self.targets
        action, left, spans = np.array(command.action), command.stride * self.periods, []
        for chunk in [chunk for chunk in covered if chunk.covered != covered[chunk]]:
            source, end = self.queue[chunk], round(chunk.covered, 9)
            start = max(covered[chunk], round(end - left, 9))
            left -= end - start
            if source.trusted == math.inf:
                source.trusted = int(start + 1e-6) + 1
            spans.append((source, start, end))
        assert spans, "the robot moved on a chunk that should have been dropped"
        self.queue = {c: s for c, s in self.queue.items() if c.fate.value in ("queued", "running")}
        if any(start < source.owed for source, start, _ in spans):
            self.judge()
            self.run = []
        else:
            ramp = promises.ramp_ticks(self.driver.hz)
            rates = (*(rate for at, rate in self.former if self.sequence - at < ramp), self.rate)
            tick = Tick(action, self.pose, command.stride, rates, spans, self.sequence, self.calm)
            tick.final = not self.queue
            self.run.append(tick)
        self.last = self.pose = action
        self.calm += 1
        SEEN["moves"] += 1

    @property
    def periods(self):
        return self.profile.hz / self.driver.hz

    def judge(self):
        if self.run:
            run = Run(self.profile, self.periods, self.run)
            for promise in promises.ALL:
                promise(run)
            self.run = self.run[-math.ceil(0.25 * self.driver.hz) :]


def simulate(ticks, first_seed=0, report=lambda next_seed, seen: None):
    """Run seeded batches of the machine until the engine has sent that many commands."""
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
    while SEEN["ticks"] < ticks:
        run_state_machine_as_test(seed(number)(lambda: Stream()), settings=options)
        number += 1
        report(number, SEEN)
    return SEEN


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ticks", type=int, default=10_000_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    simulate(arguments.ticks, arguments.seed, lambda n, seen: print(n, dict(seen), flush=True))

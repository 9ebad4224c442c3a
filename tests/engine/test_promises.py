"""Each promise of `guarded`, over random profiles, chunks and rate sequences."""

import itertools
from contextlib import contextmanager
from functools import cache

import numpy as np
import pytest

from freespeed import load_profile
from freespeed.motion.profile_files import validate_profile
from freespeed.motion.rules.envelope import LimitedBy
from tests.engine import promises
from tests.engine.bench import QUICK_GRIPPER, Bench, column, joint, profile_of
from tests.engine.promises import Known, Run, Source, Tick
from tests.engine.robots import Arm
from tests.engine.worlds import as_sent, pick, random_profile, random_rows, random_state, staying

RATES = [0.2, 0.3, 0.77, 1, 1.5, 2, 3.3, 4]
seeds = pytest.mark.parametrize("seeds", [range(start, start + 50) for start in (0, 50, 100)])


@contextmanager
def exercised(promise, times):
    """Some commands cannot break a promise. Enough of those inside must have been able to."""
    before = promises.CHECKED[promise]
    yield
    assert promises.CHECKED[promise] - before >= times


def play(rng, profile, hz, state, rows, rate_at, arm=None):
    """Run `rows` through the engine, a chunk always waiting, until they end or a pause does."""
    rates = [rate_at(0)]
    bench = Bench(profile, rates[0], hz=hz, arm=arm or Arm(profile, state))
    source, ticks, position, calm = Source(rows, state, chunk=False), [], 0.0, 0
    starts, last = list(range(0, len(rows), profile.horizon)), None
    known, summed = Known(), 0.0
    for index in itertools.count():
        bench.set_rate(rate_at(index))
        rates.append(bench.engine.rate)
        while starts and bench.engine.has_room:
            start = starts.pop(0)
            origin = random_state(rng, profile) if profile.groups[0].mode == "offset" else state
            chunk = as_sent(profile, rows[start : start + 2 * profile.horizon], origin)
            bench.submit(chunk, continues=True, origin=origin)
            calm = 0
        command = bench.tick()
        if last is None:
            last = source.anchor = staying(profile, 1, bench.state)[0]
        if command.action:
            action, window = np.array(command.action), tuple(rates[-promises.ramp_ticks(hz) :])
            span = source, round(position, 9), round(command.position, 9)
            spans = [span] if command.stride else []
            ticks.append(Tick(action, last, command.stride, window, spans, index, calm))
            ticks[-1].final, ticks[-1].state = not bench.status.queued_chunks, bench.state
            ticks[-1].held_back = command.limited_by in (LimitedBy.FOLLOWING, LimitedBy.BLOCKED)
            ticks[-1].known = known = known.after(bench.engine.learnt_profile, rates)
            ticks[-1].summed = summed = summed + action
            last, position, calm = action, command.position, calm + 1
        if command.hold and not (bench.engine.rate and bench.status.queued_chunks):
            return Run(profile, profile.hz / hz, ticks)
    return None


def agile(profile):
    """`profile`, with velocities that may change at once."""
    fields = profile.fields()
    for group in (group for group in fields["groups"] if group.get("mode") == "velocity"):
        group["max_change"] = group["max_acceleration"] = {"length": 1e6}
    return validate_profile(fields, "agile")


def world(seed, size=None):
    rng = np.random.default_rng(seed)
    profile = random_profile(rng)
    state = random_state(rng, profile)
    return rng, profile, state, random_rows(rng, profile, rng.integers(1, 60), state, size)


@cache
def random_run(seed):
    rng, profile, state, rows = world(seed)
    hz = profile.hz * pick(rng, [1, 1, 1, 0.5, 10 / 3, 8])
    every, rates = pick(rng, [2, 11, 10_000]), rng.choice(RATES, 64)
    arm = Arm.random(rng, profile, state)
    return rows, play(rng, profile, hz, state, rows, lambda tick: rates[tick // every % 64], arm)


@seeds
@exercised("identity", 1000)
def test_identity(seeds):
    for seed in seeds:
        rng, profile, state, rows = world(seed, size=0.9)
        run = play(rng, agile(profile), profile.hz, state, rows, lambda _: 1).on_path
        assert run.strides.tolist() == [1] * len(rows)
        promises.identity(run)
        promises.path(run)


@seeds
@exercised("path", 3000)
def test_path(seeds):
    for seed in seeds:
        rows, run = random_run(seed)
        promises.path(run)
        assert run.on_path.ticks[-1].spans[0][2] == len(rows)


@seeds
@exercised("gripper", 40)
@exercised("acts", 80)
def test_gripper(seeds):
    for seed in seeds:
        rows, run = random_run(seed)
        promises.gripper(run)
        for group in (group for group in run.profile.groups if group.kind == "gripper"):
            sent, predicted = run.actions[:, group.columns[0]], rows[:, group.columns[0]]
            # The robot's gripper starts out as the first row has it.
            sent = np.concatenate((predicted[:1], sent))
            count = len(promises.switches(predicted, group.thresholds))
            assert len(promises.switches(sent, group.thresholds)) == count


@seeds
@exercised("max_change", 150)
def test_limits(seeds):
    for seed in seeds:
        promises.limits(random_run(seed)[1])
    for seed in seeds[:15]:
        # With long steps, a small max_change and a grasp to slow down for, only that cap binds.
        rng = np.random.default_rng(seed)
        mode, step = pick(rng, ["absolute", "increment"]), rng.uniform(0.02, 0.06)
        limits = {"max_step": {"length": 1}, "max_change": {"length": 0.01}}
        profile = profile_of(joint(mode, **limits), QUICK_GRIPPER, horizon=80)
        steps = step * (1 + 0.2 * np.sin(np.arange(80) / rng.uniform(4, 20)))
        rows = column(steps.cumsum() if mode == "absolute" else steps, np.arange(80) >= 40)
        promises.limits(play(rng, profile, profile.hz, np.zeros(2), rows, lambda _: 4))


@seeds
def test_the_queue_is_left_at_nearly_1x(seeds):
    for seed in seeds:
        rng, profile, state, rows = world(seed, size=0.9)
        profile = load_profile(profile, horizon=len(rows))
        run = play(rng, profile, profile.hz, state, rows, lambda _: 4).on_path
        for group, steps in zip(run.moving, run.commanded, strict=True):
            for end in (0, -1):
                added = steps[end] * max(0, 1 - 1 / run.strides[end])
                assert promises.size(added, group.max_change) <= 1


@seeds
@exercised("slow", 300)
def test_slow_means_slow(seeds):
    for seed in seeds:
        promises.slow(random_run(seed)[1])


@seeds
@exercised("lead", 20)
def test_lead(seeds):
    for seed in seeds:
        promises.lead(random_run(seed)[1])


@seeds
@exercised("now", 40)
def test_now(seeds):
    for seed in seeds:
        rng, profile, state, _ = world(seed)
        profile = load_profile(agile(profile), horizon=200)
        rows = random_rows(rng, profile, 200, state, size=0.05)
        hz = profile.hz * pick(rng, [1, 10 / 3])
        first, second, at = pick(rng, RATES), pick(rng, [0, 0, 0.2, 0.5]), rng.integers(1, 12)
        run = play(rng, profile, hz, state, rows, lambda t: first if t < at else second * (t < 40))  # noqa: B023
        promises.now(run)
        promises.path(run)
        before, after = run.strides[at - 1], np.append(run.strides, [0] * 40)[at:]
        ramp = promises.ramp_ticks(hz)
        assert after[ramp - 1] == pytest.approx(second, rel=0.02) or at + ramp > 40
        if second < min(before, first, 1) * 0.95:
            assert after[0] < (first if before > 1 else max(before, min(first, 1)))
        if first < second:
            assert after[0] > before
